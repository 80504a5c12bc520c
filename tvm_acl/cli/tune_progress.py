"""How a search is going, on standard error."""

import rich.progress

from tvm_acl.cli import output
from tvm_acl.tuning.search.result import Outcome, cost_text


class Progress:
    """For one workload: a bar on a terminal, and elsewhere a line for each new best."""

    def __init__(self, workload: str, has_several: bool, trials: int) -> None:
        self._workload, self._has_several, self._trials = workload, has_several, trials
        self._console = output.console(stderr=True)
        self._told = ""
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(24),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TextColumn("{task.fields[best]}", markup=False),
            console=self._console,
            auto_refresh=False,  # its thread could hold a lock as a trial forks
            transient=True,
            redirect_stdout=False,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task(output.printable(workload), total=trials, best="")

    def label(self, outcome: Outcome) -> str:
        return f"{self._workload} / {outcome.name}" if self._has_several else self._workload

    def __call__(self, outcome: Outcome) -> None:
        label, best = output.printable(self.label(outcome)), _best(outcome)
        done = len(outcome.trials)
        total = max(done, min(self._trials, outcome.space))
        if self._console.is_terminal:
            best += ", confirming" if done >= total and not outcome.verdict else ""
            self._bar.update(self._task, description=label, completed=done, total=total, best=best)
            self._bar.refresh()
        elif best and self._told != label + best:
            self._told = label + best
            self._console.print(f"{label}: trial {done} of {total}: {best}")

    def __enter__(self) -> "Progress":
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()


def _best(outcome: Outcome) -> str:
    if not outcome.trials:
        return ""
    ratio, trial = min(zip(outcome.ratios, outcome.trials, strict=True), key=lambda pair: pair[0])
    return f"best {cost_text(trial.cost or 0, outcome.kind)} (speedup {1 / ratio:.2f}x)"

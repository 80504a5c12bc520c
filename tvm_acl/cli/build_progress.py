"""How a build of several layers is going, on standard error."""

import contextlib
from collections.abc import Iterator

import rich.progress

from tvm_acl.cli import output
from tvm_acl.compiler.progress import reporting_to


@contextlib.contextmanager
def showing_builds() -> Iterator[None]:
    """A bar on a terminal, which goes when its activity ends. Elsewhere, nothing."""
    console = output.console(stderr=True)
    bar = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}"),
        rich.progress.BarColumn(24),
        rich.progress.MofNCompleteColumn(),
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task("")

    def show(activity: str, done: int, total: int) -> None:
        if done < total and console.is_terminal:
            bar.update(task, description=activity, completed=done, total=total)
            bar.start()
            bar.refresh()
        else:
            hide()

    def hide() -> None:
        if bar.live.is_started:
            bar.stop()

    try:
        with reporting_to(show):
            yield
    finally:
        hide()

"""A picture of each search: its trials in order, and the best so far."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tvm_acl.cli import output
from tvm_acl.cli.plot import Style
from tvm_acl.core.arithmetic import ceil_div
from tvm_acl.tuning.search.result import Outcome

_MOST_PANELS, _COLUMNS, _LONGEST_TITLE = 60, 3, 44
_FAINT, _BLUE, _RED, _GREEN = "#6b7280", "#3b6ea8", "#d1495b", "#2e8b57"
_STYLE: Style = {"text.parse_math": False, "svg.fonttype": "none", "font.size": 8}


def draw_trials(found: Sequence[tuple[str, Outcome]], path: Path, kind: str) -> None:
    """One panel for each operator that had knobs to tune."""
    panels = [(label, outcome) for label, outcome in found if outcome.trials]
    if len(panels) > _MOST_PANELS:
        output.warn(f"the plot has the first {_MOST_PANELS} of {len(panels)} operators")
    panels = panels[:_MOST_PANELS]
    columns, rows = min(len(panels), _COLUMNS), ceil_div(len(panels), _COLUMNS)
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(1 + 3.8 * columns, 0.6 + 2.6 * rows), layout="constrained")
        for number, (label, outcome) in enumerate(panels, 1):
            _draw_panel(figure.add_subplot(rows, columns, number), label, outcome)
        if panels:
            entries = figure.axes[0].get_legend_handles_labels()
            figure.legend(*entries, loc="outside lower center", ncols=4, frameon=False)
        else:
            figure.text(0.5, 0.5, "no knobs to tune", ha="center", va="center")
        figure.savefig(path, format=kind, dpi=130, facecolor="white")


def _draw_panel(axes: Axes, label: str, outcome: Outcome) -> None:
    speedups = 1 / np.array(outcome.ratios)
    numbers, failed = np.arange(1, len(speedups) + 1), speedups == 0
    axes.axhline(1, color=_FAINT, linewidth=0.6)
    axes.plot(numbers[~failed], speedups[~failed], ".", color=_FAINT, label="trial")
    on_the_axis: Style = {"clip_on": False, "in_layout": False}
    axes.plot(numbers[failed], speedups[failed], "x", color=_RED, label="failed", **on_the_axis)
    best = np.maximum.accumulate(speedups)
    axes.step(numbers, best, where="post", color=_BLUE, label="best so far")
    axes.axhline(outcome.speedup, color=_GREEN, linestyle="--", linewidth=1, label="kept")
    axes.set(xlabel="trial", ylabel=f"{outcome.kind} speedup")
    axes.set_ylim(0, 1.1 * max(best[-1], outcome.speedup))
    axes.set_title(output.printable(label)[-_LONGEST_TITLE:], loc="left", weight="bold")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)

"""The README's chart, from the tables of docs/performance.md: `python -m benchmarks.chart`."""

import re
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
FAMILIES = ("GEMM", "GEMMLowp", "Convolution", "Convolution with fast_math", "Softmax")
CORES = ("Neoverse N1", "Neoverse V2")
PEERS = {"ACL": "#2f5d95", "XNNPACK": "#e0a040"}


def mean_ratio(page: str, family: str, column: str) -> float:
    section = page.split(f"### {family}\n")[1].split("\n#")[0]
    header, *rows = (re.split(r"\s*\|\s*", x) for x in section.splitlines() if x[:1] == "|")
    (mean,) = (row for row in rows if row[1] == "**Mean**")
    return float(mean[header.index(column)].removesuffix("x"))


def draw(page: str) -> Figure:
    figure = Figure(figsize=(9.5, 3.5), layout="constrained")
    for axes, core in zip(figure.subplots(1, 2, sharex=True, sharey=True), CORES, strict=True):
        for shift, (peer, colour) in zip((-0.19, 0.19), PEERS.items(), strict=True):
            column = f"{core.split()[1]} vs {peer}"
            means = [mean_ratio(page, family, column) for family in FAMILIES]
            places = [n + shift for n in range(len(FAMILIES))]
            bars = axes.barh(places, means, 0.36, color=colour, label=f"against {peer}")
            axes.bar_label(bars, fmt="%.2fx", padding=3, fontsize=9)
        axes.axvline(1, color="#444444", linewidth=0.8)
        axes.set(title=core, xlabel="Speed-up in modelled cycles (geometric mean)")
        axes.set_yticks(range(len(FAMILIES)), FAMILIES)
        axes.spines[["top", "right"]].set_visible(False)
        axes.margins(x=0.12)
    axes.invert_yaxis()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


if __name__ == "__main__":
    with rc_context({"svg.hashsalt": "", "svg.fonttype": "none"}):
        chart = draw((DOCS / "performance.md").read_text())
        chart.savefig(DOCS / "images" / "speed.svg", metadata={"Date": None})

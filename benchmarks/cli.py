"""`python -m benchmarks`."""

import importlib
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from benchmarks import report
from benchmarks.case import OURS, Case, Row, Settings
from tvm_acl.core.errors import ToolError, ValidationError, brief, require
from tvm_acl.core.target import Target
from tvm_acl.ops.workload_file import read_workloads

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def _option(text: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=text, **options)


@app.command()
def benchmark(
    file: Annotated[Path, typer.Argument(help="A workload file.")],
    target: Annotated[str, _option("host for real time, or an Arm core to model.")] = "host",
    schedule: Annotated[str, _option("Our schedule: auto, default or acl.")] = "auto",
    threads: Annotated[int, _option("For us and the peers, on the host.", min=1)] = 1,
    only: Annotated[str, _option("Only the workloads whose name contains this.")] = "",
    knob: Annotated[list[str] | None, _option("NAME=VALUE for our schedule; repeatable.")] = None,
    reuse_peers: Annotated[bool, _option("Use peers' earlier cycles.", "--reuse-peers")] = False,
    mix: Annotated[bool, _option("Show modelled rows' instruction mix.", "--mix")] = False,
    markdown: Annotated[bool, _option("Print the table as Markdown.", "--markdown")] = False,
    as_json: Annotated[bool, _option("Print JSON, and the notes on stderr.", "--json")] = False,
) -> None:
    """Measure each workload of FILE on tvm-acl and on its peers, and check every result."""
    try:
        knobs = dict(map(_knob, knob)) if knob else None
        settings = Settings(Target.parse(target), schedule, knobs, threads, reuse_peers)
        measure = _measurer(target, settings.target)
        workloads = [workload for workload in read_workloads(file) if only in workload.name]
        require(workloads, f"{file}: no workload's name contains {brief(only)}")
        rows = []
        for number, workload in enumerate(workloads, 1):
            if sys.stderr.isatty():
                print(f"[{number}/{len(workloads)}] {workload.name}", file=sys.stderr)
            rows.append(measure(Case.of(workload), settings))
    except (ValidationError, ToolError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(2 if isinstance(error, ValidationError) else 1) from None

    title = f"{file.name} on {settings.target}, {threads} thread{'s' * (threads > 1)}"
    print(report.as_json(rows) if as_json else report.as_table(rows, title, markdown))
    if remarks := [*report.notes(rows), *(report.mixes(rows) if mix else [])]:
        print("", *remarks, sep="\n", file=sys.stderr if as_json else sys.stdout)
    if not all(OURS in row.costs for row in rows):
        raise typer.Exit(1)


def _measurer(name: str, target: Target) -> Callable[[Case, Settings], Row]:
    """Each kind of target has its own peers, which are imported only for it."""
    require(not target.opencl, "there is no benchmark for OpenCL targets")
    # A named Arm core is modelled even on a machine that could run its code.
    timed = name.strip().lower() == "host" or target.arch != "aarch64"
    require(not timed or target.runs_here, f"this machine cannot run code for {target}")
    return importlib.import_module(f"benchmarks.{'host' if timed else 'arm'}.measure").measure


def _knob(setting: str) -> tuple[str, Any]:
    name, equals, value = setting.partition("=")
    require(name and equals, f"--knob takes NAME=VALUE, not {brief(setting)}")
    try:
        return name, json.loads(value.lower())
    except ValueError:
        return name, value


def main() -> None:
    app(prog_name="python -m benchmarks")

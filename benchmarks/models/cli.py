"""`python -m benchmarks.models`."""

import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, TypedDict
from unittest import mock

import typer

import tvm_acl as acl
from benchmarks.case import OURS, Result
from benchmarks.report import _aligned
from tvm_acl.compiler.arena import largest_live_set
from tvm_acl.core.errors import DeviceError, ToolError, ValidationError, require
from tvm_acl.models.stepwise import first_mismatch, run_layers
from tvm_acl.oracle.data import random_inputs

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

_FASTER = "faster runtime"


class Costs(TypedDict):
    """Of a model, or of one of its layers."""

    name: str
    cost: dict[str, float]


class Row(Costs):
    build_seconds: float
    arena_bytes: int
    live_bytes: int
    unit: str
    layers: list[Costs]
    notes: list[str]


def _flag(name: str, text: str) -> object:
    return typer.Option(name, help=text)


@app.command()
def benchmark(
    paths: Annotated[list[Path] | None, typer.Argument(help="Models, or folders of them.")] = None,
    with_resnet18: Annotated[bool, _flag("--resnet18", "Also ResNet-18, downloaded.")] = False,
    target: Annotated[str, _flag("--target", "host for real time, or a core to model.")] = "host",
    exact: Annotated[bool, _flag("--no-fast-math", "Keep tvm-acl from Winograd.")] = False,
    layers: Annotated[bool, _flag("--layers", "Show each layer's modelled cycles.")] = False,
    reuse_peers: Annotated[bool, _flag("--reuse-peers", "Use peers' earlier cycles.")] = False,
    markdown: Annotated[bool, _flag("--markdown", "Print the tables as Markdown.")] = False,
    as_json: Annotated[bool, _flag("--json", "Print JSON.")] = False,
) -> None:
    """Measure models of one input and one output on tvm-acl and its peers, and check them all."""
    try:
        files = [file for path in paths or () for file in _models_in(path)]
        if with_resnet18:
            from benchmarks.models.resnet18 import resnet18

            files.append(resnet18())
        require(files, "name some models, or give --resnet18")
        rows = [_measure(file, target, not exact, reuse_peers) for file in files]
    except (ValidationError, ToolError, DeviceError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(2 if isinstance(error, ValidationError) else 1) from None
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    tables = [_costs(rows), _memory(rows)]
    tables += [_costs(row["layers"]) for row in rows if layers and row["layers"]]
    print(f"On {acl.Target.parse(target)}, one thread, in {rows[0]['unit']}")
    for table in tables:
        print("", _aligned(table, markdown), sep="\n")
    print("", *(f"- {row['name']}, {note}" for row in rows for note in row["notes"]), sep="\n")


def _models_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(file for file in path.iterdir() if file.suffix in (".tflite", ".onnx"))
    require(found, f"{path} holds no .tflite or .onnx file")
    return found


def _measure(path: Path, target: str, fast_math: bool, reuse_peers: bool) -> Row:
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, TVM_ACL_CACHE=empty):
        start = _cpu_seconds()
        model = acl.load_model(path, fast_math=fast_math)
        module = acl.build(model, target)
        build_seconds = _cpu_seconds() - start
    require(len(model.inputs) == len(model.outputs) == 1, f"{path} has several inputs or outputs")
    inputs = random_inputs(model)
    with acl.connect() as device:
        runs = list(run_layers(module, device, inputs))
        outputs = dict.fromkeys(model.outputs, device.load(module)(*inputs.values()))
    if message := first_mismatch(runs, outputs):
        raise ToolError(f"{path}: tvm-acl gave a wrong result: {message}")

    layers: list[Costs] = []
    if target == "host":
        from benchmarks.models import host

        results, unit = host.measure(path, module), "microseconds"
        costs = {name: 1e6 * x.cost for name, x in results.items() if x.cost is not None}
        notes = list(_notes(results))
    else:
        from benchmarks.models import modelled

        by_layer, unit = modelled.measure(runs, reuse_peers), runs[-1].modelled_cost()[1]
        for name, results in by_layer.items():
            layers.append(
                Costs(name=name, cost={key: x.cost for key, x in results.items() if x.cost})
            )
        # Where a peer has no figure for a layer, the layer costs it nothing.
        costs = {x: sum(each["cost"].get(x, 0) for each in layers) for x in (OURS, *modelled.PEERS)}
        notes = [f"{name}, {note}" for name, each in by_layer.items() for note in _notes(each)]
    return Row(
        name=path.stem,
        build_seconds=build_seconds,
        arena_bytes=module.scratch_size,
        live_bytes=largest_live_set(model.graph()),
        unit=unit,
        cost=costs,
        layers=layers,
        notes=notes,
    )


def _cpu_seconds() -> float:
    """Of this process and its children."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _notes(results: dict[str, Result]) -> Iterator[str]:
    return (f"{name}: {result.reason}" for name, result in results.items() if result.reason)


def _costs(rows: Sequence[Costs]) -> list[list[str]]:
    """A ratio is the peer's cost over ours."""
    names = list(dict.fromkeys(name for row in rows for name in row["cost"]))
    ratios = [_ratios(row["cost"]) for row in rows]
    compared = list(dict.fromkeys(name for each in ratios for name in each))
    table = [["", *names, *(f"vs {name}" for name in compared)]]
    for row, known in zip(rows, ratios, strict=True):
        costs = [
            f"{row['cost'][x]:,.{int(row['cost'][x] < 100)}f}" if x in row["cost"] else "-"
            for x in names
        ]
        table.append(
            [row["name"], *costs, *(f"{known[x]:.2f}x" if x in known else "-" for x in compared)]
        )
    means = (statistics.geometric_mean(each[x] for each in ratios if x in each) for x in compared)
    return [*table, ["geometric mean", *[""] * len(names), *(f"{mean:.2f}x" for mean in means)]]


def _ratios(costs: dict[str, float]) -> dict[str, float]:
    ratios = {name: cost / costs[OURS] for name, cost in costs.items() if name != OURS and cost}
    runtimes = [ratios.pop(name) for name in ("LiteRT", "ONNX Runtime") if name in ratios]
    return ratios | ({_FASTER: min(runtimes)} if runtimes else {})


def _memory(rows: Sequence[Row]) -> list[list[str]]:
    return [["", "arena, bytes", "largest live set", "ratio", "load and build, s"]] + [
        [
            row["name"],
            f"{row['arena_bytes']:,}",
            f"{row['live_bytes']:,}",
            f"{row['arena_bytes'] / row['live_bytes']:.2f}",
            f"{row['build_seconds']:.1f}",
        ]
        for row in rows
    ]

"""`tvm-acl explain`."""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tvm_acl as acl
from tvm_acl.cli import options, output
from tvm_acl.cli.reading import about, read_file
from tvm_acl.cli.summary import summary
from tvm_acl.cli.writing import check_destination, draft_of, picture_format

if TYPE_CHECKING:
    from tvm_acl.compiler.recipe import Choice, Recipe
    from tvm_acl.core.graph import Node
    from tvm_acl.core.tensor_info import TensorInfo
    from tvm_acl.ops.operator import Stage

Report = dict[str, Any]


def explain(
    file: options.File,
    target: options.TargetName = "auto",
    device: options.DeviceName = None,
    plot: Annotated[
        Path | None,
        typer.Option(
            "--plot", metavar="SVG", help="Draw the window over each tensor; also .png and .pdf."
        ),
    ] = None,
    only: options.Only = None,
    shape: options.Shapes = None,
    no_fast_math: options.NoFastMath = False,
    signature: options.Signature = None,
    schedule: options.ScheduleName = "auto",
    knob: options.Knobs = None,
    threads: options.Threads = 1,
    log: options.Log = None,
    as_json: options.Json = False,
) -> None:
    """Show ACL's stages, windows and padding, and the knobs and memory of the compiled code."""
    from tvm_acl.compiler.recipe import Recipe

    check_destination("--plot", plot, file, log)
    picture = picture_format(plot)
    workloads = read_file(file, only, shape, no_fast_math, signature)
    chosen = options.choose_target(target, device)
    settings = {"schedule": options.choose_schedule(schedule), "threads": threads, "log": log}
    reports, stages = [], []
    for workload in workloads:
        op, graph = workload.op, workload.op.graph()
        with about(file, workload):
            knobs = options.choose_knobs(knob, op)
            recipe = Recipe.of(op, chosen, workload.constants, knobs=knobs, **settings)
            reports.append({"name": workload.name} | _build(recipe))
        for node in graph.nodes:
            owner = workload.name + f" / {node.name}" * (len(graph.nodes) > 1)
            stages += [(owner, stage) for stage in node.op.stages(chosen)]
    if plot:
        from tvm_acl.cli.plot import draw_windows

        with draft_of(plot) as draft:
            draw_windows(stages, draft, picture)
    if as_json:
        output.show_json(reports)
    else:
        show = _model_sections if workloads[0].op.name == "model" else _sections
        output.show(*[part for report in reports for part in ("", *show(report))][1:])


def _build(recipe: "Recipe") -> Report:
    """What `build` would make. It stops short of machine code, so it needs no cross-compiler."""
    from tvm_acl.compiler.arena import largest_live_set
    from tvm_acl.compiler.code import Code
    from tvm_acl.ops.graph.model import Model

    recipe = dataclasses.replace(recipe, choices=tuple(x.unless_refused() for x in recipe.choices))
    graph, plan = recipe.graph, Code(recipe).plan
    model = recipe.op if isinstance(recipe.op, Model) else Model(graph)
    roles = dict.fromkeys(recipe.constants, "constant") | dict.fromkeys(graph.outputs, "output")
    return {
        "target": recipe.target.name,
        "threads": recipe.threads,
        "tensors": [
            {"name": name, "role": roles.get(name, "input")} | _tensor(info)
            for name, info in {**graph.inputs, **graph.outputs}.items()
        ],
        "operators": list(map(_operator, graph.nodes, recipe.choices)),
        "fallbacks": model.fallbacks,
        "reasons": {
            layer: [part._asdict() for part in parts] for layer, parts in model._leftovers.items()
        },
        "temporaries": [
            {"name": x.name, "memory": x.space, "offset": x.offset, "bytes": x.size}
            for x in plan.temporaries
        ],
        "packed_bytes": plan.size("packed"),
        "scratch_bytes": plan.size("scratch"),
        "live_bytes": largest_live_set(graph),
    }


def _operator(node: "Node", choice: "Choice") -> Report:
    target, schedule = choice.job.target, choice.schedule
    layout = schedule.layout(node.op, target, choice.knobs) if schedule.layout else None
    tiling = getattr(layout, "tiling", layout)
    return {
        "name": node.name,
        "op": node.op.name,
        "summary": summary(node.op),
        "stages": [_stage(stage) for stage in node.op.stages(target)],
        "schedule": schedule.name,
        "tile": [tiling.rows, tiling.columns] if isinstance(tiling, acl.Tiling) else None,
        "knobs": dataclasses.asdict(choice.knobs),
        "origin": choice.origin,
    }


def _stage(stage: "Stage") -> Report:
    window = _trimmed(stage.window)
    return {
        "name": stage.name,
        "window": [list(dimension) for dimension in window],
        "steps": [dimension.step for dimension in window],
        "tensors": [
            {"name": stage.bindings[role], "role": role} | _tensor(info)
            for role, info in stage.tensors.items()
        ],
    }


def _trimmed(window: Any) -> list[Any]:
    """x and y, and any further dimensions that have more than one step."""
    used = max([2, *(axis for axis, x in enumerate(window, 1) if tuple(x) != (0, 1, 1))])
    return list(window[:used])


def _tensor(info: "TensorInfo") -> Report:
    return {
        "dtype": str(info.dtype),
        "shape": list(info.shape),
        "padding": list(info.padding),
        "bytes": info.total_size,
    }


def _heading(report: Report) -> Iterator[Any]:
    threads = f", {report['threads']} threads" * (report["threads"] > 1)
    yield output.text(f"{report['name']} for {report['target']}{threads}", "bold underline")
    yield ""
    rows = [(x["name"], x["role"], *_tensor_cells(x)) for x in report["tensors"]]
    yield output.table(["tensor", "role", *_TENSOR_HEADINGS], rows)


def _model_sections(report: Report) -> Iterator[Any]:
    """A line for each layer. The JSON has their stages and knobs too."""
    yield from (*_heading(report), "")
    rows = [
        (x["name"], x["summary"], x["schedule"], x["origin"] if x["knobs"] else "")
        for x in report["operators"]
    ]
    yield output.table(["layer", "", "schedule", "knobs from"], rows)
    if fallbacks := report["fallbacks"]:
        title = f"{len(fallbacks)} of {len(rows)} layers fall back to TVM, with a plain schedule"
        yield from ("", output.text(title, "bold"))
        yield output.table(["layer", "Relax operators", "at", "why"], _reason_rows(report))
    else:
        yield from ("", output.text("Every layer is one of tvm-acl's operators", "bold"))
    packed, arena, live = (output.size(report[f"{x}_bytes"]) for x in ("packed", "scratch", "live"))
    yield f"Memory: {packed} packed once, and an arena of {arena}; the largest live set is {live}"


def _reason_rows(report: Report) -> Iterator[tuple[str, ...]]:
    for layer, label in report["fallbacks"].items():
        parts = [(x["operator"], x["tensor"], x["reason"]) for x in report["reasons"][layer]]
        for position, cells in enumerate(parts or [(label, "", "")]):
            yield ("" if position else layer, *cells)


def _sections(report: Report) -> Iterator[Any]:
    yield from _heading(report)
    for operator in report["operators"]:
        yield from ("", output.text(f"{operator['name']}: ACL's stages", "bold"))
        headings = ["stage", "window (start, end, step)", "tensor", *_TENSOR_HEADINGS]
        yield output.table(headings, [row for x in operator["stages"] for row in _stage_rows(x)])
        title = f"{operator['name']}: compiled with the schedule {operator['schedule']!r}"
        yield from ("", output.text(title, "bold"))
        tile = {"tile": "{} x {}".format(*operator["tile"])} if operator["tile"] else {}
        origin = {"knobs from": operator["origin"]} if operator["knobs"] else {}
        yield output.table(["", ""], (operator["knobs"] | tile | origin).items())
    packed, scratch = (output.size(report[f"{x}_bytes"]) for x in ("packed", "scratch"))
    yield from ("", output.text(f"Memory: {packed} packed once, {scratch} of scratch", "bold"))
    if rows := [(x["name"], x["memory"], output.size(x["bytes"])) for x in report["temporaries"]]:
        yield output.table(["temporary", "memory", ">size"], rows)


_TENSOR_HEADINGS = ("type", "padding (t, r, b, l)", ">size")


def _tensor_cells(tensor: Mapping[str, Any]) -> tuple[str, ...]:
    padding = str(tuple(tensor["padding"])) if any(tensor["padding"]) else "-"
    return f"{tensor['dtype']}{tensor['shape']}", padding, output.size(tensor["bytes"])


def _stage_rows(stage: Report) -> Iterator[tuple[str, ...]]:
    """Its dimensions and its tensors, side by side."""
    window = [f"{axis} {tuple(x)}" for axis, x in zip("xyzwvu", stage["window"], strict=False)]
    tensors = [(x["name"], *_tensor_cells(x)) for x in stage["tensors"]]
    for line in range(max(len(window), len(tensors))):
        dimension = window[line] if line < len(window) else ""
        tensor = tensors[line] if line < len(tensors) else ()
        yield "" if line else stage["name"], dimension, *tensor

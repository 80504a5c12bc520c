"""Given a value of the wrong type, every public function and method raises ValidationError."""

import contextlib
import dataclasses
import functools
import inspect
from pathlib import Path

import numpy as np
import pytest
from tvm import s_tir, te

import tvm_acl as acl
from tests.released.test_blocks import BLOCKS
from tvm_acl.schedules import steps
from tvm_acl.schedules.opencl import steps as gpu_steps

WRONG = [None, object(), 2.5, -1, "\0", b"x", [None], [[None]], {1: None}, np.ones((2, 2)), int]
MODEL = Path(__file__).parent / "data/formats/model.tflite"
INFO = acl.TensorInfo((2, 3), "f32")
ARRAY = INFO.allocate()
ADD = acl.Add(INFO, INFO)
GEMM = acl.GEMM(INFO, acl.TensorInfo((3, 4), "f32"))
HOST = acl.Target.parse("host")
TILING = acl.Tiling(4, 8, (1, 4, 1), "float32", "float32", "float32")


def faults(function, *arguments, **keywords):
    """Spoils one argument at a time of a sound call, those that it leaves out included."""
    function(*arguments, **keywords)
    signature = inspect.signature(function)
    given = signature.bind_partial(*arguments).arguments
    optional = [
        name
        for name, x in signature.parameters.items()
        if name not in given and x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)
    ]
    found = {}
    for place in dict.fromkeys([*range(len(arguments)), *keywords, *optional]):
        for wrong in WRONG:
            spoilt = [wrong if n == place else x for n, x in enumerate(arguments)]
            try:
                function(*spoilt, **keywords | ({place: wrong} if isinstance(place, str) else {}))
            except acl.ValidationError:
                pass
            except Exception as error:
                found.setdefault(place, []).append(f"{wrong!r:.12}: {error!r:.50}")
    return [f"{function.__qualname__} {place}: {errors}" for place, errors in found.items()]


def check(*calls):
    found = [fault for function, *arguments in calls for fault in faults(function, *arguments)]
    assert not found, "\n".join(found)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_tensors_windows_and_targets():
    window = acl.Window.covering(INFO)
    check(
        (acl.TensorInfo, (2, 3), "f32"),
        (lambda shape: INFO.replace(shape=shape), (2, 3)),
        (INFO.extend_padding, 1),
        (INFO.extend_padding, 1, 2, 3, 4),
        (lambda top: INFO.extend_padding(top=top), 1),
        (acl.Window, [(0, 8, 4)]),
        (acl.Window.covering, INFO),
        (lambda x: acl.Window.covering(INFO, acl.Steps(x)), 4),
        (window.replace, 0, window.y),
        (acl.Target.parse, "host"),
        (lambda *values: acl.Target(*values).name, "aarch64", "generic", frozenset(["neon"])),
        (lambda mattr: acl.Target.parse({"kind": "llvm", "mattr": mattr}), []),
    )


@pytest.mark.parametrize("op", {op.name: op for op, _ in BLOCKS}.values(), ids=lambda op: op.name)
def test_operators(op):
    fields = {x.name: getattr(op, x.name) for x in dataclasses.fields(op)}
    tensors = {key: te.placeholder(x.shape, x.dtype.storage) for key, x in op.inputs.items()}
    found = faults(type(op), **fields) + faults(op.compute, **tensors)
    found += faults(op.stages) + faults(op.prim_func)
    found += faults(lambda **workload: acl.from_dict(workload), **op.to_dict())
    assert not found, "\n".join(found)


def test_building_calling_and_exporting():
    module = acl.build(ADD)
    check(
        (acl.Sequential, [ADD]),
        (acl.Sequential([ADD]).stages,),
        (acl.from_dict, ADD.to_dict()),
        (acl.reference, ADD, ARRAY, ARRAY),
        (acl.build, ADD),
        (lambda b: acl.build(ADD, constants={"b": b}), ARRAY),
        (module.__call__, ARRAY, ARRAY),
        (module.time, ARRAY, ARRAY),
        (module.source,),
        (module.export, "out"),
        (acl.load, "out"),
        (acl.tune, acl.Interleave4x4(INFO)),
    )


def test_devices():
    with acl.connect("local") as device:
        run, tensor = device.load(acl.build(ADD)), device.tensor(INFO)
        check(
            (acl.connect, "local"),
            (device.load, acl.build(ADD)),
            (device.tensor, INFO),
            (tensor.copy_from, ARRAY),
            (run.__call__, ARRAY, ARRAY),
            (run.time, ARRAY, ARRAY),
        )


def test_models():
    check((acl.load_model, MODEL), (acl.relax_pass,), (acl.relax_pipeline,))


def test_schedules():
    plain = acl.Schedule("plain", lambda *_: None)
    job = acl.Job(ADD, HOST)

    @functools.wraps(acl.Schedule, updated=())
    def use(*arguments, **keywords):
        if any(x is int for x in (*arguments, *keywords.values())):
            return  # it is a function, and what a user's function raises is the user's
        schedule = acl.Schedule(*arguments, **keywords)
        schedule.space_for(job)
        schedule.scheduled(ADD, HOST, schedule.knobs_for(job))

    check(
        (use, "plain", plain.apply),
        (acl.Job, ADD, HOST),
        (plain.knobs_for, job),
        (plain.space_for, job),
        (plain.scheduled, ADD, HOST, None),
        (lambda *values: GEMM.prim_func(acl.Tiling(*values)), *dataclasses.astuple(TILING)[:8]),
    )


@pytest.mark.parametrize(
    "step",
    [getattr(home, name) for home in (steps, gpu_steps) for name in home.__all__],
    ids=lambda step: step.__name__,
)
def test_steps(step):
    def fresh_arguments():
        sch = s_tir.Schedule(GEMM.prim_func())
        sch.reverse_compute_inline("dst")
        loops = sch.get_loops("result")
        block = "result" if "window" in parameters or step is gpu_steps.map_elements else "product"
        values = {"sch": sch, "block": block, "loops": loops, "loop": loops[0], "item": loops[0]}
        values |= {"name": "dst", "names": "dst", "window": acl.Window(), "target": HOST}
        values |= {"lanes": 2, "unroll": 1, "size": 0, "scales": (), "inner": ()}
        return {name: values[name] for name in parameters}

    parameters = inspect.signature(step).parameters
    step(*fresh_arguments().values())
    for name in parameters:
        for wrong in (None, object(), [None], {1: None}):
            with contextlib.suppress(acl.ValidationError):
                step(*(fresh_arguments() | {name: wrong}).values())


@pytest.mark.parametrize("call", ["load(None)", "Window(5)", "Schedule('own', print, layout=5)"])
def test_what_was_a_type_error_still_is_one(call):
    with pytest.raises(TypeError) as raised:
        eval(f"acl.{call}")
    assert isinstance(raised.value, acl.ValidationError)

"""Each release's names, arguments and flags are still accepted. More may have come."""

import json
import pkgutil
from pathlib import Path

import pytest

import tvm_acl as acl
from tests.released.surface import LISTS, REQUIRED, commands, describe, lost_calls, parameters

STORED = sorted(Path(__file__).parent.glob("*/surface.json"))


@pytest.fixture(params=STORED, ids=lambda path: path.parent.name)
def released(request):
    return json.loads(request.param.read_text())


def losses(value, old):
    new = describe(value)
    for member, was in old.items():
        if member not in new and not hasattr(value, member):
            yield f"{member} is gone"
        elif was is not None:
            now = new.get(member)
            reasons = ["is no function"] if now is None else lost_calls(was, now)
            yield from (f"{member}(): {reason}" for reason in reasons)


def test_the_names_and_their_arguments_remain(released):
    lost = [
        f"{home}: {loss}"
        for home, old in released["names"].items()
        for loss in losses(pkgutil.resolve_name(home), old)
    ]
    assert not lost


def test_a_star_import_brings_the_same_names(released):
    for module in LISTS:
        names = {x.partition(":")[2] for x in released["names"] if x.startswith(f"{module}:")}
        assert names <= set(pkgutil.resolve_name(module).__all__)


def test_what_is_returned_has_the_members_that_0_1_0_described():
    kernel = acl.Interleave4x4(acl.TensorInfo((4, 4), "f32"))
    tuning = acl.tune(kernel, trials=1)
    model = acl.load_model(Path(__file__).parents[1] / "data/formats/model.tflite")
    with acl.connect("local") as device:
        described = [
            (kernel, "window"),
            (kernel.stages("host")[0], "name window tensors"),
            (tuning, "knobs outcomes"),
            (tuning.outcomes[0], "knobs changes kind cost default_cost speedup trials"),
            (model, "inputs outputs layers fallbacks"),
            (device, "load tensor opencl_target"),
            (device.load(acl.build(kernel)), "__call__ time"),
        ]
    for value, names in described:
        assert set(names.split()) <= set(dir(value))


def test_the_flags_and_their_defaults_remain(released):
    today = commands()
    for command, old in released["commands"].items():
        new = today[command]
        assert old.keys() <= new.keys(), command
        for flag, default in new.items():
            if flag not in old:
                assert default != REQUIRED, (command, flag)
            elif old[flag] != REQUIRED:
                assert default == old[flag], (command, flag)


@pytest.mark.parametrize(
    ("new", "lost"),
    [
        (lambda a, b=1, d=2, *, c=None, e=3: 0, []),
        (lambda a=0, b=1, c=None: 0, []),
        (lambda a, b=1: 0, ["c is gone"]),
        (lambda a, d=2, b=1, *, c=None: 0, ["b has moved"]),
        (lambda a, *, b=1, c=None: 0, ["b has moved"]),
        (lambda a, /, b=1, *, c=None: 0, ["a is no keyword"]),
        (lambda a, b=2, *, c: 0, ["b has another default", "c has another default"]),
        (lambda a, b=1, *, c=None, d: 0, ["d is new, and required"]),
    ],
)
def test_a_break_is_seen(new, lost):
    assert list(lost_calls(parameters(lambda a, b=1, *, c=None: 0), parameters(new))) == lost

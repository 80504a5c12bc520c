"""ACL's recorded answers, translated to our conventions. See tests/data/acl-vectors/README.md."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest

import tvm_acl as acl
from tvm_acl.core.tensor_info import extents

FOLDER = Path(__file__).parents[1] / "data" / "acl-vectors"


@functools.cache
def _read(file):
    return json.loads((FOLDER / f"{file}.json").read_text())


def cases(file, *families, ops=()):
    """pytest parameters from "values", "geometry" or "defects", optionally of some ACL classes."""
    chosen = [
        case
        for case in _read(file)
        if case.get("family") in families and (not ops or case["op"] in ops)
    ]
    assert chosen, f"no {families} in {file}"
    return [pytest.param(case, id=case["id"]) for case in chosen]


def arrays(case):
    with np.load(FOLDER / "values.npz") as archive:
        prefix = case["id"] + "/"
        return {key.removeprefix(prefix): archive[key] for key in archive if key.startswith(prefix)}


def info(tensor, **overrides):
    fields = {key: tensor.get(key) for key in ("dtype", "layout", "scale", "padding")}
    fields |= {"zero_point": tensor.get("offset"), "resizable": tensor.get("resizable", True)}
    fields["shape"] = tensor["shape"][::-1] if "shape" in tensor else None
    return acl.TensorInfo(**fields | overrides)


def infos(case):
    return {name: info(tensor) for name, tensor in case["tensors"].items()}


def activation(params):
    return {
        None: None,
        "RELU": "relu",
        "BOUNDED_RELU": (0, params.get("act_a")),
        "LU_BOUNDED_RELU": (params.get("act_b"), params.get("act_a")),
    }[params.get("act")]


def spatial(params, *names):
    """Those of the named `[x, y]` parameters, and of `pad`, that the case has."""
    found = {name: params[name] for name in names if name in params}
    if "pad" in found:
        left, right, top, bottom = found["pad"]
        found["pad"] = [[left, right], [top, bottom]]
    return {name: value[::-1] for name, value in found.items()}


def assert_recorded(case, got, want):
    assert got.shape == want.shape and got.dtype == want.dtype
    np.testing.assert_allclose(got.astype(float), want.astype(float), **case["compare"])


def assert_geometry(ours, recorded):
    """A configured tensor against ACL's, which has dropped the outermost 1s."""
    rank = len(recorded["shape"])
    assert list(extents(ours.shape)) == recorded["shape"]
    assert ours.dtype == recorded["dtype"].lower()
    assert list(ours.padding) == recorded["padding"]
    assert list(ours.strides[::-1][:rank]) == recorded["strides"][:rank]
    assert ours.offset_first_element == recorded["offset_first_element"]
    assert ours.total_size == recorded["total_size"]
    if "valid_shape" in recorded:
        assert list(extents(ours.valid_region.shape)) == recorded["valid_shape"]
        assert list(ours.valid_region.anchor[::-1][:rank]) == recorded["valid_anchor"]


def assert_window(window, recorded):
    assert [list(dimension) for dimension in window] == recorded


ACCEPTED_HERE = {f"validate-{number:03}" for number in (51, 52, 70, 75, 76)}


def assert_verdict(case, status):
    """ACL's verdict, and its message where that is prose rather than C++."""
    expected = case["expect"]
    assert bool(status) == (expected["ok"] or case["id"] in ACCEPTED_HERE), status.message
    if not status and not set(expected["message"]) & set("(>"):
        assert expected["message"] in status.message


def everywhere(cases, targets, schedules=("auto", "acl"), share=1):
    """Parameters for "case, target, schedule".

    `make sweep` runs them all. `make test` runs one in `share`, in a rotation that leaves out no
    case, target or schedule.
    """
    return [
        pytest.param(
            *case.values,
            target,
            schedule,
            id=f"{case.id}-{target}-{schedule}",
            marks=[pytest.mark.sweep] if (number + column + row) % share else [],
        )
        for number, case in enumerate(cases)
        for column, target in enumerate(targets)
        for row, schedule in enumerate(schedules)
    ]

import numpy as np
import pytest
import torch

import tvm_acl as acl
from tests.models.readers.torch.cases import CASES, Tensors, Together
from tvm_acl.models.load import read_model
from tvm_acl.models.readers.torch.node import TABLE

EVERY_CASE = [case for family in CASES.values() for case in family]


def check(cases, folder=None):
    """Against PyTorch's eager run. With a folder, by way of a .pt2 file."""
    net, tensors = Together(cases), tuple(Tensors.drawn())
    given = torch.export.export(net, tensors)
    if folder:
        torch.export.save(given, given := folder / "net.pt2")
    arrays = [x.numpy().view("u1") if x.dtype is torch.bool else x.numpy() for x in tensors]
    results = acl.build(acl.load_model(given))(*arrays)
    results = results if isinstance(results, dict) else {"": results}
    for (name, got), want in zip(results.items(), net(*tensors), strict=True):
        want = np.atleast_1d(want.numpy())
        assert (got.shape, got.dtype) == (want.shape, "u1" if want.dtype == bool else want.dtype)
        error = 1e-3 if want.dtype == np.float16 else 1e-5
        np.testing.assert_allclose(got, want, error, error, err_msg=name)


def test_some_of_each_family(tmp_path):
    check([case for family in CASES.values() for case in family[::-16]], tmp_path)


@pytest.mark.sweep
@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("family", CASES)
def test_a_whole_family(family, saved, tmp_path):
    check(CASES[family], saved and tmp_path)


@pytest.mark.sweep
def test_every_operator_in_the_table_has_a_case(monkeypatch):
    used, find = set(), TABLE.find
    monkeypatch.setattr(TABLE, "find", lambda name: used.add(name) or find(name))
    read_model(torch.export.export(Together(EVERY_CASE), tuple(Tensors.drawn())))
    assert {x.operator for x in TABLE} - used == set()

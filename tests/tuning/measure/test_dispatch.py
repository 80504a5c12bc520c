"""Whose fault it is when a device goes."""

import os
from types import SimpleNamespace

import pytest

from tvm_acl.core.errors import DeviceError
from tvm_acl.tuning.measure.dispatch import read_each
from tvm_acl.tuning.measure.meter import DroppedLink, LostDevice
from tvm_acl.tuning.measure.readings import Effort


def answers(tmp_path, *faults):
    """For one candidate, whose attempts meet these faults in turn, and then succeed."""

    def read(task, knobs, effort, watch):
        attempt = len(os.listdir(tmp_path))
        (tmp_path / str(attempt)).touch()
        if attempt < len(faults):
            raise faults[attempt]
        return "a reading"

    meter = SimpleNamespace(capacity=lambda: 1, read=read)
    task = SimpleNamespace(prepare=lambda: None)
    return [answer for _, answer in read_each(meter, task, [{}], Effort.TRIAL, 60)]


def test_a_candidate_whose_device_is_lost_runs_again(tmp_path):
    assert answers(tmp_path, DroppedLink("gone"), LostDevice("not back yet")) == ["a reading"]


def test_one_that_always_takes_its_device_down_has_failed(tmp_path):
    (answer,) = answers(tmp_path, *[DroppedLink("gone")] * 3)
    assert type(answer) is DeviceError


def test_a_device_that_stays_away_ends_the_search(tmp_path):
    with pytest.raises(DeviceError, match="no route"):
        answers(tmp_path, DroppedLink("gone"), *[LostDevice("no route")] * 2)


def test_a_full_disk_is_no_candidates_fault(tmp_path):
    with pytest.raises(OSError, match="No space"):
        answers(tmp_path, OSError(28, "No space left on device"))

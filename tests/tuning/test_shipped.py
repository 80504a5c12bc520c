"""The logs in tuning_logs/, which docs/tuning.md says how to make again."""

import dataclasses
import functools
from pathlib import Path

import pytest

from tvm_acl.compiler.recipe import Recipe
from tvm_acl.compiler.records import SHIPPED, Log, Record
from tvm_acl.compiler.subject import Subject
from tvm_acl.ops.graph.workload_file import read_workloads

FOLDER = Path(__file__).parents[2] / "benchmarks" / "workloads"
FILES = ("gemm", "gemmlowp", "convolution", "softmax", "space_batch")
TARGETS = ("neoverse-n1", "neoverse-v2")


@functools.cache
def workloads():
    return [x for file in FILES for x in read_workloads(FOLDER / f"{file}.json")]


def choice(workload, target):
    return Recipe.of(workload.op, target, workload.constants, "auto", None, 1).choices[0]


def records(target):
    lines = (SHIPPED / f"{target}.jsonl").read_bytes().splitlines()
    return [Record.from_line(line) for line in lines]


def test_every_log_is_tested():
    assert sorted(path.stem for path in SHIPPED.glob("*.jsonl")) == sorted(TARGETS)


@pytest.mark.parametrize("target", TARGETS)
def test_each_workload_has_one_record_with_knobs_that_its_schedule_accepts(target):
    log, left = Log(SHIPPED / f"{target}.jsonl"), records(target)
    for workload in workloads():
        chosen = choice(workload, target)
        (record,) = log.about(Subject.of(chosen.job, chosen.schedule))
        left.remove(record)
        assert chosen.is_recorded, workload.name
        assert record.knobs.items() <= dataclasses.asdict(chosen.knobs).items(), workload.name
        if record.knobs:
            assert chosen.unless_refused() is chosen, workload.name
    assert not left


def test_the_cortex_a76_takes_the_records_of_neoverse_n1():
    for workload in workloads():
        assert "neoverse-n1.jsonl" in choice(workload, "cortex-a76").origin

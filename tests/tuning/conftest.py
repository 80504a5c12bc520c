import json

import pytest

from tests.cli.conftest import cli  # noqa: F401


class Lines:
    """A log, as any program would read it."""

    def __init__(self, path):
        self.path = path

    def __call__(self, *statuses):
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        return [x for x in map(json.loads, lines) if not statuses or x["status"] in statuses]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "tuning.jsonl"


@pytest.fixture
def lines(log):
    return Lines(log)

import os

import pytest

from tvm_acl.runtime import cache
from tvm_acl.runtime.store import Store

KIB = 1024


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TVM_ACL_CACHE", str(tmp_path))


def store(number):
    return Store(f"{number:032x}")


def size():
    return sum(entry.size for entry in cache.entries("modules"))


def test_the_limit_holds_and_few_writes_look_at_every_entry(monkeypatch):
    cache.set_limit(2048 * KIB)
    trims, trim = [], cache._trim
    monkeypatch.setattr(cache, "_trim", lambda: trims.append(trim()))
    for number in range(200):
        store(number).put("code", bytes(20 * KIB))
        assert size() <= 2048 * KIB
    assert size() > 1024 * KIB and len(trims) < 30


def test_what_was_used_longest_ago_goes_first(tmp_path):
    for number in range(4):
        store(number).put("code", bytes(100 * KIB))
        os.utime(tmp_path / "modules" / store(number).key, (number, number))
    assert store(0).has("code")
    cache.set_limit(300 * KIB)
    assert [store(number).has("code") for number in range(4)] == [True, False, False, True]


def test_an_entry_beyond_the_limit_still_serves_its_build():
    cache.set_limit(0)
    assert store(1).get("code", lambda: b"made") == b"made"
    assert size() == 0

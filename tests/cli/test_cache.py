import pytest


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TVM_ACL_CACHE", str(tmp_path))


def test_showing_and_clearing_spare_the_users_own_files(cli, gemm, tmp_path):
    assert cli("explain", gemm).status == 0
    mine = tmp_path / "modules" / "mine.py"
    mine.write_text("kept")
    shown = cli("cache", "--json").json
    assert (shown["directory"], shown["limit"]) == (str(tmp_path), 2**30)
    assert shown["kinds"]["modules"]["entries"] == 1 and shown["kinds"]["modules"]["bytes"] > 0
    assert "1.0 GiB" in cli("cache").out
    assert cli("cache", "--clear", "--json").json["kinds"]["modules"] == {"entries": 0, "bytes": 0}
    assert list(mine.parent.iterdir()) == [mine] and (tmp_path / gemm).exists()


@pytest.mark.parametrize(("text", "size"), [("0", 0), ("1.5k", 1536), ("4 GiB", 2**32)])
def test_a_limit_lasts(cli, text, size):
    cli("cache", "--limit", text)
    assert cli("cache", "--clear", "--json").json["limit"] == size


@pytest.mark.parametrize("text", ["", "-1", "lots", "1e9", "9" * 400])
def test_a_limit_must_be_a_size(cli, text):
    cli("cache", f"--limit={text}").refused("--limit", "500M")

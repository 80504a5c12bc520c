import pytest

from tests.devices import servers


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    with servers.sshd(tmp_path_factory.mktemp("board")) as started:
        yield started


@pytest.fixture(scope="session")
def tracker():
    with servers.stock_tracker() as address:
        yield address

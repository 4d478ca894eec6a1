import pytest

from runnerq import SyncClient


@pytest.fixture
def sync(dsn):
    with SyncClient(dsn, plugins=[]) as client:
        yield client

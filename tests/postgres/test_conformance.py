"""PostgresStorage keeps the promises that any backend must."""

import pytest

from runnerq.postgres import PostgresStorage
from runnerq.testing import StorageConformance


class TestPostgresStorage(StorageConformance):
    @pytest.fixture
    async def neighbour(self, dsn):
        async with await PostgresStorage.connect(dsn, queue="neighbour") as storage:
            yield storage

"""Through a real PgBouncer in transaction mode unless a test says otherwise."""

import asyncio
from urllib.parse import urlsplit

import pytest

from runnerq import Client, ConfigurationError, StorageError, Worker, activity
from runnerq.postgres import PostgresStorage
from tests.cli.conftest import Cli
from tests.faults.test_slow_statements import SLOW_HISTORY, WAITING, is_zero, load_history
from tests.postgres.link.test_urls import ask
from tests.support.pgbouncer import PgBouncer
from tests.support.watching import eventually

LISTENING = """
SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'
"""


@activity(max_attempts=1)
async def square(ctx, n: int) -> int:
    return await ctx.run("square", pow, n, 2, returns=int)


@activity(max_attempts=1)
async def total(ctx, count: int) -> int:
    extra = await ctx.wait_for_signal("extra", type=int)
    children = await ctx.spawn_many(square, range(count), step="squares")
    return extra + sum(await ctx.wait_all(children))


@pytest.fixture
def pooled(dsn):
    with PgBouncer(dsn, pool_size=3) as bouncer:
        yield bouncer.dsn


async def run_workflows(client):
    handles = await asyncio.gather(
        *(client.submit(total, 4, idempotency_key=str(n)) for n in range(20))
    )
    await asyncio.gather(*(client.signal(each.id, "extra", n) for n, each in enumerate(handles)))
    assert [await handle.result(60) for handle in handles] == [14 + n for n in range(20)]
    assert {verdict.result async for verdict in client.storage.verify()} == {"ok"}


async def test_with_a_listen_address_no_polling_is_needed(pooled, dsn, db):
    async with (
        await PostgresStorage.connect(pooled, pgbouncer=True, listen_dsn=dsn) as workers,
        await PostgresStorage.connect(pooled, pgbouncer=True, listen_dsn=dsn) as clients,
        Client(clients, plugins=[]) as client,
        Worker(workers, [total, square], poll_interval=3600, wait_grace=0, plugins=[]),
    ):
        await eventually(lambda: db.fetchval(LISTENING))
        await run_workflows(client)
        assert await anext(clients.subscribe("reader"))


async def test_with_polling_only(pooled, db):
    async with (
        await PostgresStorage.connect(pooled, pgbouncer=True) as workers,
        await PostgresStorage.connect(pooled, pgbouncer=True) as clients,
        Client(clients, plugins=[]) as client,
        Worker(workers, [total, square], poll_interval=0.05, wait_grace=0, plugins=[]),
    ):
        await run_workflows(client)
        assert not await db.fetchval(LISTENING)
        with pytest.raises(ConfigurationError, match="listen_dsn"):
            await anext(clients.subscribe("reader"))


async def test_migrating(empty_dsn):
    with PgBouncer(empty_dsn, pool_size=2) as bouncer:
        counts = await asyncio.gather(
            *(PostgresStorage.migrate(bouncer.dsn, pgbouncer=True) for _ in range(4))
        )
    assert sum(map(bool, counts)) == 1
    await (await PostgresStorage.connect(empty_dsn)).close()


async def test_mistakes_are_named(pooled):
    with pytest.raises(StorageError, match="connect with pgbouncer=True"):
        await PostgresStorage.connect(pooled)
    wrong = pooled.replace(urlsplit(pooled).password, "correct-horse")
    with pytest.raises(StorageError, match="check the dsn's user, password") as raised:
        await PostgresStorage.connect(wrong, pgbouncer=True)
    assert "correct-horse" not in str(raised.value)


async def test_the_command_line_goes_through_it_too(pooled, dsn):
    cli = Cli(pooled)
    assert (await cli.json("migrate", "--pgbouncer"))["applied"] == 0
    id = await cli.submit("square", 3, "--pgbouncer")
    assert [row["id"] for row in await cli.json("list", RUNNERQ_PGBOUNCER="1")] == [id]
    await cli("cancel", id, "--pgbouncer")
    await cli("doctor", "--pgbouncer", "--listen-dsn", dsn)


async def test_doctor_judges_notifications_as_a_worker_meets_them(pooled, dsn):
    cli = Cli(f"{pooled}?pgbouncer=true")
    assert "a pooler cannot carry it" in (await cli("doctor")).stdout
    assert "transaction mode" in (await cli("doctor", "--listen-dsn", pooled, code=1)).stdout
    with PgBouncer(dsn, mode="session") as sessions:
        report = (await cli("doctor", "--listen-dsn", sessions.dsn)).stdout
    assert "a notification came back" in report


async def test_migrating_leaves_no_setting_to_the_poolers_other_clients(dsn, db):
    await db.execute(f"ALTER DATABASE {urlsplit(dsn).path[1:]} SET lock_timeout = '8s'")
    with PgBouncer(dsn, pool_size=1) as bouncer:
        pooled = f"{bouncer.dsn}?pgbouncer=true"
        await PostgresStorage.migrate(pooled)
        assert await ask(pooled, "SHOW lock_timeout") == "8s"


async def test_a_session_pooler_carries_hints_and_subscriptions(pooled, dsn, client):
    with PgBouncer(dsn, mode="session") as sessions:
        async with PostgresStorage.connect(
            f"{pooled}?pgbouncer=true", listen_dsn=sessions.dsn
        ) as storage:
            heard = []
            storage.watch("work", heard.append)
            await eventually(lambda: heard)
            await client.submit(square, 2)
            await eventually(lambda: {square.name} in heard)
            batches = storage.subscribe("reader")
            assert await anext(batches)
            assert [each.consuming for each in await storage.subscriptions()] == [True]
            await batches.aclose()


async def test_a_transaction_pooler_is_no_listen_address(pooled, caplog):
    async with PostgresStorage.connect(pooled, pgbouncer=True, listen_dsn=pooled) as storage:
        storage.watch("work", lambda _types: None)
        with pytest.raises(ConfigurationError, match="transaction mode"):
            await anext(storage.subscribe("reader"))
        await eventually(lambda: "transaction mode" in caplog.text)


async def test_an_option_that_the_pooler_lacks_is_named(pooled):
    with pytest.raises(StorageError, match=r"statement_timeout.*ALTER ROLE"):
        await PostgresStorage.connect(f"{pooled}?pgbouncer=true&statement_timeout=5s")


@pytest.mark.parametrize("pool_size", [1, 3])
async def test_a_long_statement_finishes(pool_size, dsn):
    with PgBouncer(dsn, pool_size=pool_size) as bouncer:
        async with PostgresStorage.connect(bouncer.dsn, pgbouncer=True, command_timeout=0.5) as it:
            assert await load_history(it, SLOW_HISTORY)


async def test_a_statement_that_is_given_up_is_ended(pooled, db):
    async with PostgresStorage.connect(pooled, pgbouncer=True) as storage:
        loading = asyncio.create_task(load_history(storage, SLOW_HISTORY.replace("(2)", "(600)")))
        await eventually(lambda: db.fetchval(WAITING, "PgSleep"))
        loading.cancel()
        await eventually(lambda: is_zero(db.fetchval(WAITING, "PgSleep")), 10)

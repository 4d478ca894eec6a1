"""Transfers take effect exactly once. Set RUNNERQ_TEST_SIZE=1000 for the full size."""

import asyncio
import contextlib
import os
import random
import time
from collections import Counter

import asyncpg
import psycopg

from runnerq import Client, activity
from runnerq.postgres import PostgresStorage
from runnerq.postgres.embedded import EmbeddedPostgres
from tests.support.processes import worker_process
from tests.support.watching import eventually

SIZE = int(os.environ.get("RUNNERQ_TEST_SIZE", "60"))
ACCOUNTS = 50
LEASE = 1.0
SETTINGS = {"lease": LEASE, "heartbeat": 0.2, "concurrency": 4}
PATIENT = {"max_attempts": None, "retry_delay": 0.05, "max_retry_delay": 0.2}
TABLES = f"""
    CREATE TABLE accounts AS SELECT generate_series(0, {ACCOUNTS - 1}) AS id, 0 AS balance;
    CREATE TABLE ledger (transfer integer);  -- no key, so that a repeat would show
"""


def moves(number):
    """In the order of the accounts, so that transfers do not deadlock."""
    source, target = random.Random(number).sample(range(ACCOUNTS), 2)
    return sorted([(source, -number), (target, number)])


def statements(number):
    yield f"INSERT INTO ledger VALUES ({number})"
    for account, amount in moves(number):
        yield f"UPDATE accounts SET balance = balance + {amount} WHERE id = {account}"
    yield "SELECT pg_sleep(0.03)"


@activity(**PATIENT)
async def transfer(ctx, number: int) -> None:
    async def move() -> None:
        for statement in statements(number):
            await connection.execute(statement)

    connection = await asyncpg.connect(ctx.deps)
    try:
        await ctx.run("move", move, connection=connection)
        await asyncio.sleep(0.03)  # so that faults fall between the step and the outcome too
    finally:
        connection.terminate()


@activity(**PATIENT)
def plain_transfer(ctx, number: int) -> None:
    def move() -> None:
        for statement in statements(number):
            connection.execute(statement)

    with psycopg.connect(ctx.deps) as connection:
        ctx.sync.run("move", move, connection=connection, **PATIENT)
        time.sleep(0.03)


async def test_each_transfer_takes_effect_exactly_once():
    faults = Counter()

    async def ask(query):
        async with await psycopg.AsyncConnection.connect(server.dsn) as connection:
            cursor = await connection.execute(query)
            return await cursor.fetchall() if cursor.description else None

    async def left():
        return (await ask("SELECT count(*) FROM runnerq.activities WHERE finished_at IS NULL"))[0][
            0
        ]

    async def progress(since):
        return await left() <= max(since - min(SIZE // 10, 25), 0)

    async def start():
        return await stack.enter_async_context(worker_process(server.dsn, __name__, **SETTINGS))

    with EmbeddedPostgres() as server:
        await PostgresStorage.migrate(server.dsn)
        await ask(TABLES)
        async with contextlib.AsyncExitStack() as stack:
            storage = await stack.enter_async_context(await PostgresStorage.connect(server.dsn))
            client = await stack.enter_async_context(Client(storage, plugins=[]))
            workers = list(await asyncio.gather(start(), start()))
            for odd, kind in enumerate((transfer, plain_transfer)):
                await client.submit_many(kind, range(1 + odd, SIZE + 1, 2))
            await eventually(lambda: progress(SIZE))
            while await left():
                fault = ("freeze", "restart", "kill")[faults.total() % 3]
                faults[fault] += 1
                workers.reverse()
                if fault == "kill":
                    workers[0].kill()
                    workers[0] = await start()
                elif fault == "freeze":
                    for worker in workers:
                        worker.freeze()
                    await asyncio.sleep(LEASE * 1.1)
                    workers[1].thaw()  # it reaps the other's runs, and repeats their steps
                    await asyncio.sleep(LEASE / 3)
                    workers[0].thaw()
                else:
                    await asyncio.to_thread(server.stop, "immediate")
                    await asyncio.to_thread(server.start)
                since = await left()
                await eventually(lambda since=since: progress(since))

            assert await ask("SELECT DISTINCT status FROM runnerq.activities") == [("completed",)]
            ledger = await ask("SELECT transfer FROM ledger ORDER BY 1")
            assert ledger == [(number,) for number in range(1, SIZE + 1)]
            balances = dict.fromkeys(range(ACCOUNTS), 0)
            for account, amount in (each for n in range(1, SIZE + 1) for each in moves(n)):
                balances[account] += amount
            assert dict(await ask("SELECT id, balance FROM accounts")) == balances
            assert {verdict.result async for verdict in storage.verify()} == {"ok"}
            stored = dict(await ask("SELECT name, count(*) FROM runnerq.events GROUP BY 1"))
            print(dict(faults), stored)
            assert len(faults) == 3
            assert stored["step_completed"] == SIZE < stored["activity_started"]

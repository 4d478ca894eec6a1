"""Conversations keep ending, continuing and being killed. RUNNERQ_TEST_SIZE=10000 is full size."""

import asyncio
import itertools
import os
import random
import signal
from collections import Counter, defaultdict

from runnerq import Client, activity
from runnerq.postgres import PostgresStorage
from tests.support.processes import worker_process
from tests.support.watching import eventually
from tests.worker.workflow.conftest import assert_histories_fold

MESSAGES = int(os.environ.get("RUNNERQ_TEST_SIZE", "600"))
SENDERS = 20
CONVERSATIONS = 5
KILL_EVERY = 150
BACKLOG = 40
SETTINGS = {"lease": 1, "heartbeat": 0.2, "wait_grace": 0.01}
UNREAD = "SELECT coalesce(sum(unread), 0) FROM runnerq.inboxes"
UNFINISHED = "SELECT count(*) FROM runnerq.activities WHERE finished_at IS NULL"
IN_ORDER = "SELECT activity_id FROM runnerq.events WHERE seq = 1 ORDER BY pos"

handled_here = itertools.count(1)


@activity(max_attempts=None)
async def chat(ctx, heard: list) -> list:
    async for message in ctx.messages("inbox", idle=0.02):
        heard.append(message)
        if next(handled_here) == KILL_EVERY:
            os.kill(os.getpid(), signal.SIGKILL)
        await ctx.emit("echo", message)
        if len(heard) == 10:
            break
        if len(heard) % 4 == 0:
            await ctx.continue_as_new(heard)
    return heard


async def test_each_message_is_received_once_in_its_senders_order(client, storage, db, dsn):
    sent, heard = defaultdict(list), defaultdict(list)
    one_at_a_time = asyncio.Lock()

    async def send(sender):
        rng = random.Random(sender)
        async with PostgresStorage.connect(dsn, pool_size=1, listen=False) as own:
            client = Client(own, plugins=[])
            for number in range(MESSAGES // SENDERS):
                key = f"chat-{rng.randrange(CONVERSATIONS)}"
                async with one_at_a_time:  # or they would only ever meet a backlog
                    await eventually(caught_up)
                await asyncio.sleep(rng.uniform(0, 0.1))
                await client.submit(
                    chat,
                    [],
                    idempotency_key=key,
                    on_duplicate="return_unfinished",
                    send=("inbox", [sender, number]),
                )
                sent[key, sender].append(number)

    async def serve():
        while True:
            async with worker_process(dsn, __name__, **SETTINGS) as worker:
                await worker.exited()

    async def caught_up():
        return await db.fetchval(UNREAD) < BACKLOG

    async def finished():
        return not await db.fetchval(UNFINISHED)

    async with asyncio.TaskGroup() as group:
        workers = [group.create_task(serve()) for _ in range(2)]
        await asyncio.gather(*(group.create_task(send(sender)) for sender in range(SENDERS)))
        await eventually(finished)
        for worker in workers:
            worker.cancel()

    for (id,) in await db.fetch(IN_ORDER):
        handle, key = client.handle(chat, id), (await storage.get_activity(id)).idempotency_key
        messages = await handle.result(1)
        assert [item.value async for item in handle.stream("echo")] == messages
        for sender, number in messages:
            heard[key, sender].append(number)
    assert heard == sent
    await assert_histories_fold(storage)
    told = Counter(name for (name,) in await db.fetch("SELECT name FROM runnerq.events"))
    print(told)
    assert told["message_sent"] == MESSAGES
    assert told["activity_continued"]
    assert told["messages_handed_on"]
    assert told["activity_requeued"]

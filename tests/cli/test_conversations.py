"""Messages, streams, sagas and generations, from the command line."""

import json

from runnerq import NonRetryableError, Snooze, activity, events
from tests.cli.conftest import said
from tests.support.watching import Recording

ESCAPE = "\x1b[2J\x9b"


@activity
async def chat(ctx) -> None:
    async for message in ctx.messages("inbox", type=str):
        if message == "bye":
            return
        await ctx.emit("out", message)


@activity
async def refund(ctx, fails: bool) -> None:
    if fails:
        raise NonRetryableError


@activity
async def saga(ctx) -> None:
    if not ctx.generation:
        await ctx.compensate(refund, False, step="early")
        await ctx.undo("second thoughts")
        await ctx.compensate(refund, True, step="refund")
        await ctx.receive("go")
        raise NonRetryableError


def rows(shown, heading):
    table = shown.split(f"\n{heading}\n")[1].split("\n\n")[0]
    return [" ".join(line.split()) for line in table.splitlines()[1:]]


async def test_a_conversation(cli, client, start_worker):
    talk = ("chat", "--idempotency-key", "k", "--on-duplicate", "return_unfinished", "--send")
    id = await cli.submit(*talk, "inbox", '"one"', "--send-key", "first")
    assert await cli.submit(*talk, "inbox", '"one"', "--send-key", "first") == id
    for _ in range(2):
        await cli("send", id, "inbox", json.dumps(ESCAPE), "--key", "second")
    await cli("send", id, "inbox")
    await cli("send", id, ESCAPE, json.dumps(ESCAPE))
    await cli("send", id, "inbox", '"bye"')
    await cli.submit(*talk, "inbox", '"bye"')
    await start_worker(chat)

    printed = (await cli("stream", id, "out")).stdout
    assert printed.startswith('1  "one"\n2  ')
    later = await cli.json("stream", id, "out", "--after", 1)
    assert (later["offset"], later["value"]) == (2, ESCAPE)
    shown = (await cli("show", id)).stdout
    assert not {"\x1b", "\x9b"} & set(shown + printed)
    assert len(rows(shown, "Unread messages")) == 1
    assert rows(shown, "Streams")[0].startswith("out 2 2 ")
    assert "on inbox: SerializationError" in shown
    assert "1 message to " in shown
    assert (await cli.json("show", id))["streams"][0]["last"]["data"] == ESCAPE

    assert "it is completed" in (await cli("send", id, "inbox", code=1)).stderr
    assert "emitted nothing" in (await cli("stream", id, "typo")).stderr
    assert await cli.submit(*talk, "inbox", "null") != id
    await cli("submit", *talk, "inbox", "1", "--send", "inbox", "2", code=2)
    await cli("submit", "chat", "--send-key", "k", code=2)
    await cli("submit", *talk, "inbox", "unquoted", code=2)


async def test_a_stream_is_live(client, start, start_worker):
    await start_worker(chat)
    handle = await client.submit(chat, send=("inbox", "one"))
    reader = await start("stream", str(handle.id), "out")
    await said(reader, '1  "one"')
    await handle.send("inbox", "two")
    await said(reader, '2  "two"')
    await handle.cancel()
    await said(reader, "is cancelled")
    assert await reader.wait() == 1


async def test_a_saga(cli, runnerq_env):
    runnerq_env.worker(saga, refund)
    id = await cli.submit("saga")
    await runnerq_env.run_until_idle()
    shown = (await cli("show", id)).stdout
    undone, recorded = rows(shown, "Compensations")
    assert undone.startswith("second thoughts refund completed ")
    assert recorded == "refund refund recorded"
    assert rows(shown, "Waiting for")[0].startswith("a message on go ")

    await cli("send", id, "go")
    await runnerq_env.run_until_idle()
    ended = rows((await cli("show", id)).stdout, "Compensations")[1]
    assert ended.startswith("refund refund failed ")
    assert "as a compensation" in (await cli("show", ended.split()[-1])).stdout
    assert "--fresh" in (await cli("retry", id, code=1)).stderr
    await cli("retry", id, "--fresh")
    await runnerq_env.run_until_idle()
    assert "afresh, as generation 1" in (await cli("show", id)).stdout


async def test_step_retries_snoozes_and_generations(cli, runnerq_env):
    def charge():
        raise ConnectionError("down")

    @activity
    async def flow(ctx, snoozes: bool) -> None:
        if not ctx.generation:
            await ctx.continue_as_new(snoozes)
        if snoozes:
            raise Snooze(3600)
        await ctx.run("charge", charge, max_attempts=3, retry_delay=3600)

    runnerq_env.worker(flow)
    retrying, snoozing = await cli.submit("flow", "false"), await cli.submit("flow", "true")
    await runnerq_env.run_until_idle()
    shown = (await cli("show", retrying)).stdout
    assert rows(shown, "Step retries")[0].startswith("charge 1 next try ")
    assert "generation 1" in [" ".join(line.split()) for line in shown.splitlines()]
    assert "charge, attempt 1: ConnectionError: down" in shown
    assert "waits for the next attempt of step charge" in shown
    assert " until " in rows((await cli("show", snoozing)).stdout, "History")[-1]


async def test_a_signal_that_was_taken(cli, make_worker):
    @activity
    async def flow(ctx) -> None:
        await ctx.wait_for_signal("go")
        await ctx.receive("never")

    worker = make_worker(flow)
    seen = Recording(worker)
    await worker.start()
    id = await cli.submit("flow")
    assert (await cli.json("signal", id, "go"))["stored"]
    await seen.wait(events.StepCompleted)
    assert "already taken" in (await cli("signal", id, "go")).stdout

"""Messages and streams, through blocking calls."""

import asyncio

from runnerq import SyncHandle, activity


@activity
async def shout(ctx) -> None:
    async for message in ctx.messages("inbox", type=str):
        if not message:
            return
        await ctx.emit("out", message.upper())


async def test_a_conversation(sync, start_worker):
    def script():
        assert sync.find(shout, "chat") is None
        chat = {"idempotency_key": "chat", "on_duplicate": "return_unfinished"}
        handle = sync.submit(shout, **chat, send=("inbox", "a"))
        found = sync.find(shout, "chat")
        assert isinstance(found, SyncHandle)
        assert found.id == handle.id

        items = found.stream("out", type=str)
        assert next(items).value == "A"
        for _ in range(2):
            sync.send(handle.id, "inbox", "b", idempotency_key="once")
        assert next(items).value == handle.latest("out") == "B"
        handle.send("inbox", "")
        assert list(items) == []
        assert [item.offset for item in handle.stream("out", after=1)] == [2]
        assert handle.status() == "completed"

    await start_worker(shout)
    await asyncio.to_thread(script)

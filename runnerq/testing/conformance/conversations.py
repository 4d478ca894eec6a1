"""Messages, streams, generations and compensations."""

import hashlib

from runnerq.events import ActivityContinued
from runnerq.storage.messages import Act, Ending, Message, NewActivity, Write
from runnerq.storage.protocol import Storage
from runnerq.testing.conformance.moves import (
    EXECUTOR,
    FAILED,
    claim,
    compensation,
    end,
    id_of,
    new,
    park,
    receive,
    resent,
    running,
)


def conversation() -> NewActivity:
    return new(idempotency_key="chat", on_duplicate="return_unfinished")


class Conversations:
    """Each of these writes is sent twice, as after a lost reply."""

    async def test_messages_come_once_and_in_order(
        self, storage: Storage, neighbour: Storage
    ) -> None:
        run, write = await running(storage), Write()
        assert await receive(storage, run, "a") is None
        await park(storage, run, "a")
        for each in (write, resent(write)):
            await storage.send(each, id_of(run), Message("inbox", "1", None))
        for _ in range(2):
            await storage.send(Write(), id_of(run), Message("inbox", "2", "key"))
        assert (await neighbour.send(Write(), id_of(run), Message("inbox", "3", None))).undelivered

        (run,) = await claim(storage)
        assert [await receive(storage, run, name) for name in "aabc"] == ["1", "1", "2", None]
        await end(storage, run)
        late = await storage.send(Write(), id_of(run), Message("inbox", "4", None))
        assert late.undelivered == ("completed", None)

    async def test_unread_messages_pass_to_a_new_generation_and_to_a_successor(
        self, storage: Storage
    ) -> None:
        for data in "123":
            write, activity, message = Write(), conversation(), Message("inbox", data, None)
            for each in (write, resent(write)):
                await storage.submit_and_send(each, activity, message)

        heard = []
        for ending in (Ending(ActivityContinued, delay=0), None, None):
            (run,) = await claim(storage)
            assert await storage.key_owner("job", "chat") == id_of(run)
            heard.append((run.generation, await receive(storage, run, "next")))
            await end(storage, run, ending)
        assert heard == [(0, "1"), (1, "2"), (0, "3")]
        assert not await claim(storage)

    async def test_a_stream_is_fenced_and_read_from_an_offset(
        self, storage: Storage, neighbour: Storage
    ) -> None:
        run, write = await running(storage), Write(EXECUTOR)
        request = {"stream": "out", "writer": 7, "before": 0}
        emit = Act(id_of(run), run.token, "emit", "", request, "[1,2,3]")
        for each in (write, resent(write)):
            await storage.perform_acts(each, [emit])
        stale = emit._replace(token=run.token + 1, request=request | {"before": 3})
        assert (await storage.perform_acts(Write(EXECUTOR), [stale])).refused == {0: "claim_lost"}

        for after, most, expected in [(0, 10, "123"), (1, 1, "2"), (None, 10, "3")]:
            page = await storage.read_stream(id_of(run), "out", after, most)
            assert page is not None
            assert [item.data for item in page.items] == list(expected)
        assert await neighbour.read_stream(id_of(run), "out", 0, 10) is None
        digests = [hashlib.sha256(data.encode()).digest() for data in "123"]
        assert await storage.load_emitted(id_of(run), "out") == (7, digests)

    async def test_a_failure_submits_compensations_one_at_a_time_and_latest_first(
        self, storage: Storage
    ) -> None:
        run, write = await running(storage), Write(EXECUTOR)
        acts = [compensation(run, name) for name in "abc"]
        for each in (write, resent(write)):
            await storage.perform_acts(each, acts)
        await end(storage, run, FAILED)

        for act in reversed(acts):
            (undoing,) = await claim(storage, types=["undo"])
            assert str(id_of(undoing)) == act.request["id"]
            await end(storage, undoing, FAILED)
        assert not await claim(storage, types=["undo"])

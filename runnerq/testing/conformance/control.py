"""Commands, retention, limits, schedules and hints."""

import asyncio
from dataclasses import replace
from datetime import timedelta

from runnerq.data.records import FINISHED, UNFINISHED, ScheduleRecord
from runnerq.storage.messages import Bookmark, Command, Firing, Write
from runnerq.storage.protocol import Storage
from runnerq.testing.conformance.moves import (
    EXECUTOR,
    FAILED,
    HOUR,
    PATIENCE,
    beat,
    claim,
    end,
    id_of,
    names,
    new,
    resent,
    running,
    status,
    submit,
)


async def _due_schedule(storage: Storage) -> ScheduleRecord:
    now = (await storage.load_schedules()).now
    schedule = ScheduleRecord(
        name="report",
        activity_type="job",
        cron="@daily",
        timezone="UTC",
        catch_up="one",
        next_at=now,
    )
    await storage.save_schedule(schedule, new(input="7"))
    return await _stored_schedule(storage)


async def _stored_schedule(storage: Storage) -> ScheduleRecord:
    ((schedule, template),) = (await storage.load_schedules(name="report")).entries
    assert (template.type, template.input) == ("job", "7")
    return schedule


class Control:
    """What operators and upkeep do to a queue."""

    async def test_a_command_applies_once_and_to_allowed_statuses(self, storage: Storage) -> None:
        (id,) = await submit(storage, new(delay=HOUR))
        unknown = await storage.command(Write(), Command("cancel", new().id, UNFINISHED))
        assert (unknown.done, unknown.status) == (False, None)
        refused = await storage.command(Write(), Command("retry", id, FINISHED))
        assert (refused.done, refused.status) == (False, "scheduled")

        for command, event in [
            (Command("set_priority", id, UNFINISHED, "high"), "priority_changed"),
            (Command("reschedule", id, UNFINISHED, delay=0), "activity_rescheduled"),
            (Command("cancel", id, UNFINISHED), "activity_cancelled"),
            (Command("retry", id, FINISHED), "activity_redriven"),
        ]:
            write = Write()
            first = await storage.command(write, command)
            again = await storage.command(resent(write), command)
            assert (first.done, again.done, names(first.events)) == (True, True, [event])
            assert again.events == first.events
        assert await status(storage, id) == "pending"

    async def test_a_cancel_reaches_descendants_and_ends_claims(self, storage: Storage) -> None:
        parent, child = await running(storage), new(depth=1)
        await storage.spawn(Write(EXECUTOR), beat(parent), "kid", [child])
        await storage.command(Write(), Command("cancel_tree", id_of(parent), UNFINISHED))
        assert await status(storage, child.id) == "cancelled"
        assert (await storage.heartbeat([beat(parent)], HOUR)).refused == {0: "cancelled"}

    async def test_trees_are_deleted_whole_once_finished(self, storage: Storage) -> None:
        root, child = await running(storage, idempotency_key="k"), new(depth=1)
        await storage.spawn(Write(EXECUTOR), beat(root), "kid", [child])
        await end(storage, root)
        assert await storage.delete_tree(Write(), new().id) == "missing"
        assert await storage.delete_tree(Write(), child.id) == "child"
        assert await storage.delete_tree(Write(), id_of(root)) == "unfinished"
        assert (await storage.sweep(0, 0, None, 100)).trees == 0

        await end(storage, (await claim(storage))[0])
        failed = await running(storage)
        await end(storage, failed, FAILED)
        assert await storage.sweep(HOUR, HOUR, None, 100) == (0, 0, 0)
        assert await storage.sweep(0, None, None, 100) == (1, 2, 0)
        assert await storage.delete_tree(Write(), id_of(failed)) is None
        assert not await storage.load_standings([id_of(root), child.id, id_of(failed)])
        heir = new(idempotency_key="k", on_duplicate="no_reuse")
        assert await submit(storage, heir) == [heir.id]

    async def test_a_sweep_goes_on_from_its_bookmark(self, storage: Storage) -> None:
        for _ in range(3):
            await end(storage, await running(storage))
        bookmark = Bookmark()
        assert await storage.sweep(0, 0, None, 2, bookmark) == (2, 2, 0)
        assert bookmark.place is not None
        assert await storage.sweep(0, 0, None, 2, bookmark) == (1, 1, 0)
        assert bookmark == Bookmark()

    async def test_racing_claims_keep_to_a_concurrency_limit(self, storage: Storage) -> None:
        await storage.set_limit("job", 2, None)
        await submit(storage, *(new() for _ in range(10)))
        shares = await asyncio.gather(*(claim(storage) for _ in range(4)))
        first, _second = [run for share in shares for run in share] + await claim(storage)
        await end(storage, first)
        assert len(await claim(storage)) == 1
        await storage.set_limit("job", None, None)
        assert len(await claim(storage)) == 7

    async def test_a_rate_counts_starts_and_delays_no_other_type(self, storage: Storage) -> None:
        await storage.set_limit("job", None, (2, HOUR))
        for _ in range(2):
            await end(storage, await running(storage))
        _, other = await submit(storage, new(priority="critical"), new("other"))
        assert [id_of(run) for run in await claim(storage, 1, ["job", "other"])] == [other]

    async def test_a_type_and_the_queue_pause_apart(self, storage: Storage) -> None:
        job, other = await submit(storage, new(), new("other"))
        await storage.set_paused("job", True)
        await storage.set_paused(None, True)
        assert not await claim(storage, 2, ["job", "other"])
        for resumed, freed in [(None, other), ("job", job)]:
            await storage.set_paused(resumed, False)
            assert [id_of(run) for run in await claim(storage, 2, ["job", "other"])] == [freed]

    async def test_one_of_the_racing_workers_fires_a_tick(self, storage: Storage) -> None:
        due = await _due_schedule(storage)
        later = due.next_at + timedelta(days=1)
        firings = [Firing(due, later, [new(run_at=due.next_at)]) for _ in range(4)]
        replies = await asyncio.gather(
            *(storage.fire_schedules(Write(EXECUTOR), [firing]) for firing in firings)
        )
        assert [name for reply in replies for name in reply.advanced] == ["report"]
        assert sum(len(reply.events) for reply in replies) == len(await claim(storage)) == 1
        fired = await _stored_schedule(storage)
        assert (fired.last_fired_at, fired.next_at) == (due.next_at, later)

    async def test_a_due_schedule_is_taken_by_one_worker_at_a_time(self, storage: Storage) -> None:
        due = await _due_schedule(storage)
        assert await storage.take_schedules(1, HOUR, ["report"]) == (None, None)
        for lease in (0, HOUR):
            taken, _ = await storage.take_schedules(1, lease, ())
            assert taken is not None
            assert [(schedule, new.input) for schedule, new in taken.entries] == [(due, "7")]
        taken, next_look = await storage.take_schedules(1, HOUR, ())
        assert taken is None
        assert HOUR - PATIENCE < (next_look or 0) <= HOUR

    async def test_a_repeated_firing_finds_what_it_advanced(self, storage: Storage) -> None:
        due, write = await _due_schedule(storage), Write(EXECUTOR)
        skipping = [Firing(due, due.next_at + timedelta(days=1), [])]
        for each, advanced in [(write, 1), (resent(write), 1), (resent(Write(EXECUTOR)), 0)]:
            assert len((await storage.fire_schedules(each, skipping)).advanced) == advanced

    async def test_saving_a_schedule_again_keeps_its_tick_and_pause(self, storage: Storage) -> None:
        due = await _due_schedule(storage)
        later = due.next_at + timedelta(days=1)
        assert await storage.pause_schedule("report")
        assert not any(await storage.fire_schedules(Write(EXECUTOR), [Firing(due, later, [new()])]))
        assert await storage.take_schedules(1, HOUR, ()) == (None, None)

        await storage.save_schedule(replace(due, next_at=later), new(input="7"))
        saved = await _stored_schedule(storage)
        assert (saved.paused, saved.next_at) == (True, due.next_at)
        assert not await storage.resume_schedule(due, later)
        assert await storage.resume_schedule(saved, later)
        resumed = await _stored_schedule(storage)
        assert (resumed.paused, resumed.next_at) == (False, later)
        assert [await storage.delete_schedule("report") for _ in range(2)] == [True, False]

    async def test_a_watcher_hears_of_new_work(self, storage: Storage) -> None:
        heard = asyncio.Event()
        unwatch = storage.watch("work", lambda _types: heard.set())
        async with asyncio.timeout(PATIENCE):
            while not heard.is_set():  # any one hint may be lost
                await submit(storage, new())
                await asyncio.sleep(0.01)
        unwatch()
        heard.clear()
        await submit(storage, new())
        assert not heard.is_set()

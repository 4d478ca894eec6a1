"""Deploys under kills, on real processes. RUNNERQ_TEST_SIZE sets the workflows in flight."""

import asyncio
import contextlib
import os
from collections import defaultdict

import pytest

from runnerq.testing import replay_check
from tests.replay.deploys import new, old
from tests.support.polling import poll
from tests.support.processes import worker_process

SIZE = int(os.environ.get("RUNNERQ_TEST_SIZE", "45"))
PATIENCE = 40 + SIZE / 10
SLOTS = 10


class Fleet:
    def __init__(self, stack, dsn, db, ledger):
        self._stack, self._dsn, self._db, self._ledger = stack, dsn, db, ledger
        self.killed = set()
        ledger.touch()

    async def start(self, module, version, **settings):
        process = worker_process(
            self._dsn,
            module.__name__,
            version=version,
            deps={"ledger": str(self._ledger), "dsn": self._dsn},
            concurrency=SLOTS,
            wait_grace=0,
            lease=3,
            heartbeat=0.3,
            plugins=["fleet"],
            **settings,
        )
        return await self._stack.enter_async_context(process)

    async def kill_during(self, worker, work):
        """Just after one of its effects, unless the others leave it none."""
        own = f" {worker.pid}\n"
        before, working = self._ledger.read_text().count(own), asyncio.ensure_future(work)
        while self._ledger.read_text().count(own) == before and not working.done():  # noqa: ASYNC110
            await asyncio.sleep(0.002)
        worker.kill()
        self.killed.add(worker.pid)
        await working

    async def until_all_are(self, status):
        query = "SELECT count(*) FROM runnerq.activities WHERE status <> $1"
        await poll(
            lambda: self._db.fetchval(query, status),
            lambda count: not count,
            timeout=PATIENCE,
            what=f"the number not {status}",
        )

    async def effects(self):
        """Each workflow's steps, having seen that no effect repeated, and only a kill reran one."""
        committed = await self._db.fetch("SELECT count(*) FROM effects GROUP BY id, left(step, 4)")
        assert {count for (count,) in committed} == {1}
        by_workflow = defaultdict(lambda: defaultdict(list))
        for id, step, pid in map(str.split, self._ledger.read_text().splitlines()):
            by_workflow[id][step].append(int(pid))
        cut_off = [
            pid for steps in by_workflow.values() for pids in steps.values() for pid in pids[:-1]
        ]
        print(f"{len(by_workflow)} workflows, {len(self.killed)} kills, {len(cut_off)} reruns")
        assert len(committed) == 3 * len(by_workflow)
        assert set(cut_off) <= self.killed
        assert all(cut_off.count(pid) <= SLOTS for pid in self.killed)
        return by_workflow


@pytest.fixture
async def fleet(dsn, db, tmp_path):
    await db.execute("CREATE TABLE effects (id uuid, step text)")
    async with contextlib.AsyncExitStack() as stack:
        yield Fleet(stack, dsn, db, tmp_path / "ledger")


async def signal(handles, name):
    for start in range(0, len(handles), 20):
        await asyncio.gather(*(each.signal(name) for each in handles[start : start + 20]))


async def test_a_rolling_deploy_of_patched_code(fleet, client, storage, db):
    first, second = await asyncio.gather(fleet.start(old, "1"), fleet.start(old, "1"))
    handles = await client.submit_many(old.rolling, [None] * SIZE)
    before, during, after = handles[::3], handles[1::3], handles[2::3]
    await signal(before, "paid")
    await fleet.until_all_are("waiting")
    assert await replay_check(storage, [new.rolling]) == []

    third = await fleet.start(new, "2")
    await fleet.kill_during(first, signal(during[::2], "paid"))
    fourth = await fleet.start(new, "2")
    await fleet.kill_during(third, signal(during[1::2], "paid"))
    await signal(during, "packed")  # which old code may be the one to pick up
    await second.stop()
    await fleet.start(new, "2")
    await fleet.kill_during(fourth, signal(after, "paid"))
    await signal(before + after, "packed")
    await fleet.until_all_are("completed")

    effects, paths = await fleet.effects(), {}
    for handle in handles:
        steps = effects[str(handle.id)]
        (mail,) = [each.name for each in await storage.steps(handle.id) if "mail" in each.name]
        assert steps.keys() - {"mail", "mail-v2"} == {"reserve", "ship"}
        # The other mail too, only if a kill came between it and its checkpoint.
        assert set(steps.get({"mail": "mail-v2", "mail-v2": "mail"}[mail], ())) <= fleet.killed
        paths[handle] = mail
    assert {paths[each] for each in before} == {"mail"}
    assert {paths[each] for each in after} == {"mail-v2"}


async def test_a_blue_green_deploy_of_pinned_code(fleet, client, storage):
    async def blue_is(wanted):
        def matches(records):
            return any(each.version == "blue" and wanted(each) for each in records)

        await poll(storage.versions, matches, timeout=PATIENCE, what="the versions")

    blue = await fleet.start(old, "blue")
    early = await client.submit_many(old.pinned, [None] * SIZE)
    await signal(early[::2], "paid")
    await fleet.until_all_are("waiting")
    assert await replay_check(storage, [new.pinned]) == []
    assert len(await replay_check(storage, [new.pinned], serves=["blue"])) == len(early[::2])

    green, retiring = await asyncio.gather(
        fleet.start(new, "green"), fleet.start(old, "blue", retiring=True)
    )
    await blue.stop()
    await blue_is(lambda it: it.retiring and it.unfinished == SIZE and not it.can_go)
    late = await client.submit_many(new.pinned, [None] * (SIZE // 3))
    await asyncio.gather(fleet.start(new, "green"), fleet.start(old, "blue", retiring=True))
    await fleet.kill_during(retiring, signal(early[1::2], "paid"))
    await fleet.kill_during(green, signal(late, "paid"))
    await signal(early + late, "packed")
    await fleet.until_all_are("completed")
    await blue_is(lambda it: it.can_go and not it.unfinished)

    effects = await fleet.effects()
    for handles, mail in ((early, "mail"), (late, "mail-v2")):
        assert {tuple(effects[str(each.id)]) for each in handles} == {("reserve", mail, "ship")}

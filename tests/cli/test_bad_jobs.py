"""One bad job harms only itself, in a fleet of real processes that are restarted as they die."""

import asyncio
import contextlib
import re

import httpx
import pytest

from tests.cli.bad_jobs import hangs, healthy, segfaults, swallows
from tests.cli.conftest import ADDRESS, said
from tests.cli.threaded_jobs import fans_out, leaks
from tests.support.watching import eventually

WORKER = ("worker", "tests.cli.bad_jobs", "--lease", "1.5", "--heartbeat", "0.2")
QUICKLY = ("--reaper-interval", "0.1", "--poll-interval", "0.1")


async def get(url):
    async with httpx.AsyncClient(trust_env=False) as http:
        return await http.get(url)


@pytest.fixture
async def fleet(start):
    """Keeps so many workers alive, and gives the addresses of their metrics."""
    addresses, keepers = {}, []

    async def keep(place):
        while True:
            plugins = ("--plugin", "prometheus", "--plugin", "fleet")
            worker = await start(*WORKER, *QUICKLY, *plugins, RUNNERQ_METRICS_PORT="0")
            port = await said(worker, r"(?<=, port )\d+")
            addresses[place] = f"http://127.0.0.1:{port}"
            await worker.stdout.read()

    def hire(count):
        keepers.extend(asyncio.create_task(keep(place)) for place in range(count))
        return addresses

    yield hire
    for keeper in keepers:
        keeper.cancel()
    await asyncio.gather(*keepers, return_exceptions=True)


async def test_only_the_job_that_segfaults_is_dead_lettered(client, storage, fleet):
    before = await client.submit_many(healthy, [0.05] * 25)
    killer = await client.submit(segfaults)
    after = await client.submit_many(healthy, [0.05] * 175)
    fleet(1)
    await asyncio.gather(*(handle.result(60) for handle in before + after))
    (dead,) = await eventually(lambda: storage.list(status="dead_letter"), 60)
    assert (dead.id, dead.attempt) == (killer.id, 5)


async def test_healthy_jobs_complete_beside_every_kind_of_bad_one(client, storage, cli, fleet):
    handles = await client.submit_many(healthy, [0.005] * 100)
    bad = [await client.submit(each) for each in (hangs, swallows)]
    bad.append(await client.submit(segfaults, max_attempts=3))
    handles += await client.submit_many(healthy, [0.005] * 1900)
    addresses = fleet(2)
    await asyncio.gather(*(handle.result(60) for handle in handles))
    await eventually(lambda: storage.list(status="dead_letter", type=segfaults), 60)

    async def named_by_the_metrics():
        with contextlib.suppress(httpx.TransportError):
            text = "".join([(await get(f"{url}/metrics")).text for url in addresses.values()])
            found = re.findall(r'runnerq_(\w+)\{activity_type="(\w+)"[^}]*\} [1-9]', text)
            return set(found) >= {
                ("activities_hung", "hangs"),
                ("activities_hung", "swallows"),
                ("activities_timed_out_total", "hangs"),
                ("activities_dead_lettered_total", "segfaults"),
                ("leases_expired_total", "segfaults"),
            }

    async def named_by_doctor():
        findings = await cli.json("doctor", code=1)
        details = " ".join(each["detail"] for each in findings if each["result"] == "problem")
        return all(str(handle.id) in details for handle in bad)

    await eventually(named_by_the_metrics)
    await eventually(named_by_doctor)


async def test_hung_runs_that_fill_the_slots_fail_the_probes(client, start):
    worker = await start(*WORKER, *QUICKLY, "--concurrency", "2", "--health-port", "0")
    health = await said(worker, ADDRESS)
    assert (await get(f"{health}/livez")).status_code == 200
    await client.submit(hangs)

    async def failing():
        return (await get(f"{health}/livez")).status_code == 503

    await eventually(failing)
    assert (await get(f"{health}/readyz")).text == "hung runs hold every slot\n"


async def test_calls_that_hang_in_to_thread_hold_up_neither_others_nor_the_exit(
    client, storage, start
):
    worker = await start("worker", "tests.cli.threaded_jobs")
    await client.submit(leaks)
    await eventually(lambda: storage.list(status="dead_letter"), 30)
    assert 1 < await (await client.submit(fans_out)).result(10) < 100
    worker.terminate()
    assert b"has not ended" not in await worker.stdout.read()
    assert await worker.wait() == 0

"""A blue-green deploy, as the command line shows and steers it."""

from runnerq import activity
from tests.support.watching import eventually


@activity(pinned=True)
async def order(ctx) -> None:
    await ctx.wait_for_signal("go")


async def states(cli):
    rows = (await cli("versions")).stdout.splitlines()[1:]
    return [" ".join(row.split()) for row in rows]


async def test_it_says_when_the_old_version_can_go(cli, client, storage, start_worker):
    async def deploy(version, **settings):
        worker = await start_worker(order, version=version, wait_grace=0, **settings)
        await storage.save_executor(worker.snapshot())
        return worker

    async def is_pinned():
        return (await storage.get_activity(handle.id)).status == "waiting"

    blue = await deploy("blue")
    assert await states(cli) == ["blue 0 1 in use"]
    handle = await client.submit(order)
    await eventually(is_pinned)
    await deploy("green")
    assert (await states(cli))[0] == "blue 1 1 in use"
    assert "blue" in (await cli("show", str(handle.id))).output

    await blue.stop()
    await storage.save_executor(blue.snapshot(), stopped=True)
    assert (await states(cli))[0] == "blue 1 0 no live worker serves order"
    assert "serves version 'blue' of 'order'" in (await cli("doctor", code=1)).output

    await deploy("blue", retiring=True)
    assert await states(cli) == ["blue 1 1 retiring", "green 0 1 in use"]
    await handle.signal("go")
    await handle.result(30)
    assert await states(cli) == ["blue 0 1 can go", "green 0 1 in use"]
    assert [each["can_go"] for each in await cli.json("versions")] == [True, False]


async def test_repin_by_filter_takes_only_pinned_work(cli, client, storage):
    handles = await client.submit_many(order, [None] * 3)

    async def versions():
        return [(await storage.get_activity(each.id)).version for each in handles]

    await cli("repin", str(handles[0].id), "blue")
    await cli("repin", str(handles[1].id), "teal")
    await cli("repin", "--from", "blue\n", "green")
    assert await versions() == ["green", "teal", None]
    await cli("repin", "--type", "order", "red")
    assert await versions() == ["red", "red", None]
    assert "either ids" in (await cli("repin", "red", code=2)).output


async def test_a_version_stays_for_work_that_only_it_can_do(cli, client, storage, start_worker):
    @activity
    async def refund(ctx) -> None: ...

    blue = await start_worker(order, refund, version="blue", retiring=True)
    green = await start_worker(order, version="green")
    for worker in (blue, green):
        await storage.save_executor(worker.snapshot())
    handle = await client.submit(refund, delay=3600)
    assert (await states(cli))[0] == "blue 0 1 retiring"
    await handle.cancel()
    assert (await states(cli))[0] == "blue 0 1 can go"


async def test_a_version_is_not_replaced_by_one_that_does_other_work(cli, storage, start_worker):
    @activity
    async def mail(ctx) -> None: ...

    for served, version in ((mail, "mailer-1"), (order, "shop-7")):
        await storage.save_executor((await start_worker(served, version=version)).snapshot())
    assert await states(cli) == ["mailer-1 0 1 in use", "shop-7 0 1 in use"]

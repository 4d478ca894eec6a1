"""`runnerq queues`."""

import re


async def test_queues_are_listed_with_what_they_hold(cli):
    assert "No queue is in use" in (await cli("queues")).stderr
    await cli.submit("job", "--queue", "bulk mail")
    await cli("pause", "--queue", "orders")
    listed = (await cli("queues")).stdout
    assert re.search(r"bulk mail +1 +0 +0 +0 +0\norders( +0){5} +paused", listed)
    assert "--after 'bulk mail'" in (await cli("queues", "--limit", 1)).stderr
    (rest,) = await cli.json("queues", "--after", "bulk mail")
    assert (rest["name"], rest["paused"]) == ("orders", True)

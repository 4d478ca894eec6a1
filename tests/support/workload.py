"""Activities that between them reach every outcome, and a reader of metrics."""

import asyncio
import contextlib

import httpx
from opentelemetry import trace
from prometheus_client.parser import text_string_to_metric_families

from runnerq import ActivityFailedError, NonRetryableError, StepFailedError, activity


@activity
async def fine(ctx):
    return "done"


@activity(retry_delay=0.01)
async def flaky(ctx):
    with trace.get_tracer(__name__).start_as_current_span("call the bank"):
        if ctx.attempt == 1:
            raise ConnectionError("the bank hung up")


@activity
async def refused(ctx):
    raise NonRetryableError("no such account")


@activity(max_attempts=2, retry_delay=0.01)
async def doomed(ctx):
    raise ValueError("never works")


@activity(max_attempts=1, timeout=0.05)
async def slow(ctx):
    await asyncio.Event().wait()


@activity
async def stuck(ctx):
    await asyncio.Event().wait()


async def charge() -> int:
    return 7


async def decline() -> None:
    raise NonRetryableError("declined")


@activity
async def workflow(ctx):
    """With `wait_grace=0` it parks, at least for its sleep."""
    await ctx.run("charge", charge)
    with contextlib.suppress(StepFailedError):
        await ctx.run("bonus", decline)
    await ctx.sleep("cool-off", 0.5)
    await ctx.wait_all(await ctx.spawn_many(fine, [None, None], step="pack"))


ENDING = (fine, flaky, refused, doomed, slow, workflow)


async def finish(*handles):
    for handle in handles:
        with contextlib.suppress(ActivityFailedError):
            await handle.result(timeout=60)


async def run_each(client, activities=ENDING):
    handles = [await client.submit(each) for each in activities]
    await finish(*handles)
    return handles


class Metrics:
    """`metrics("activities_started_total", queue="default")` sums the series that match."""

    def __init__(self, families):
        self.samples = [sample for family in families for sample in family.samples]

    def series(self, name, **labels):
        return [
            sample
            for sample in self.samples
            if sample.name == f"runnerq_{name}" and sample.labels.items() >= labels.items()
        ]

    def __call__(self, name, **labels):
        found = self.series(name, **labels)
        return sum(sample.value for sample in found) if found else None


async def fetch(port, **headers):
    async with httpx.AsyncClient(trust_env=False, verify=False, timeout=30) as http:
        response = await http.get(f"http://127.0.0.1:{port}/metrics", headers=headers)
    return response.raise_for_status().text


async def scrape(port):
    return Metrics(text_string_to_metric_families(await fetch(port)))

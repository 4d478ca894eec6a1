"""A real Jaeger shows one trace across a producer process and a worker process."""

import asyncio
import os
import sys

from tests.support import workload
from tests.support.jaeger import Jaeger
from tests.support.processes import ROOT, worker_process

PRODUCER = """
import asyncio, sys
from runnerq import Client
from runnerq.postgres import PostgresStorage
from tests.support.workload import flaky, workflow

async def main():
    async with await PostgresStorage.connect(sys.argv[1]) as storage:
        async with Client(storage, plugins=["otel"]) as client:
            for activity in (flaky, workflow):
                await (await client.submit(activity)).result(timeout=60)

asyncio.run(main())
"""


def tree(spans):
    """Each span as (its parent's name, its name, its service, whether it failed)."""
    names = {span["spanID"]: span["operationName"] for span in spans}
    return [
        (
            names.get(span["references"][0]["spanID"]) if span["references"] else None,
            span["operationName"],
            span["service"],
            span["tags"].get("error", False),
        )
        for span in spans
    ]


async def test_one_trace_spans_both_processes(dsn, storage):
    with Jaeger() as jaeger:
        otel = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": jaeger.otlp_endpoint,
            "OTEL_METRICS_EXPORTER": "none",
            "no_proxy": "127.0.0.1",
        }
        async with worker_process(
            dsn,
            workload.__name__,
            plugins=["otel"],
            wait_grace=0,
            env=otel | {"OTEL_SERVICE_NAME": "worker"},
        ) as worker:
            producer = await asyncio.create_subprocess_exec(
                *(sys.executable, "-c", PRODUCER, dsn),
                cwd=ROOT,
                env=os.environ | otel | {"OTEL_SERVICE_NAME": "shop"},
            )
            assert await producer.wait() == 0
            await worker.stop()
        traces = {
            each.type: each.metadata["traceparent"].split("-")[1]
            for each in await storage.list(roots_only=True)
        }
        spans = await jaeger.trace(traces["flaky"], lambda spans: len(spans) == 5)
        expected = {
            (None, "submit workflow", "shop", False),
            ("submit workflow", "run workflow", "worker", False),
            ("run workflow", "step charge", "worker", False),
            ("run workflow", "step bonus", "worker", True),
            ("run workflow", "park cool-off", "worker", False),
            ("run workflow", "spawn fine", "worker", False),
            ("spawn fine", "run fine", "worker", False),
        }
        await jaeger.trace(traces["workflow"], lambda spans: set(tree(spans)) >= expected)

    assert tree(spans) == [
        (None, "submit flaky", "shop", False),
        ("submit flaky", "run flaky", "worker", True),
        ("run flaky", "call the bank", "worker", True),
        ("submit flaky", "run flaky", "worker", False),
        ("run flaky", "call the bank", "worker", False),
    ]
    submit, failed, first_call, retry, second_call = spans
    assert first_call["references"][0]["spanID"] == failed["spanID"]
    assert second_call["references"][0]["spanID"] == retry["spanID"]
    assert (submit["tags"]["span.kind"], retry["tags"]["span.kind"]) == ("producer", "consumer")
    assert (failed["tags"]["runnerq.attempt"], retry["tags"]["runnerq.attempt"]) == (1, 2)
    assert "the bank hung up" in str(failed["logs"])

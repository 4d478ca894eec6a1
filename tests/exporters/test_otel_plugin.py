"""The plugin sets global providers, so each of these runs in a process of its own."""

import asyncio
import os
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.metrics.v1 import metrics_pb2

from runnerq.exporters._catalogue import BOUNDS

PROGRAM = """
import asyncio, sys
from runnerq import Client, Worker
from runnerq.postgres import PostgresStorage
from tests.support.workload import flaky

async def main():
    async with await PostgresStorage.connect(sys.argv[1]) as storage:
        async with Worker(storage, [flaky], poll_interval=0.1):
            await (await Client(storage).submit(flaky)).result()
        print("stopped")
        {after}

{before}
asyncio.run(main())
"""
OWN_PROVIDER = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
"""


async def run(dsn, port, *, before="", after="", **variables):
    environment = {name: value for name, value in os.environ.items() if "OTEL_" not in name}
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", PROGRAM.format(before=before, after=after), dsn),
        cwd=Path(__file__).parents[2],
        env=environment
        | variables
        | {
            "RUNNERQ_PLUGINS": "otel",
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}",
            "no_proxy": "127.0.0.1",
        },
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(), 90)
    finally:
        if process.returncode is None:
            process.kill()
    assert process.returncode == 0, output.decode()
    return output.decode()


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.received[self.path] = server.received.get(self.path, b"") + body
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received = {}
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("temporality", ["", "DELTA"])
async def test_it_sets_up_otlp_and_flushes_at_stop(dsn, collector, temporality):
    preference = {"OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE": temporality}
    output = await run(
        dsn,
        collector.server_port,
        before="from runnerq.exporters.otel import providers; providers.FLUSH_PATIENCE = 60",
        after="import os; sys.stdout.flush(); os._exit(0)",
        OTEL_SERVICE_NAME="shop-worker",
        OTEL_BSP_SCHEDULE_DELAY="600000",
        **preference if temporality else {},
    )
    assert output == "stopped\n"
    for sent in (b"shop-worker", b"submit flaky", b"run flaky", b"call the bank"):
        assert sent in collector.received["/v1/traces"]

    request = ExportMetricsServiceRequest.FromString(collector.received["/v1/metrics"])
    (scope,) = request.resource_metrics[0].scope_metrics
    metrics = {metric.name: metric for metric in scope.metrics}
    assert metrics["runnerq.activities.retried"].sum.data_points[0].as_int == 1
    duration = metrics["runnerq.activity.duration"]
    assert duration.histogram.aggregation_temporality == getattr(
        metrics_pb2, f"AGGREGATION_TEMPORALITY_{temporality or 'CUMULATIVE'}"
    )
    (point,) = duration.histogram.data_points
    assert {each.key: each.value.string_value for each in point.attributes} == {
        "queue": "default",
        "activity_type": "flaky",
    }
    assert (duration.unit, point.count, sum(point.bucket_counts)) == ("s", 2, 2)
    assert (tuple(point.explicit_bounds), len(point.bucket_counts)) == (BOUNDS, len(BOUNDS) + 1)
    assert 0 < point.exemplars[0].as_double < point.sum
    assert len(point.exemplars[0].trace_id) == 16
    assert point.exemplars[0].trace_id in collector.received["/v1/traces"]


async def test_it_uses_the_applications_provider_and_adds_none(dsn, collector):
    assert '"name": "run flaky"' in await run(dsn, collector.server_port, before=OWN_PROVIDER)
    assert collector.received == {}


async def test_a_collector_that_never_answers_holds_up_neither_work_nor_exit(dsn):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        output = await run(
            dsn,
            silent.getsockname()[1],
            OTEL_BSP_SCHEDULE_DELAY="1",
            OTEL_EXPORTER_OTLP_TIMEOUT="600000",
        )
    assert output.splitlines() == ["telemetry was still unsent after 1 s: not waiting", "stopped"]

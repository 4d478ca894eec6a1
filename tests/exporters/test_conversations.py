"""Sagas, conversations and generations in the metrics, the trace and the log."""

import logging

import pytest
from opentelemetry.trace import StatusCode
from prometheus_client import CollectorRegistry

from runnerq.exporters._sampled import SAMPLED
from runnerq.exporters.otel import OpenTelemetryExporter
from runnerq.exporters.prometheus import PrometheusExporter
from runnerq.observers import LogObserver
from tests.exporters.test_otel import Traces
from tests.support.conversations import SECRET, converse, once, refund, talk
from tests.support.watching import Recording
from tests.support.workload import Metrics


@pytest.fixture
def observed_by(client, make_worker):
    async def run(observer):
        worker = make_worker(talk, refund, once, deps=[])
        worker.observe(observer)
        client.observe(observer)
        await converse(client, worker, Recording(worker))

    return run


async def test_the_counters(observed_by):
    registry = CollectorRegistry()
    await observed_by(PrometheusExporter(None, registry=registry))
    expected = {
        "activities_snoozed": 1,
        "activities_continued": 1,
        "steps_retried": 1,
        "messages_sent": 5,
        "messages_rejected": 1,
        "messages_handed_on": 3,
        "compensations_submitted": 2,
        "compensations_failed": 1,
        "stream_items_emitted": 3,
    }
    metrics = Metrics(registry.collect())
    assert {name: metrics(f"{name}_total") for name in expected} == expected


async def test_the_trace(observed_by):
    traces = Traces()
    await observed_by(OpenTelemetryExporter(traces.provider))
    assert len(traces.spans) == traces.begun
    assert not SAMPLED
    continued, snoozed = (traces.parent_of(traces.one(name)) for name in ("continue", "snooze"))
    assert continued.status.status_code == snoozed.status.status_code == StatusCode.UNSET
    assert snoozed.attributes["runnerq.generation"] == 1
    runs = traces.named("run talk")
    attempts = [span.status.status_code for span in traces.named("step flaky")]
    assert attempts == [StatusCode.ERROR, StatusCode.UNSET]
    told = [event.name for run in runs for event in run.events]
    assert (told.count("step retrying"), told.count("step recorded")) == (1, 2)
    assert SECRET not in "".join(span.to_json() for span in traces.spans)


async def test_the_log(observed_by, caplog):
    caplog.set_level(logging.DEBUG, "runnerq")
    factory = logging.getLogRecordFactory()
    try:
        await observed_by(LogObserver())
    finally:
        logging.setLogRecordFactory(factory)
    logged = {record.event: record for record in caplog.records if hasattr(record, "event")}
    assert "listener_error" not in logged
    assert logged.keys() >= {"activity_continued", "activity_snoozed", "messages_handed_on"}
    assert logged["step_retrying"].error_message == "once"
    assert logged["message_rejected"].levelname == "WARNING"
    assert logged["items_emitted"].levelname == "DEBUG"
    assert SECRET not in repr([vars(record) for record in caplog.records])

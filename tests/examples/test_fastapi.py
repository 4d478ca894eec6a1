"""examples/fastapi_app.py, from a request to its step."""

import asyncpg
import httpx
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from examples.fastapi_app import checkout, create_app
from tests.support.watching import eventually

TEAPOT = {"item": "teapot", "cents": 2500}
COMPLETED_ONE = 'runnerq_activities_completed_total{activity_type="checkout",queue="default"} 1.0'


async def test_an_order_is_charged_counted_shown_and_traced(dsn, db, client):
    spans, traces = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    traces.add_span_processor(SimpleSpanProcessor(spans))
    app = create_app(dsn, traces)

    async def counted():
        return COMPLETED_ONE in (await web.get("/metrics")).text.splitlines()

    async with (
        app.router.lifespan_context(app),
        httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as web,
    ):
        placed = (await web.post("/orders", json=TEAPOT)).json()
        await client.handle(checkout, placed["activity"]).result(timeout=30)
        assert (await web.get("/orders/1")).json() == {"id": 1, "paid": True, **TEAPOT}
        assert (await web.get("/orders/2")).status_code == 404
        assert await eventually(counted)
        page = await web.get(f"/console/activities/{placed['activity']}")
        assert (page.status_code, "charge" in page.text) == (200, True)

        # This order is refused at its commit, after its checkout was submitted.
        await db.execute("ALTER TABLE orders ADD UNIQUE (item) DEFERRABLE INITIALLY DEFERRED")
        with pytest.raises(asyncpg.UniqueViolationError):
            await web.post("/orders", json=TEAPOT)
        assert len(await client.storage.list()) == 1

    by_id = {span.context.span_id: span for span in spans.get_finished_spans()}
    lineage = [span for span in by_id.values() if span.name == "step charge"]
    while parent := lineage[-1].parent:
        lineage.append(by_id[parent.span_id])
    names = [span.name for span in reversed(lineage)]
    assert names == ["POST /orders", "submit checkout", "run checkout", "step charge"]

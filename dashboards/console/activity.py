"""One activity's page, and the commands that it offers."""

import asyncio
import json
import re
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from runnerq import (
    ActivityNotFoundError,
    ActivityRecord,
    ConfigurationError,
    InvalidStatusError,
    SerializationError,
)
from runnerq.dashboards.console import timeline
from runnerq.dashboards.console.diagnosis import Conditions, describe_wait
from runnerq.dashboards.console.site import HEADERS, Site, read_form
from runnerq.postgres import PostgresStorage

EVENTS_SHOWN = 50
STEPS_SHOWN = 25
CHILDREN_SHOWN = 25
ANCESTORS_SHOWN = 8
PAYLOAD_CHARACTERS = 8000
DONE = {
    "retry": "Retried, with a fresh budget of attempts.",
    "cancel": "Cancelled.",
    "run_now": "Made due now.",
    "signal": "The signal was sent.",
}
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-")


async def show(
    site: Site,
    request: Request,
    status_code: int = 200,
    error: str = "",
    typed: Mapping[str, str] | None = None,
) -> Response:
    storage, query = site.storage, request.query_params
    activity = await storage.get_activity(request.path_params["id"])
    if activity is None:
        raise _missing(site, request)
    last_seq = min(_seq(query.get("until")) or activity.seq, activity.seq)
    after_seq = max(last_seq - EVENTS_SHOWN, 0)
    conditions, history, steps, waits, children, ancestors = await asyncio.gather(
        Conditions.read(storage),
        storage.events(activity.id, after=after_seq, limit=last_seq - after_seq),
        storage.steps(activity.id, after=query.get("step"), limit=STEPS_SHOWN + 1, results=False),
        storage.waits(activity.id),
        storage.list(parent_id=activity.id, limit=CHILDREN_SHOWN + 1),
        _ancestors(storage, activity),
    )
    conditions = conditions.with_holds(await storage.holds([activity.id] if activity.key else []))
    names = [step.name for step in steps[:STEPS_SHOWN]]
    payloads = await storage.excerpts(activity.id, steps=names, length=PAYLOAD_CHARACTERS)
    if payloads is None:
        raise _missing(site, request)
    trace = _TRACEPARENT.match(activity.metadata.get("traceparent", "").strip().lower())
    return site.render(
        request,
        "activity.html",
        status_code,
        now=conditions.now,
        conditions=conditions,
        activity=activity,
        payloads=payloads,
        entries=[timeline.entry(event) for event in history],
        earlier=after_seq if history and history[0].seq == after_seq + 1 else None,
        later=last_seq + EVENTS_SHOWN if last_seq < activity.seq else None,
        steps=steps[:STEPS_SHOWN],
        first_steps="step" not in query,
        more_steps=names[-1] if len(steps) > STEPS_SHOWN else None,
        waits=[] if activity.finished_at else waits,
        describe_wait=describe_wait,
        ancestors=ancestors,
        children=children[:CHILDREN_SHOWN],
        more_children=len(children) > CHILDREN_SHOWN,
        trace_id=trace and trace[1],
        trace_url=trace and site.trace_url and site.trace_url.replace("{trace_id}", trace[1]),
        done=DONE.get(query.get("done", "")),
        error=error,
        typed=typed or {},
    )


async def command(site: Site, request: Request) -> Response:
    if not site.allow_actions:
        raise HTTPException(403, "This console is read-only. Start it with allow_actions to act.")
    id: UUID = request.path_params["id"]
    form = await read_form(request)
    try:
        match form.get("command"):
            case "retry":
                await site.client.retry(id)
            case "cancel":
                await site.client.cancel(id, cascade="cascade" in form)
            case "run_now":
                await site.client.run_now(id)
            case "signal":
                value = _signal_value(form.get("value", ""))
                if not await site.client.signal(id, form.get("name", "").strip(), value):
                    dropped = "It has already taken a signal of that name, so this one was dropped."
                    return await show(site, request, 409, dropped, form)
            case _:
                raise HTTPException(400, f"The command must be one of {', '.join(DONE)}.")
    except ActivityNotFoundError:
        raise _missing(site, request) from None
    except InvalidStatusError as error:
        return await show(site, request, 409, str(error), form)
    except (ConfigurationError, SerializationError) as error:
        return await show(site, request, 400, str(error), form)
    return site.redirect(request, f"/activities/{id}?done={form['command']}")


async def download(site: Site, request: Request) -> Response:
    """The whole of a payload, as it is stored."""
    id, part = request.path_params["id"], request.path_params["payload"]
    step = request.query_params.get("name", "")
    payloads = await site.storage.excerpts(id, steps=[step] if step else [], length=2**30)
    if payloads is None:
        raise _missing(site, request)
    parts = {"input": payloads.input, "result": payloads.result, "step": payloads.steps.get(step)}
    if (payload := parts.get(part)) is None:
        raise HTTPException(404, "The activity has no such payload.")
    saved_as = {"Content-Disposition": f'attachment; filename="{id}-{part}.json"'}
    return Response(payload.text, headers=HEADERS | saved_as, media_type="application/json")


async def _ancestors(storage: PostgresStorage, activity: ActivityRecord) -> list[ActivityRecord]:
    """The nearest ancestors, the highest first."""
    line = [activity]
    while line[0].parent_id and len(line) <= ANCESTORS_SHOWN:
        if (parent := await storage.get_activity(line[0].parent_id)) is None:
            break
        line.insert(0, parent)
    return line[:-1]


def _signal_value(text: str) -> Any:
    try:
        return json.loads(text.removeprefix("\ufeff").strip() or "null")
    except (ValueError, RecursionError) as error:
        raise ConfigurationError(
            f'the signal was not sent: its value must be JSON, such as true, "text" or {{"ok": 1}} '
            f"({error})"
        ) from None


def _seq(text: str | None) -> int | None:
    if text is not None and not re.fullmatch(r"[0-9]{1,10}", text):
        raise HTTPException(400, "“until” must be the number of an event.")
    return None if text is None else int(text)


def _missing(site: Site, request: Request) -> HTTPException:
    return HTTPException(
        404, str(ActivityNotFoundError(request.path_params["id"], site.storage.queue))
    )

"""A chat agent behind FastAPI, whose answers stream to a browser and survive a crash.

    python examples/chat_agent.py     # then open http://127.0.0.1:8000/

The model is any function from the conversation so far to tokens. Anyone who knows a room's name can
use it: in an application, take the name from the signed-in user.
"""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

import uvicorn
from example_database import example_storage
from fastapi import FastAPI, Header
from fastapi import Path as InPath
from fastapi.responses import FileResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, Field

from runnerq import ActivityContext, ActivityHandle, Client, StepFailedError, Worker, activity

IDLE = timedelta(hours=1)
TURNS_IN_A_GENERATION = 20
LINES_REMEMBERED = 40


@dataclass(frozen=True)
class Line:
    who: Literal["user", "agent", "notice"]
    text: str


@dataclass(frozen=True)
class Memory:
    """All that one generation hands to the next."""

    turns: int = 0
    lines: tuple[Line, ...] = ()


Model = Callable[[list[Line]], AsyncIterator[str]]


async def answer(ctx: ActivityContext[Model], lines: list[Line]) -> str:
    """Emits a whole turn, question first, so that a repeat of the step replaces all of it."""
    await ctx.emit("chat", lines[-1])
    tokens = []
    async for token in ctx.deps(lines):
        await ctx.emit("chat", Line("agent", token))
        tokens.append(token)
    return "".join(tokens)


@activity(timeout=None)  # a busy conversation is one long run; each turn has its own timeout
async def chat(ctx: ActivityContext[Model], memory: Memory) -> None:
    turn, lines = memory.turns, list(memory.lines)
    async for question in ctx.messages("inbox", type=str, idle=IDLE):
        turn += 1
        lines.append(Line("user", question))
        try:
            reply = await ctx.run(f"turn-{turn}", answer, ctx, lines, max_attempts=3, timeout=120)
            lines.append(Line("agent", reply))
        except StepFailedError:
            await ctx.run(
                f"sorry-{turn}", ctx.emit, "chat", Line("notice", "That failed. Try again.")
            )
        if turn % TURNS_IN_A_GENERATION == 0:
            await ctx.continue_as_new(Memory(turn, tuple(lines[-LINES_REMEMBERED:])))


async def follow(client: Client, room: str, last_id: str) -> AsyncIterator[ServerSentEvent]:
    """A room's items after `last_id`, from one conversation and then from each successor."""
    yield ServerSentEvent(retry=500)
    handle, after = await place_of(client, room, last_id)
    while True:
        if handle:
            async for item in handle.stream("chat", type=Line, after=after):
                yield ServerSentEvent(
                    id=f"{handle.id}:{item.offset}",
                    data={"turn": f"{handle.id}:{item.step}", "attempt": item.attempt}
                    | vars(item.value),
                )
                after = item.offset
        if (current := await client.find(chat, room)) == handle:
            await asyncio.sleep(0.25)  # nobody is talking
        else:
            handle, after = current, 0


async def place_of(client: Client, room: str, last_id: str) -> tuple[ActivityHandle | None, int]:
    """Where to resume. The id is the browser's word, so it must be one of this room's."""
    id, _, offset = last_id.partition(":")
    with contextlib.suppress(ValueError):
        record = await client.storage.get_activity(id)
        if record and (record.type, record.idempotency_key) == (chat.name, room):
            return client.handle(chat, id), max(int(offset[:18]), 0)
    return None, 0


class Question(BaseModel):
    id: str = Field(pattern=r"^[\w-]{1,64}$")
    text: str = Field(min_length=1, max_length=10_000)


Room = Annotated[str, InPath(pattern=r"^[\w-]{1,64}$")]


def create_app(client: Client) -> FastAPI:
    app = FastAPI()

    @app.get("/")
    async def page() -> FileResponse:
        return FileResponse(Path(__file__).with_suffix(".html"))

    @app.post("/rooms/{room}/messages", status_code=202)
    async def say(room: Room, question: Question) -> None:
        await client.submit(
            chat,
            Memory(),
            idempotency_key=room,
            on_duplicate="return_unfinished",
            send=("inbox", question.text, question.id),  # the id makes a repeated POST harmless
        )

    @app.get("/rooms/{room}/events", response_class=EventSourceResponse)
    async def listen(
        room: Room, last_event_id: Annotated[str, Header()] = ""
    ) -> AsyncIterator[ServerSentEvent]:
        async for event in follow(client, room, last_event_id):
            yield event

    return app


async def parrot(lines: list[Line]) -> AsyncIterator[str]:
    """A model that needs no service."""
    for word in f"You said: {lines[-1].text}".split()[:200]:
        await asyncio.sleep(0.1)
        yield f"{word} "


async def main(model: Model) -> None:
    async with (
        example_storage() as storage,
        Client(storage) as client,
        Worker(storage, [chat], deps=model),
    ):
        port = int(os.environ.get("PORT", "8000"))
        # Streams never end by themselves, so a shutdown must not wait for them.
        config = uvicorn.Config(create_app(client), port=port, timeout_graceful_shutdown=1)
        await uvicorn.Server(config).serve()


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(main(parrot))

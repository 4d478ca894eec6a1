import asyncio
import os

from django.db import IntegrityError, connection, transaction

from probe.models import Note
from runnerq import Snooze, activity
from runnerq.django import aclient, client


@activity(retry_delay=0.1)
def write(ctx, text: str) -> str:
    return Note.objects.get_or_create(text=text)[0].text


@activity(retry_delay=0.1)
async def awrite(ctx, text: str) -> str:
    return (await Note.objects.aget_or_create(text=text))[0].text


@activity(retry_delay=0.1)
async def write_in_step(ctx, text: str) -> None:
    await Note.objects.filter(text=text).aexists()
    await ctx.run("write", lambda: Note.objects.get_or_create(text=text)[1])


@activity
def backend_pid(ctx) -> int:
    Note.objects.exists()
    return connection.connection.info.backend_pid


@activity
def process_id(ctx) -> int:
    return os.getpid()


@activity
def leave_transaction_open(ctx) -> None:
    transaction.atomic().__enter__()
    Note.objects.create(text="never committed")


@activity(retry_delay=600, max_attempts=2)
def collide(ctx) -> None:
    Note.objects.create(text=f"attempt {ctx.attempt}")
    Note.objects.create(text=f"attempt {ctx.attempt}")


@activity
def recover(ctx) -> None:
    Note.objects.create(text="first")
    try:
        Note.objects.create(text="first")
    except IntegrityError:
        Note.objects.create(text="recovered")


@activity
def with_callbacks(ctx) -> None:
    with transaction.atomic():
        transaction.on_commit(lambda: client.submit(write, "committed"))
    with transaction.atomic():
        transaction.on_commit(lambda: client.submit(write, "callback rolled back"))
        client.submit(write, "submit rolled back")
        transaction.set_rollback(True)


@activity
async def family(ctx) -> list[str]:
    child = await ctx.spawn(write, "child", step="child")
    await aclient.submit(awrite, "cousin", idempotency_key="cousin")
    await ctx.emit("news", "spawned")
    first = await child.result()
    await ctx.sleep("nap", 3600)
    return [first, await ctx.wait_for_signal("go")]


@activity
def exactly_once(ctx) -> None:
    ctx.sync.run("once", lambda: Note.objects.create(text="once").text, connection=connection)
    ctx.sync.sleep("nap", 60)


@activity(timeout=0.05)
async def hang(ctx) -> None:
    await asyncio.Event().wait()


@activity
async def restless(ctx) -> None:
    raise Snooze(0)


@activity
async def chatter(ctx) -> None:
    await ctx.emit("words", "one")
    await ctx.wait_for_signal("more")
    await ctx.emit("words", "two")

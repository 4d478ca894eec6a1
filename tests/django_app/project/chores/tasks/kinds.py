import asyncio

from django.tasks import task
from probe.models import Note


class Trouble:
    class DeepError(Exception):
        pass


@task
def echo(*args, **kwargs):
    return (args, kwargs)


@task(queue_name="reports")
async def count_notes():
    return await Note.objects.acount()


@task
def fail():
    raise Trouble.DeepError("it broke")


@task
def leave():
    raise SystemExit(1)


@task
def unstorable():
    return {1, 2}


@task(backend="patient", takes_context=True)
def third_time(context):
    if context.attempt < 3:
        raise ValueError(context.attempt)
    return [context.task_result.id, len(context.task_result.errors), context.task_result.status]


@task(backend="patient")
async def hang():
    await asyncio.Event().wait()

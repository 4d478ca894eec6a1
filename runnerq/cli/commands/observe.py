"""`console`, `plugins` and `subscriptions`."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from typing import Any

import click

from runnerq import SubscriptionRecord
from runnerq.cli.base import Command, Group, Shared, open_storage, shared
from runnerq.cli.serving.process import cancelled_by_signals
from runnerq.cli.terminal import output, text, values
from runnerq.observing.plugins import installed_plugins


def console_server() -> Callable[..., Coroutine[Any, Any, None]]:
    """Imported late: without the `console` extra, the import says what to install."""
    from runnerq.dashboards.console import serve

    return serve


def _console_option(flag: str, *names: str, **more: Any) -> Callable[[Any], Any]:
    more.setdefault("envvar", "RUNNERQ_CONSOLE_" + flag[2:].upper().replace("-", "_"))
    return click.option(flag, *names, show_envvar=True, show_default=True, **more)


@click.command(cls=Command)
@_console_option("--host", default="127.0.0.1", help="Any but loopback needs a token.")
@_console_option("--port", type=values.PORT, default=8080, help="0 picks a free one.")
@_console_option("--allow-actions", is_flag=True, help="Offer retry, cancel and signal.")
@_console_option("--token", help="A secret that visitors must give.")
@_console_option(
    "--allowed-host",
    "allowed_hosts",
    type=values.NAME,
    multiple=True,
    envvar="RUNNERQ_CONSOLE_ALLOWED_HOSTS",
    help="A name by which it is reached. May be repeated.",
)
@_console_option("--trace-url", metavar="URL", help="A trace's page, with {trace_id} in it.")
@_console_option(
    "--also-dsn",
    "also_dsns",
    metavar="URL",
    multiple=True,
    envvar="RUNNERQ_CONSOLE_ALSO_DSNS",
    help="Another database to show. May be repeated.",
)
@_console_option(
    "--all-queues/--no-all-queues",
    default=True,
    envvar="RUNNERQ_CONSOLE_ALL_QUEUES",
    help="Offer every queue, or only --queue.",
)
async def console(also_dsns: tuple[str, ...], **settings: Any) -> None:
    """Serve the web console."""
    serve = console_server()
    mode = "with actions" if settings["allow_actions"] else "read-only"

    def announce(url: str) -> None:
        output.say(f"The console is at {url} ({mode}). Ctrl-C ends it.")

    with cancelled_by_signals(), contextlib.suppress(asyncio.CancelledError):
        async with contextlib.AsyncExitStack() as stack:
            where = shared()
            others = [dsn for dsn in dict.fromkeys(also_dsns) if dsn and dsn != where.dsn]
            storages = [
                await stack.enter_async_context(await each.connect())
                for each in (where, *(Shared(dsn, where.queue) for dsn in others))
            ]
            await serve(storages, on_ready=announce, **settings)


@click.command(cls=Command)
def plugins() -> None:
    """List the installed plugins, without loading any."""
    installed = [
        {
            "name": name,
            "package": entry.dist and entry.dist.name,
            "version": entry.dist and entry.dist.version,
            "object": entry.value,
        }
        for name, entry in installed_plugins().items()
    ]
    output.print_records(installed, dict, if_none="No plugin is installed.")


@click.group(cls=Group)
def subscriptions() -> None:
    """List or drop durable subscriptions."""


@subscriptions.command("list")
async def list_subscriptions() -> None:
    """List the subscriptions, with how far behind each is."""
    async with open_storage() as storage:
        records = await storage.subscriptions()
    output.print_records(records, _row, if_none=f"Queue {storage.queue!r} has no subscriptions.")


def _row(subscription: SubscriptionRecord) -> dict[str, object]:
    status = "live" if subscription.consuming else "no consumer"
    return {
        "name": subscription.name,
        "status": "cannot resume" if subscription.stranded else status,
        "lag": text.counted(subscription.lag, "event"),
        "oldest unread": text.span(subscription.lag_seconds) if subscription.lag else "",
        "created": text.relative(subscription.created_at),
    }


@subscriptions.command()
@click.argument("name")
async def drop(name: str) -> None:
    """Forget a subscription, so that no events are kept for it."""
    async with open_storage() as storage:
        await storage.drop_subscription(name)
    output.confirm(f"Dropped subscription {name!r}.", name=name, dropped=True)

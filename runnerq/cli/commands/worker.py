"""`worker`: its settings, as flags and as variables."""

import logging
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import click
from click.core import ParameterSource

from runnerq import Retention
from runnerq.cli.base import Command, shared
from runnerq.cli.serving import loading, logs
from runnerq.cli.serving.group import launch
from runnerq.cli.serving.supervisor import Supervisor
from runnerq.cli.terminal import values
from runnerq.cli.terminal.values import DURATION
from runnerq.observing.plugins import VARIABLE

DEFAULT_PLUGINS = ("fleet", "log")
_STORAGE_SETTINGS = ("pool_size", "max_payload_bytes", "command_timeout", "listen")
_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)\s*([kmg])i?b?", re.IGNORECASE)
MOST_PROCESSES = 1024

logger = logging.getLogger("runnerq.cli")


def _size(text: str) -> int:
    """A bare number is refused, since other tools read one as bytes, kilobytes or megabytes."""
    if found := _SIZE.fullmatch(text):
        unit: int = 1024 ** (1 + "kmg".index(found[2].lower()))
        if size := int(float(found[1]) * unit):
            return size
    raise ValueError(f"{text!r} is no size: write it with a unit, as in 500MB or 2GB")


def _queues(first: str, more: tuple[str, ...]) -> list[str]:
    if "," in first:
        logger.warning("%r is the name of one queue: to serve several, use --also-queue", first)
    listed = (name.strip() for each in more for name in each.split(","))
    return list(dict.fromkeys([first, *filter(None, listed)]))


def _setting(flag: str, kind: Any, help_text: str, **more: Any) -> Callable[[Any], Any]:
    """One that is not given is None, and is left to the library's default."""
    name = flag.partition("/")[0][2:].replace("-", "_")
    if more.get("multiple"):
        name = name.removesuffix("s") + "s"
    more = {"default": None, "envvar": f"RUNNERQ_{name.upper()}"} | more
    return click.option(flag, name, type=kind, help=help_text, show_envvar=True, **more)


@click.command(cls=Command)
@loading.target_argument
@_setting("--concurrency", int, "The most runs at once, for each process and queue (10).")
@_setting("--processes", click.IntRange(1, MOST_PROCESSES), "Supervise this many workers.")
@_setting("--max-memory", values.Parsed("size", _size), "Replace a process past this, as 500MB.")
@_setting("--also-queue", values.NAME, "Serve this queue too. Repeatable.", multiple=True)
@_setting("--activity-type", values.NAME, "Claim only this type. Repeatable.", multiple=True)
@_setting("--label", values.PAIR, "Shown with it in the fleet. Repeatable.", multiple=True)
@_setting(
    "--app-version", values.NAME, "Names this code. Pinned work that it starts stays with it."
)
@_setting("--serves", values.NAME, "Run this version's pinned work too. Repeatable.", multiple=True)
@_setting("--retiring", bool, "Finish its pinned work, and pin no more.", is_flag=True)
@_setting("--shutdown-grace", DURATION, "How long a drain lets handlers finish (25s).")
@_setting("--lease", DURATION, "How long a claim outlives its last heartbeat (60s).")
@_setting("--heartbeat", DURATION, "How often leases are renewed (10s).")
@_setting("--reaper-interval", DURATION, "How often to look for expired leases (5s).")
@_setting("--reaper-batch-size", int, "The most that one look takes back (100).")
@_setting("--poll-interval", DURATION, "How often to look for work with no hint (1s).")
@_setting("--wait-grace", DURATION, "How long a durable wait keeps its slot (2s).")
@_setting("--max-activity-depth", int, "The deepest that a child may be (32).")
@_setting("--retention-completed", DURATION, "Delete completed trees at this age (never).")
@_setting("--retention-failed", DURATION, "Delete the other finished trees at this age (never).")
@_setting("--retention-events", DURATION, "Trim finished histories at this age (never).")
@_setting("--retention-interval", DURATION, "How often to sweep (10m).")
@_setting("--retention-batch-size", int, "Trees for each statement of a sweep (100).")
@_setting("--pool-size", int, "The most connections for statements (10).")
@_setting("--max-payload-bytes", int, "The limit on each payload, as JSON (4194304).")
@_setting("--command-timeout", DURATION, "How long a statement may go unanswered (10s).")
@_setting("--listen/--no-listen", bool, "Hear of new work by LISTEN, or only poll (listen).")
@click.option(
    "--plugin",
    "plugins",
    type=values.NAME,
    multiple=True,
    help=f"Load a plugin, beside the default ones and those in {VARIABLE}. Repeatable.",
)
@_setting("--default-plugins/--no-default-plugins", bool, "fleet and log (on).", default=True)
@_setting("--health-port", values.PORT, "Serve /livez and /readyz here. 0 picks a free one.")
@_setting("--health-host", str, "The address for them (127.0.0.1).", default="127.0.0.1")
@_setting(
    "--log-level",
    click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    "The least that is logged (info, unless the application sets a level).",
    default="info",
)
@_setting("--log-json", bool, "Log lines of JSON, as --json does.", is_flag=True, default=False)
def worker(
    target: Any,
    processes: int | None,
    max_memory: int | None,
    also_queues: tuple[str, ...],
    plugins: tuple[str, ...],
    default_plugins: bool,
    health_host: str,
    health_port: int | None,
    log_level: str,
    log_json: bool,
    **flags: Any,
) -> None:
    """Run the activities that a module defines.

    ATTR is an activity, a list of them, or an async context manager that yields a Worker.
    The first SIGTERM or SIGINT drains, and a second one cuts the drain short.
    Defaults are in brackets.
    """
    settings = {name: value for name, value in flags.items() if value not in (None, ())}
    storage_settings = {name: settings.pop(name) for name in _STORAGE_SETTINGS if name in settings}
    if "app_version" in settings:
        settings["version"] = settings.pop("app_version")
    if "labels" in settings:
        settings["labels"] = dict(settings["labels"])
    if retention := {
        name.removeprefix("retention_"): settings.pop(name)
        for name in list(settings)
        if name.startswith("retention_")
    }:
        settings["retention"] = Retention(**retention)

    ctx, where = click.get_current_context(), shared()
    level_was_given = ctx.get_parameter_source("log_level") is not ParameterSource.DEFAULT
    log = logs.Log(log_level if level_was_given else None, as_json=log_json or where.json)
    log.settle()
    queues = _queues(where.queue, also_queues)
    if len(queues) > 1:
        loading.check_it_takes_a_storage(target)
    health_address = None if health_port is None else (health_host, health_port)
    leader = launch.origin().leader
    if leader is None and (processes or max_memory):
        from runnerq.cli.serving.group.leader import Leader

        ctx.exit(Leader(launch.command(), processes or 1, health_address).run())

    supervise: Callable[..., Supervisor] = Supervisor
    if leader:
        from runnerq.cli.serving.group.member import Member

        supervise = partial(Member, leader=leader, max_memory=max_memory)
    connects = [partial(replace(where, queue=each).connect, **storage_settings) for each in queues]
    supervisor = supervise(
        [loading.worker_from(target, connect, settings) for connect in connects],
        log=log,
        plugins=[*(DEFAULT_PLUGINS if default_plugins else ()), *plugins],
        grace=settings.get("shutdown_grace"),
        health_address=health_address,
    )
    ctx.exit(supervisor.run())

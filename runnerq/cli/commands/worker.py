"""`worker`: its settings, as flags and as variables."""

from collections.abc import Callable
from typing import Any

import click
from click.core import ParameterSource

from runnerq import Retention
from runnerq.cli.base import Command, shared
from runnerq.cli.serving import loading, logs
from runnerq.cli.serving.supervisor import Supervisor
from runnerq.cli.terminal import values
from runnerq.cli.terminal.values import DURATION
from runnerq.observing.plugins import VARIABLE

DEFAULT_PLUGINS = ("fleet", "log")
_STORAGE_SETTINGS = ("pool_size", "max_payload_bytes", "command_timeout", "listen")


def _setting(flag: str, kind: Any, help_text: str, **more: Any) -> Callable[[Any], Any]:
    """One that is not given is None, and is left to the library's default."""
    name = flag.partition("/")[0][2:].replace("-", "_")
    if more.get("multiple"):
        name = name.removesuffix("s") + "s"
    more = {"default": None, "envvar": f"RUNNERQ_{name.upper()}"} | more
    return click.option(flag, name, type=kind, help=help_text, show_envvar=True, **more)


@click.command(cls=Command)
@loading.target_argument
@_setting("--concurrency", int, "The most runs at once (10).")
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
    supervisor = Supervisor(
        loading.worker_from(target, lambda: where.connect(**storage_settings), settings),
        log=log,
        plugins=[*(DEFAULT_PLUGINS if default_plugins else ()), *plugins],
        grace=settings.get("shutdown_grace"),
        health_address=None if health_port is None else (health_host, health_port),
    )
    ctx.exit(supervisor.run())

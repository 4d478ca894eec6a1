"""Observers that installed packages offer by entry point. Nothing loads unasked."""

import inspect
import os
from collections.abc import Iterable
from importlib.metadata import EntryPoint, entry_points

from runnerq.errors import ConfigurationError
from runnerq.rules import checks

GROUP = "runnerq.observers"
VARIABLE = "RUNNERQ_PLUGINS"


def installed_plugins() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in sorted(entry_points(group=GROUP), key=lambda e: e.name)}


def load_plugins(names: Iterable[str] | None) -> list[object]:
    """One observer for each distinct name. None reads the names from the environment."""
    if names is None:
        names = os.environ.get(VARIABLE, "").split(",")
    elif isinstance(names, str) or not isinstance(names, Iterable):
        checks.refuse("plugins", "a list of names, such as ['prometheus']", names)
    wanted = [_plugin_name(name) for name in names]
    if not any(wanted):
        return []
    installed = list(entry_points(group=GROUP))
    entries = [_entry(name, installed) for name in dict.fromkeys(wanted) if name]
    return [_load(entry) for entry in entries]


def _plugin_name(name: object) -> str:
    if not isinstance(name, str):
        checks.refuse("each plugin", "a name (pass an observer itself to observe())", name)
    return name.strip().lower()


def _entry(name: str, installed: list[EntryPoint]) -> EntryPoint:
    found = {entry.value: entry for entry in installed if entry.name.lower() == name}
    if not found:
        known = ", ".join(sorted({entry.name for entry in installed}))
        raise ConfigurationError(
            f"no plugin named {name!r} is installed: the known ones are {known}"
        )
    if len(found) > 1:
        raise ConfigurationError(
            f"more than one plugin is named {name!r} ({', '.join(sorted(found))}): "
            "uninstall one, or pass the observer that you mean to observe()"
        )
    return found.popitem()[1]


def _load(entry: EntryPoint) -> object:
    try:
        observer = entry.load()()
    except (Exception, SystemExit) as error:
        raise ConfigurationError(
            f"plugin {entry.name!r} ({entry.value}) failed to load: {type(error).__name__}: {error}"
        ) from error
    if inspect.iscoroutine(observer):
        observer.close()
    elif not (observer is None or isinstance(observer, type) or inspect.isroutine(observer)):
        return observer
    raise ConfigurationError(
        f"plugin {entry.name!r} ({entry.value}) returned no observer: "
        "it must be a class, or a plain function that returns an instance"
    )

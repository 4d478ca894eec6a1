"""The modules that a worker imports: each app's `activities` and `tasks`, with their submodules."""

import functools
import pkgutil
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

from django.apps import apps
from django.utils.module_loading import module_has_submodule

_NAMES = ("activities", "tasks")


def import_served() -> Iterator[ModuleType]:
    for app in apps.get_app_configs():
        for name in _NAMES:
            if app.name != "runnerq.django" and module_has_submodule(app.module, name):
                yield from _with_submodules(f"{app.name}.{name}")


def is_served(module: str) -> bool:
    """Whether `import_served` is sure to reach it."""
    package, _, name = module.rpartition(".")
    if name in _NAMES and apps.is_installed(package):
        return True
    if not package or _is_for_tests(name) or not is_served(package):
        return False
    return name in _submodules(import_module(package))


def _with_submodules(name: str) -> Iterator[ModuleType]:
    yield (module := import_module(name))
    for each in _submodules(module):
        if not _is_for_tests(each):
            yield from _with_submodules(f"{name}.{each}")


@functools.cache
def _submodules(module: ModuleType) -> list[str]:
    return [each.name for each in pkgutil.iter_modules(vars(module).get("__path__", []))]


def _is_for_tests(name: str) -> bool:
    return name in ("tests", "conftest", "__main__") or name.startswith("test_")

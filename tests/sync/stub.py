"""Writes the types of the sync classes' derived methods, from the async classes' source."""

import ast
import inspect
import subprocess
import sys
import textwrap

from runnerq import ActivityContext, ActivityHandle, Client, SyncChildHandle, SyncClient, SyncHandle
from runnerq.client.schedules import Schedules
from runnerq.sync.schedules import SyncSchedules
from runnerq.worker.workflow.blocking import SyncContext
from tests.support.processes import ROOT

STUB = ROOT / "runnerq/sync/methods.pyi"
CLASSES = {
    "ClientMethods": (Client, SyncClient),
    "HandleMethods(Generic[Out_co])": (ActivityHandle, SyncHandle),
    "ScheduleMethods": (Schedules, SyncSchedules),
}
CONTEXT_STUB = ROOT / "runnerq/worker/workflow/blocking_methods.pyi"
CONTEXT_CLASSES = {
    "ContextMethods": (ActivityContext, SyncContext),
    "HandleMethods(Generic[Out_co])": (ActivityHandle, SyncChildHandle),
}
HEADER = "# `make format` writes this file from the async classes. Do not edit it."
OWN_IMPORTS = {
    "Generator": "from collections.abc import Generator",
    "Generic": "from typing import Generic",
    "Out_co": "from runnerq.activities.handles import Out_co",
}


def stub(classes=CLASSES, handle=SyncHandle):
    imports, lines = {handle.__name__: f"from {handle.__module__} import {handle.__name__}"}, []
    for heading, (leader, follower) in classes.items():
        lines.append(f"class {heading}:")
        for name, method in inspect.getmembers(leader, inspect.isfunction):
            if getattr(vars(follower).get(name), "__wrapped__", None) is method:
                owner = next(base for base in leader.__mro__ if name in vars(base))
                for declaration in declarations(owner, name, Blocking(handle)):
                    imports |= imports_for(declaration, inspect.getmodule(owner))
                    lines.append(textwrap.indent(ast.unparse(declaration), "    "))
    source = "\n".join([HEADER, "", *(imports | OWN_IMPORTS).values(), *lines])
    return ruff(ruff(source, "check", "--fix-only"), "format")


def context_stub():
    return stub(CONTEXT_CLASSES, SyncChildHandle)


def declarations(owner, name, blocking):
    """The method in its blocking form, or its overloads if it has any."""
    (definition,) = ast.parse(inspect.getsource(owner)).body
    *overloads, method = (each for each in definition.body if getattr(each, "name", "") == name)
    for each in overloads or [method]:
        yield ast.FunctionDef(
            name=name,
            args=blocking.visit(each.args),
            body=method.body[:1] if ast.get_docstring(method) else [ast.Expr(ast.Constant(...))],
            decorator_list=[ast.Name("overload")] if overloads else [],
            returns=blocking.visit(each.returns),
            lineno=0,
        )


class Blocking(ast.NodeTransformer):
    """Does to a type what a blocking call does to its value."""

    def __init__(self, handle):
        self._handle = handle.__name__

    def visit_Constant(self, node):
        if isinstance(node.value, str) and "[" in node.value:  # a quoted type
            return self.visit(ast.parse(node.value, mode="eval").body)
        return node

    def visit_Name(self, node):
        return ast.Name(self._handle) if node.id == "ActivityHandle" else node

    def visit_Subscript(self, node):
        self.generic_visit(node)
        if ast.unparse(node.value) not in ("AsyncGenerator", "AsyncIterator"):
            return node
        item = node.slice.elts[0] if isinstance(node.slice, ast.Tuple) else node.slice
        return ast.parse(f"Generator[{ast.unparse(item)}]", mode="eval").body


def imports_for(declaration, module):
    """Each name that it uses, imported as its module imports it, or else from that module."""
    known = {name: f"from {module.__name__} import {name}" for name in vars(module)}
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            origin = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                known[alias.asname or alias.name] = f"{origin}import {ast.unparse(alias)}"
    used = {node.id for node in ast.walk(declaration) if isinstance(node, ast.Name)}
    return {name: known[name] for name in sorted(used & known.keys())}


def ruff(source, *arguments):
    command = [sys.executable, "-m", "ruff", *arguments, "--quiet", "--stdin-filename", STUB]
    return subprocess.check_output(command, input=source, cwd=ROOT, text=True)


if __name__ == "__main__":
    STUB.write_text(stub(), "utf-8")
    CONTEXT_STUB.write_text(context_stub(), "utf-8")

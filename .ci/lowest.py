"""Prints pip constraints that pin each lower bound in pyproject.toml, the extras' included."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
for group, requirements in {
    "": project["dependencies"],
    **project["optional-dependencies"],
}.items():
    for requirement in requirements:
        if bound := re.match(r"([\w.-]+)[^;]*>=\s*([\w.]+)", requirement):
            sys.stdout.write(f"{bound[1]}=={bound[2]}\n")
        elif group != "dev" and not requirement.startswith("runnerq["):
            sys.exit(f"{requirement} has no lower bound to test: give it one, with >=")

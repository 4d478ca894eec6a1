"""Running today's cases on any version of the library, each in a process of its own."""

import asyncio
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import uvloop

from benchmarks import cases
from benchmarks.measures import Figures

CHECKOUT = Path(__file__).resolve().parents[1]


@contextlib.contextmanager
def extracted(commit: str) -> Iterator[Path]:
    """A commit's files, without its own benchmarks, so that both sides are measured alike."""
    command = ["git", "archive", "--end-of-options", commit, ":!benchmarks", ":!tests"]
    archive = subprocess.run(command, cwd=CHECKOUT, stdout=subprocess.PIPE, check=False)
    if archive.returncode:
        sys.exit(f"cannot take {commit!r} from this checkout's history")
    with tempfile.TemporaryDirectory(prefix="runnerq-bench-") as folder:
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)  # noqa: S607
        yield Path(folder).resolve()


async def run(source: Path, name: str, dsn: str, scale: float) -> Figures:
    """Run a case with the `runnerq` in `source`. Its workers inherit the path."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__),
        env=os.environ | {"PYTHONPATH": f"{source}{os.pathsep}{CHECKOUT}"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    printed, _ = await process.communicate(json.dumps([str(source), name, dsn, scale]).encode())
    if process.returncode:
        raise RuntimeError(f"{name!r} failed with the library in {source}")
    return json.loads(printed)


def _check_imported_from(source: str) -> None:
    """An editable install supplies whatever `source` lacks, and would do so in silence."""
    for name, module in sys.modules.items():
        if name.partition(".")[0] == "runnerq" and not Path(module.__file__).is_relative_to(source):
            sys.exit(f"{name} came from {module.__file__}, and not from {source}")


if __name__ == "__main__":
    library, *case = json.load(sys.stdin)
    figures = uvloop.run(cases.run(*case))
    _check_imported_from(library)
    print(json.dumps(figures))

"""Rounds in which cases, and the sides that run them, take turns."""

import contextlib
import statistics
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from benchmarks.cases import CLUTTER, CLUTTERED
from benchmarks.measures import Figures
from benchmarks.rig import scratch

Side = Callable[[str, str], Awaitable[Figures]]  # runs the named case on a DSN
Runs = dict[str, list[Figures]]


async def interleave(
    server: str, names: list[str], sides: dict[str, Side], rounds: int
) -> list[Runs]:
    """Each side's runs. Every run has a new database, which the side itself migrates."""
    runs: dict[str, Runs] = {label: {name: [] for name in names} for label in sides}
    async with contextlib.AsyncExitStack() as stack:
        templates = {}
        for label, side in sides.items() if CLUTTERED in names else ():
            dsn = await stack.enter_async_context(scratch(server))
            await side(CLUTTER, dsn)
            templates[label, CLUTTERED] = urlsplit(dsn).path[1:]
        order = list(sides)
        for number in range(1, rounds + 1):
            for name in names:
                for label in order:
                    async with scratch(server, templates.get((label, name), "template0")) as dsn:
                        figures = await sides[label](name, dsn)
                    runs[label][name].append(figures)
                    title = f"{name}, {label}" if label else name
                    print(f"round {number}  {title}: {shown(figures)}", flush=True)
            order.reverse()  # whoever goes second inherits the other's dirty pages
    return list(runs.values())


def medians(runs: list[Figures]) -> Figures:
    return {figure: statistics.median(run[figure] for run in runs) for figure in runs[0]}


def print_comparison(ours: Runs, theirs: Runs, commit: str) -> None:
    """Both medians and their ratio. The ranges say how much of a difference is noise."""
    print(f"\n| Case | Figure | This checkout | {commit} | Ratio |\n|---|---|---|---|---|")
    for name in ours:
        new, old = medians(ours[name]), medians(theirs[name])
        for figure in new:
            ratio = f"{new[figure] / old[figure]:.2f}" if old[figure] else ""
            cells = (_with_range([run[figure] for run in side[name]]) for side in (ours, theirs))
            print(f"| {name} | {figure} | {' | '.join(cells)} | {ratio} |")


def shown(figures: Figures) -> str:
    return ", ".join(f"{name} {_number(value)}" for name, value in figures.items())


def _with_range(values: list[float]) -> str:
    low, middle, high = map(_number, (min(values), statistics.median(values), max(values)))
    return f"{middle} ({low} to {high})"


def _number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 2}f}"

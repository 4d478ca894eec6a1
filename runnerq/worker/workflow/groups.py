"""`ctx.gather` and `ctx.race`. They own their tasks, so none outlives the call or goes unseen."""

import asyncio
import inspect
import json
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from runnerq.data.failures import Failure
from runnerq.data.records import StepKind
from runnerq.errors import WorkflowError
from runnerq.runtime.tasks import settle
from runnerq.storage.messages import Step
from runnerq.worker.workflow import waits
from runnerq.worker.workflow.journal import Journal
from runnerq.worker.workflow.strands import Strand, current_strand


class _Group:
    """Some awaitables, each in a task of its own. `ended` has their positions as they end."""

    def __init__(
        self, journal: Journal, path: str, awaitables: dict[int, Awaitable[Any]], racing: bool
    ) -> None:
        self.strands: dict[int, Strand] = {}
        self.ended: list[int] = []
        self.values: dict[int, Any] = {}
        self.errors: dict[int, BaseException] = {}
        self._journal = journal
        self._tasks: dict[asyncio.Task[None], Awaitable[Any]] = {}
        self._changed: asyncio.Future[None] | None = None
        loop, parent = asyncio.get_running_loop(), journal.strand
        users: dict[str, Strand] = {}
        for index, awaitable in awaitables.items():
            strand = Strand(journal.run, parent, f"{path}/{index}", users, self if racing else None)
            # Not through the loop's task factory: an eager one would run the branch in here.
            task = strand.task = asyncio.Task(self._follow(index, awaitable), loop=loop)
            self.strands[index] = strand
            self._tasks[task] = awaitable
            journal.gate.own(task)
            task.add_done_callback(self._task_ended)

    async def until(self, decided: Callable[[], object]) -> None:
        while self._tasks and not decided():
            self._changed = asyncio.get_running_loop().create_future()
            with self._journal.gate.joining(self._tasks):
                await self._changed

    async def close(self) -> None:
        """Cancel the branches that are left, and wait for them to unwind."""
        for strand in self.strands.values():
            strand.cancel()
        await self.until(lambda: False)

    async def _follow(self, index: int, awaitable: Awaitable[Any]) -> None:
        strand = self.strands[index]
        current_strand.set(strand)
        try:
            self.values[index] = await awaitable
        except BaseException as error:
            self.errors[index] = error
        self.ended.append(index)
        if strand.race:  # at once, or a rival could begin a step in this very pass
            for rival in self.strands.values():
                rival.stopped = True

    def _task_ended(self, task: asyncio.Task[None]) -> None:
        discard([self._tasks.pop(task)])  # it may have been cancelled before it began
        if self._changed and not self._changed.done():
            self._changed.set_result(None)


async def gather(journal: Journal, awaitables: Sequence[Awaitable[Any]]) -> list[Any]:
    try:
        _check("gather", awaitables)
        name = journal.next_name("gather")
        earlier = await journal.replayed(name, "gather")
    except BaseException:
        discard(awaitables)
        raise
    group = _Group(journal, name, dict(enumerate(awaitables)), racing=False)
    try:
        culprit = await _until_one_fails(group, earlier and json.loads(earlier.result or "0"))
        if culprit is not None:
            for strand in group.strands.values():
                strand.stopped = True
            await settle()  # in which the others replay all that they had done
            for strand in group.strands.values():
                strand.cancel_between_steps()
            await group.until(lambda: False)
    finally:
        await group.close()
    if culprit is None:
        return [group.values[index] for index in group.strands]
    raise _failure(journal, name, "gather", culprit, group.errors[culprit])


async def _until_one_fails(group: _Group, earlier: int | None) -> int | None:
    """A branch that failed in an earlier run goes first, or the others would go further now."""
    leader = None if earlier is None else group.strands.get(earlier)
    if leader:
        leader.leads = caught_up = asyncio.Event()
        for strand in group.strands.values():
            strand.follows = None if strand is leader else caught_up
        await group.until(lambda: earlier in group.ended or (caught_up.is_set() and group.errors))
        if earlier in group.errors:
            return earlier
        caught_up.set()
    await group.until(lambda: group.errors)
    return next(iter(group.errors), None)


async def race(
    journal: Journal, name: str, awaitables: Sequence[Awaitable[Any]]
) -> tuple[int, Any]:
    """`name` has been checked by the caller."""
    try:
        _check("race", awaitables)
        if not awaitables:
            raise WorkflowError(f"race {name!r} needs a branch, or it would wait for ever")
        step = await journal.replayed(name, "race")
        runners = dict(enumerate(awaitables))
        if step:
            runners = _only_the_winner(journal, step, runners)
    except BaseException:
        discard(awaitables)
        raise
    group = _Group(journal, name, runners, racing=True)
    try:
        winner = await _winner(group)
    finally:
        await group.close()
    losers = [strand for index, strand in group.strands.items() if index != winner]
    numbered: Counter[str] = sum((each.numbered for each in losers), Counter())
    verdict = {"index": winner, "numbered": numbered}
    abandoned = [wait for strand in losers for wait in strand.open_waits.values()]
    journal.free_names(wait.name for wait in abandoned if wait.kind == "signal")
    if winner in group.errors:
        raise _failure(journal, name, "race", verdict, group.errors[winner], bool(numbered))
    if step is None:
        journal.check_open()  # the winner may have swallowed a park
        await journal.begin_new_work()
        await journal.record(Step(name, "race", json.dumps(verdict)), None)
        await waits.withdraw(journal, abandoned)
    return winner, group.values[winner]


async def _winner(group: _Group) -> int:
    """In a close finish, a branch that has taken a message wins, since it cannot put that back."""
    await group.until(lambda: group.ended)
    for strand in group.strands.values():
        if strand.taking:
            await strand.taking.wait()
    receivers = (
        index
        for index in group.ended
        if group.strands[index].received
        and not isinstance(group.errors.get(index), asyncio.CancelledError)
    )
    return next(receivers, group.ended[0])


def _only_the_winner(
    journal: Journal, step: Step, runners: dict[int, Awaitable[Any]]
) -> dict[int, Awaitable[Any]]:
    verdict = json.loads(step.result or "{}")
    if verdict["index"] not in runners:
        raise WorkflowError(
            f"race {step.name!r} was won by branch {verdict['index']}, and now has only "
            f"{len(runners)}: put the branch back, or give the changed race a new name"
        )
    winner = {verdict["index"]: runners.pop(verdict["index"])}
    discard(runners.values())
    for key, count in verdict["numbered"].items():
        journal.number(key, count)
    return winner


def _failure(
    journal: Journal,
    name: str,
    kind: StepKind,
    verdict: object,
    error: BaseException,
    for_good: bool = False,
) -> BaseException:
    """If the handler catches it and goes on, a replay must fail here in the same way.

    An operator's retry forgets that, unless it is `for_good`: later calls were numbered after it.
    """
    if journal.leaving:
        journal.check_open()
    if isinstance(error, Exception) and name not in journal.history.steps:
        failure = None if for_good else Failure.from_exception(error)
        journal.record_before_new_work(Step(name, kind, json.dumps(verdict), failure))
    return error


def _check(call: str, awaitables: Sequence[object]) -> None:
    for each in awaitables:
        if not inspect.isawaitable(each):
            raise WorkflowError(
                f"ctx.{call} takes awaitables, such as ctx.run(...) or handle.result(), not a "
                f"{type(each).__name__}: do not await them first, and unpack a list with *"
            )


def discard(awaitables: Iterable[object]) -> None:
    """Drop branches that will never run, and those nested in them, with no warning from Python."""
    for each in awaitables:
        if isinstance(each, list | tuple):
            discard(each)
        elif asyncio.isfuture(each):
            each.cancel()
        elif inspect.iscoroutine(each) and inspect.getcoroutinestate(each) == inspect.CORO_CREATED:
            for argument in inspect.getcoroutinelocals(each).values():
                discard(
                    filter(inspect.iscoroutine, argument if type(argument) is tuple else [argument])
                )
            each.close()

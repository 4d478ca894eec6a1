"""`ctx.gather` and `ctx.race`. They own their tasks, so none outlives the call or goes unseen."""

import asyncio
import contextvars
import functools
import inspect
import json
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from runnerq.data.failures import Failure
from runnerq.errors import WorkflowError
from runnerq.runtime.tasks import settle
from runnerq.storage.messages import Step
from runnerq.worker.workflow import verdicts
from runnerq.worker.workflow.journal import Journal
from runnerq.worker.workflow.strands import Strand, current_strand
from runnerq.worker.workflow.verdicts import Verdict

logger = logging.getLogger("runnerq")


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
        self._place = path, journal.strand, self if racing else None
        self._context = contextvars.copy_context()
        self._users: dict[str, Strand] = {}
        self.start(awaitables)

    def start(self, awaitables: dict[int, Awaitable[Any]]) -> None:
        loop, journal = asyncio.get_running_loop(), self._journal
        path, parent, race = self._place
        for index, awaitable in awaitables.items():
            strand = Strand(journal.run, parent, f"{path}/{index}", self._users, race)
            # Not through the loop's task factory: an eager one would run the branch in here.
            task = strand.task = asyncio.Task(
                self._follow(index, awaitable), loop=loop, context=self._context.copy()
            )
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
            if not strand.ended:
                strand.cancel()
        await self.until(lambda: False)

    async def _follow(self, index: int, awaitable: Awaitable[Any]) -> None:
        strand = self.strands[index]
        current_strand.set(strand)
        try:
            self.values[index] = await awaitable
        except BaseException as error:
            self.errors[index] = error
            if strand.cancelled and isinstance(error, Exception):
                run = self._journal.run
                logger.warning(
                    "%r %s: a cancelled branch raised %s as it cleaned up",
                    run.claim.started.activity_type,
                    run.id,
                    type(error).__name__,
                )
        strand.ended = True
        self.ended.append(index)
        if strand.race and len(self.ended) == 1:  # at once, or a rival could begin a step
            for rival in self.strands.values():
                rival.stopped |= rival is not strand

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
    error = group.errors[culprit]
    if journal.leaving:
        journal.check_open()
    if isinstance(error, Exception) and earlier is None:
        # If the handler catches it and goes on, a replay must fail here in the same way.
        step = Step(name, "gather", json.dumps(culprit), Failure.from_exception(error))
        journal.record_before_new_work(step)
    raise error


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
        if any(map(asyncio.isfuture, awaitables)):
            raise WorkflowError(
                f"race {name!r} takes the call itself, not a task or a future, whose waits it "
                "could not put in order: leave out create_task, and use ctx.gather for asyncio's"
            )
        step = await journal.replayed(name, "race")
        earlier = Verdict.of(step) if step else None
        runners = dict(enumerate(awaitables))
        benched = _bench_the_losers(journal, name, earlier, runners) if earlier else {}
    except BaseException:
        discard(awaitables)
        raise
    group = _Group(journal, name, runners, racing=True)
    if earlier and earlier.raised:
        # If its error has passed, the race is open again.
        group.strands[earlier.winner].on_headway = functools.partial(group.start, benched)
    try:
        winner = await _winner(group)
        if journal.is_replay and len(group.strands) > 1:
            await settle()  # in which the losers come to the waits that earlier runs opened
    finally:
        for strand in group.strands.values():
            strand.on_headway = None
        discard(each for index, each in benched.items() if index not in group.strands)
        await group.close()
    group.strands[winner].stopped = False
    await _conclude(journal, name, group, winner, earlier)
    if winner in group.errors:
        raise group.errors[winner]
    return winner, group.values[winner]


async def _conclude(
    journal: Journal, name: str, group: _Group, winner: int, earlier: Verdict | None
) -> None:
    losers = [strand for index, strand in group.strands.items() if index != winner]
    journal.free_names(signal for strand in losers for signal in strand.signals)
    numbered = Counter(earlier.numbered if earlier else ())
    for strand in losers:
        numbered.update(strand.numbered)
    error = group.errors.get(winner)
    verdict = Verdict(winner, numbered, error is not None)
    lost = [wait for strand in losers for wait in strand.open_waits.values()]
    if journal.leaving:  # the winner may have swallowed a park
        journal.check_open()
    if earlier and not losers and (verdict == earlier or not earlier.raised):
        return
    if error is None:
        journal.check_open()
        await journal.begin_new_work()
        await verdicts.record(journal, name, verdict, lost, None)
    elif isinstance(error, Exception):
        # If the handler catches it and goes on, a replay must fail here in the same way.
        journal.record_before_new_work(
            functools.partial(verdicts.record, journal, name, verdict, lost, error)
        )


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


def _bench_the_losers(
    journal: Journal, name: str, verdict: Verdict, runners: dict[int, Awaitable[Any]]
) -> dict[int, Awaitable[Any]]:
    if verdict.winner not in runners:
        raise WorkflowError(
            f"race {name!r} was won by branch {verdict.winner}, and now has only "
            f"{len(runners)}: put the branch back, or give the changed race a new name"
        )
    for key, count in verdict.numbered.items():
        journal.number(key, count)
    return {index: runners.pop(index) for index in list(runners) if index != verdict.winner}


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
            each.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
            each.cancel()
        elif inspect.iscoroutine(each) and inspect.getcoroutinestate(each) == inspect.CORO_CREATED:
            for argument in inspect.getcoroutinelocals(each).values():
                discard(
                    filter(inspect.iscoroutine, argument if type(argument) is tuple else [argument])
                )
            each.close()

"""Random moves on real storage. After each, every row is the fold of its history."""

import asyncio
from dataclasses import dataclass

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from runnerq import Activity, Client, Failure, events, fold
from runnerq.storage.messages import Beat, Checkpoint, Ending, Outcome, Step, Write

Job = Activity("job")
FAILURE = Failure("ValueError", "no")
EXPIRE = "UPDATE runnerq.activities SET lease_expires_at = runnerq.now() WHERE id = $1"
picks = st.integers(0, 9)


@dataclass
class Expected:
    max_attempts: int
    status: str = "pending"
    spent: int = 0
    seq: int = 1

    def becomes(self, status):
        self.status, self.seq = status, self.seq + 1

    def spends_attempt(self, then="pending"):
        self.spent += 1
        self.becomes("dead_letter" if self.spent == self.max_attempts else then)


def failing(event, delay=None):
    return Ending(event, delay, FAILURE, "error", {})


class Queue(RuleBasedStateMachine):
    def __init__(self, run, storage, db):
        super().__init__()
        self.run, self.storage, self.db = run, storage, db
        self.model, self.live, self.stale = {}, [], []
        run(db.execute("DELETE FROM runnerq.activities"))

    def take(self, pick):
        """A live claim, which the move is about to end."""
        self.stale.append(claim := self.live.pop(pick % len(self.live)))
        return claim, self.model[claim.id]

    def settle(self, claim, ending=None, repeat=False):
        outcome = Outcome(claim.id, claim.token, 0.5, None if ending else "1", ending)
        return self.exchange([outcome], 0, repeat)

    def exchange(self, outcomes, wanted, repeat):
        """With `repeat`, it is sent again as if the first reply had been lost."""
        write = Write("worker")
        reply = self.run(self.storage.exchange(write, outcomes, ["job"], wanted, 3600))
        if repeat:
            write.repeated = True
            again = self.run(self.storage.exchange(write, outcomes, ["job"], wanted, 3600))
            assert again[:3] == reply[:3]
        return reply

    @initialize()
    def begin_busy(self):
        for budget in (1, 2, 3):
            self.submit(budget)
        self.claim(2, repeat=False)

    @rule(budget=st.integers(1, 3))
    def submit(self, budget):
        handle = self.run(Client(self.storage).submit(Job, max_attempts=budget))
        self.model[handle.id] = Expected(budget)

    @rule(wanted=st.integers(1, 3), repeat=st.booleans())
    def claim(self, wanted, repeat):
        due = {id for id, expected in self.model.items() if expected.status == "pending"}
        claims = self.exchange([], wanted, repeat).claims
        assert len(claims) == min(wanted, len(due))
        for claim in claims:
            due.remove(id := claim.started.activity_id)
            assert claim.started.attempt == self.model[id].spent + 1
            self.model[id].becomes("running")
            self.live.append(Beat(id, claim.token))

    @precondition(lambda self: self.live)
    @rule(pick=picks, repeat=st.booleans())
    def finish(self, pick, repeat):
        claim, expected = self.take(pick)
        assert not self.settle(claim, repeat=repeat).refused
        expected.becomes("completed")

    @precondition(lambda self: self.live)
    @rule(pick=picks, delay=st.sampled_from([0, 3600, None]), repeat=st.booleans())
    def fail(self, pick, delay, repeat):
        claim, expected = self.take(pick)
        expected.spends_attempt("scheduled" if delay else "pending")
        if delay is None:
            expected.status, ending = "failed", failing(events.ActivityFailed)
        elif expected.status == "dead_letter":
            ending = failing(events.ActivityDeadLetter)
        else:
            ending = failing(events.ActivityRetrying, delay)
        assert not self.settle(claim, ending, repeat).refused

    @precondition(lambda self: self.live)
    @rule(pick=picks, repeat=st.booleans())
    def release(self, pick, repeat):
        claim, expected = self.take(pick)
        assert not self.settle(claim, Ending(events.ActivityReleased, 0), repeat).refused
        expected.becomes("pending")

    @precondition(lambda self: self.live)
    @rule(pick=picks)
    def expire(self, pick):
        claim, expected = self.take(pick)
        self.run(self.db.execute(EXPIRE, claim.id))
        (event,) = self.run(self.storage.reap(Write("reaper"), 100, []))
        assert (event.activity_id, event.cause) == (claim.id, "lease_expired")
        expected.spends_attempt()

    @precondition(lambda self: self.stale)
    @rule(pick=picks, ending=st.sampled_from([None, failing(events.ActivityRetrying, 0)]))
    def write_with_a_stale_claim(self, pick, ending):
        claim = self.stale[pick % len(self.stale)]
        step = Checkpoint(claim.id, claim.token, Step("late", "run", "1"), 0.5)
        for reply in (
            self.settle(claim, ending),
            self.run(self.storage.checkpoint(Write("worker"), [step])),
            self.run(self.storage.heartbeat([claim, *self.live], 3600)),
        ):
            assert reply.refused == {0: "claim_lost"}

    @invariant()
    def rows_are_folds(self):
        self.run(self.compare())

    async def compare(self):
        rows = await self.storage.list()
        found = {
            row.id: Expected(row.max_attempts, row.status, row.attempts_spent, row.seq)
            for row in rows
        }
        assert found == self.model
        for row in rows:
            assert fold(await self.storage.events(row.id)) == row


async def test_every_row_is_the_fold_of_its_history(storage, db):
    loop = asyncio.get_running_loop()

    def run(work):
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    quick = settings(
        max_examples=15,
        stateful_step_count=25,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    await asyncio.to_thread(
        run_state_machine_as_test, lambda: Queue(run, storage, db), settings=quick
    )

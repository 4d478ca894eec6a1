"""examples/chat_agent.py without a browser, for which see tests/integration/test_chat.py."""

import contextlib

import httpx
import pytest

from runnerq import events
from tests.examples.loading import example

agent = example("chat_agent")


async def counter(lines):
    if lines[-1].text == "fail":
        raise ConnectionError
    yield f"{len(lines)} lines"


@pytest.fixture
async def say(runnerq_env):
    runnerq_env.worker(agent.chat, deps=counter)
    transport = httpx.ASGITransport(agent.create_app(runnerq_env.client))

    async def say(text, id=None, room="den"):
        reply = await web.post(f"/rooms/{room}/messages", json={"id": id or text, "text": text})
        await runnerq_env.run_until_idle()
        return reply.status_code

    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as web:
        yield say


async def heard(env, count, last_id="", room="den"):
    async with contextlib.aclosing(agent.follow(env.client, room, last_id)) as following:
        assert (await anext(following)).retry
        return [await anext(following) for _ in range(count)]


def texts(sent):
    return [event.data["text"] for event in sent]


async def test_it_remembers_across_generations(runnerq_env, say, monkeypatch):
    monkeypatch.setattr(agent, "TURNS_IN_A_GENERATION", 2)
    assert [await say(text) for text in "aabc"] == [202] * 4
    assert await say("", id="empty") == 422
    await runnerq_env.wait_for(events.ActivityContinued)
    sent = await heard(runnerq_env, 6)
    assert texts(sent) == ["a", "1 lines", "b", "3 lines", "c", "5 lines"]
    assert len({event.data["turn"] for event in sent}) == 3


async def test_a_reader_resumes_into_the_successor(runnerq_env, say):
    await say("a")
    (first,) = await heard(runnerq_env, 1)
    await runnerq_env.skip_time(agent.IDLE)
    await runnerq_env.wait_for(events.ActivityCompleted)
    await say("b")
    assert texts(await heard(runnerq_env, 3, first.id)) == ["1 lines", "b", "1 lines"]


async def test_an_id_that_is_not_the_rooms_starts_from_the_top(runnerq_env, say):
    await say("mine")
    await say("theirs", room="attic")
    (theirs,) = await heard(runnerq_env, 1, room="attic")
    (mine,) = await heard(runnerq_env, 1)
    for last_id in (theirs.id, "nonsense", f"{mine.id}x"):
        assert texts(await heard(runnerq_env, 1, last_id)) == ["mine"]


async def test_a_model_that_keeps_failing_costs_one_turn(runnerq_env, say):
    await say("fail")
    for _ in range(2):
        await runnerq_env.skip_time(60)
        await runnerq_env.run_until_idle()
    await say("b")
    sent = await heard(runnerq_env, 6)
    assert [event.data["attempt"] for event in sent[:3]] == [1, 2, 3]
    assert texts(sent[3:]) == ["That failed. Try again.", "b", "2 lines"]

"""A console of several queues and servers."""

import re

import pytest
from fastapi import FastAPI

from runnerq import Activity, Client, ConfigurationError, Status
from runnerq.dashboards.console import create_app, directory
from runnerq.postgres import PostgresStorage
from tests.support.pages import console, link, rows, visitor, words


async def submit(dsn, queue):
    async with PostgresStorage.connect(dsn, queue) as storage, Client(storage) as client:
        return str((await client.submit(Activity("job"))).id)


async def test_one_storage_shows_only_its_queue(dsn, storage):
    await submit(dsn, "private")
    async with console(storage) as http:
        assert "/queues" not in (await http.get("/")).text
        for path in ("/queues", "/queues/1/private/", "/queues/1/private/activities"):
            assert (await http.get(path)).status_code == 404


async def test_a_list_shows_the_listed_queues_and_no_others(dsn, storage):
    id, _ = await submit(dsn, "mail"), await submit(dsn, "private")
    async with PostgresStorage.connect(dsn, "mail") as mail, console([storage, mail]) as http:
        listed = await http.get(link(await http.get("/"), "default ▾"))
        assert rows(listed, "queue") == ["1-default", "2-mail"]
        page = await http.get(link(await http.get(link(listed, "mail")), "Activities"))
        assert rows(page, "activity") == [id]
        assert rows(await http.get("/activities"), "activity") == []
        for path in ("/queues/1/private/", "/queues/2/private/activities", "/queues/3/mail/"):
            assert "no such queue" in words(await http.get(path), 404)


@pytest.mark.parametrize("name", ["a/b?c#d", "..", "~41 %41", "<i>пошта</i>"])
async def test_any_queue_can_be_reached_and_acted_on_under_a_mount(dsn, storage, name):
    id, app = await submit(dsn, name), FastAPI()
    app.mount("/ops", create_app(storage, all_queues=True, allow_actions=True))
    async with visitor(app) as http:
        listed = await http.get("/ops/queues")
        assert "<i>" not in listed.text
        (home,) = re.findall(r'href="(/ops/queues/1/[^"]+)"', listed.text)
        overview = await http.get(home)
        assert name in words(overview)
        assert (await http.get(re.search(r'src="([^"]*\.js)', overview.text)[1])).is_success
        done = await http.post(f"{home}activities/{id}", data={"command": "cancel"})
        assert done.headers["location"] == f"{home}activities/{id}?done=cancel"
    async with PostgresStorage.connect(dsn, name) as other:
        assert [each.status for each in await other.list()] == [Status.CANCELLED]


async def test_many_queues_come_in_pages(dsn, storage, monkeypatch):
    monkeypatch.setattr(directory, "PAGE", 2)
    for name in "abc":
        await submit(dsn, name)
    async with console(storage, all_queues=True) as http:
        first = await http.get("/queues")
        assert rows(first, "queue") == ["1-default", "1-a", "1-b"]
        assert rows(await http.get(link(first, "More queues")), "queue") == ["1-c"]


async def test_the_token_guards_every_queue_and_leads_back_to_it(dsn, storage):
    await submit(dsn, "mail")
    async with console(storage, all_queues=True, token="secret") as http:
        for path in ("/queues", "/queues/9/none/", "/queues/1/mail/fleet"):
            assert "Sign in" in words(await http.get(path), 401)
        entered = await http.post("/sign-in", data={"token": "secret", "next": path})
        assert "mail" in words(await http.get(entered.headers["location"]))


async def test_a_server_that_is_away_hides_no_other(dsn, storage):
    away = await PostgresStorage.connect(dsn, "away")
    await away.close()
    async with console([storage, away]) as http:
        listed = await http.get("/queues")
    assert rows(listed, "queue") == ["1-default"]
    assert "closed" in words(listed)


@pytest.mark.parametrize("given", [[], ["postgresql://app:hunter2@db/shop"]])
def test_a_list_must_hold_storages(given):
    with pytest.raises(ConfigurationError, match=r"PostgresStorage\.connect") as refusal:
        create_app(given)
    assert "hunter2" not in str(refusal.value)

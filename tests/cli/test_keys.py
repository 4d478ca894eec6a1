"""Keys from the command line."""

import pytest

ESCAPE = "\x1b[2J[red]a\nb"


def lines(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


async def test_show_tells_the_key_from_the_idempotency_key(cli):
    id = await cli.submit("export", "--key", "acme", "--ordered", "--idempotency-key", "once")
    assert {"key acme", "ordered yes", "idempotency key once"} <= set(lines(await cli("show", id)))


async def test_a_debounced_submit_says_that_it_replaced_an_input(cli):
    flags = ("--key", "home", "--debounce", "5m", "--max-debounce", "1h")
    id = await cli.submit("reindex", "1", *flags)
    again = await cli("submit", "reindex", "2", *flags)
    assert again.stdout.strip() == id
    assert "its input is replaced" in again.stderr
    assert {"debounce 5 min, up to 1 h", "input 2"} <= set(lines(await cli("show", id)))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["submit", "a", "--ordered"], "--ordered needs --key"),
        (["submit", "a", "--debounce", "1"], "--debounce needs --key"),
        (["submit", "a", "--key", "k", "--max-debounce", "1"], "needs debounce"),
        (["submit", "a", "--key", "k", "--debounce", "1", "--file", "-"], "only the last line"),
        (["submit", "a", "--key", ""], "not empty"),
        (["pause", "--key", ""], "not empty"),
        (["limits", "set", "a", "--rate", "1/s", "--key", ""], "not empty"),
        (["limits", "clear", "a", "--key", "k", "--each-key"], "not both"),
        (["schedules", "set", "s", "a", "--every", "1h", "--ordered"], "--ordered needs --key"),
    ],
)
async def test_a_wrong_command_changes_nothing(cli, arguments, cause):
    assert cause in (await cli(*arguments, code=2)).stderr
    assert await cli.json("list") == await cli.json("limits", "list") == []


async def test_a_schedule_gives_its_key(cli):
    flags = ("--every", "1h", "--overlap", "skip", "--key", "acme", "--ordered")
    await cli("schedules", "set", "hourly", "export", *flags)
    shown = await cli.json("show", (await cli.json("schedules", "trigger", "hourly"))["id"])
    assert (shown["key"], shown["ordered"]) == ("acme", True)


async def test_limits_on_a_type_on_each_key_and_on_one_are_apart(cli):
    await cli("limits", "set", "export", "--max-concurrent", 9)
    await cli("limits", "set", "export", "--max-concurrent", 2, "--each-key")
    await cli("limits", "set", "export", "--rate", "5/m", "--key", "acme")
    assert lines(await cli("limits", "list"))[1:] == [
        "export active 9",
        "export active 2 (each key)",
        "export active 5 in 1 min acme",
    ]
    listed = await cli.json("limits", "list")
    assert [each.get("each_key") for each in listed] == [None, True, False]

    cleared = await cli("limits", "clear", "export")
    assert "no limits" not in cleared.stdout
    assert "still hold" in cleared.stderr
    await cli("limits", "clear", "export", "--each-key")
    assert [each["key"] for each in await cli.json("limits", "list")] == ["acme"]
    await cli("limits", "clear", "export", "--key", "acme")
    assert await cli.json("limits", "list") == []


async def test_a_paused_key_is_listed_and_noted_until_it_is_resumed(cli):
    for key in ("acme", "acme", "globex"):
        await cli.submit("export", "--key", key)
    await cli("pause", "--key", "acme")
    _, acme, globex = lines(await cli("keys"))
    assert acme.startswith("acme export 2 0")
    assert acme.endswith("its pause")
    assert globex.endswith("it waits for a worker")
    assert "key 'acme' in every type is paused" in (await cli("doctor", code=1)).stdout

    for other in ([], ["export"], ["export", "--key", "acme"]):
        assert "'acme' in every type is still paused" in (await cli("resume", *other)).stderr
    assert not (await cli("resume", "--key", "globex")).stderr
    await cli("resume", "--key", "acme")
    assert [each["held_by"] for each in await cli.json("keys", "--limit", 1)] == [None]


async def test_keys_names_the_head_of_a_line(cli):
    head = await cli.submit("apply", "--key", "a1", "--ordered", "--delay", "1h")
    await cli.submit("apply", "--key", "a1", "--ordered")
    assert f"its order, behind {head}" in (await cli("keys")).stdout


async def test_a_key_stays_text_in_a_terminal(cli):
    id = await cli.submit("export", "--key", ESCAPE)
    for command in (["pause", "--key", ESCAPE], ["keys"], ["limits", "list"], ["show", id]):
        assert r"\x1b[2J[red]a\nb" in (await cli(*command)).stdout

import json

import pytest

from tests.cli import changed_jobs

JOBS = changed_jobs.__name__


@pytest.fixture
async def ids(runnerq_env):
    runnerq_env.worker(changed_jobs.old)
    handles = await runnerq_env.client.submit_many(changed_jobs.old, range(5))
    await runnerq_env.run_until_idle()
    return [str(handle.id) for handle in handles]


@pytest.fixture
async def exported(cli, ids, tmp_path):
    await cli("export", ids[0], "--output", file := tmp_path / "signup.json")
    return file


async def test_like_findings_are_grouped(cli, ids):
    await cli.submit("unknown")
    passed = (await cli("replay-check", f"{JOBS}:old")).stdout
    assert "5 activities checked, none with findings" in passed
    assert "Left out: 1 of 'unknown'" in passed
    failed = (await cli("replay-check", f"{JOBS}:renamed", code=1)).stdout
    assert failed.count("would_run") == failed.count("Remedy") == 1
    assert "in 5 activities" in failed


async def test_json_is_all_that_is_printed_and_pytest_is_not_needed(python, ids):
    program = (
        "import os, sys; sys.modules['pytest'] = None; os.dup2(os.open(os.devnull, os.O_WRONLY), 2)"
        "\nfrom runnerq.cli import main; main()"
    )
    process = await python("-c", program, "replay-check", f"{JOBS}:renamed", "--json")
    report = json.loads((await process.communicate())[0])
    assert (process.returncode, report["checked"]) == (1, 5)
    assert {(each["id"], each["step"], each["problem"]) for each in report["findings"]} == {
        (id, f"welcome-{number}", "would_run") for number, id in enumerate(ids)
    }


async def test_a_handler_that_ends_its_process_is_one_finding(cli, ids):
    report = await cli.json("replay-check", f"{JOBS}:deadly", code=1)
    assert report["checked"] == 5
    assert [(each["id"], each["problem"]) for each in report["findings"]] == [(ids[1], "raised")]


async def test_the_applications_worker_gives_the_deps(cli, ids):
    assert (await cli.json("replay-check", f"{JOBS}:with_deps"))["checked"] == 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_an_export_is_checked_with_no_database(cli, exported, encoding):
    document = json.loads(exported.read_bytes())
    text = json.dumps(document, indent="\t", sort_keys=True, ensure_ascii=False)
    exported.write_text(text, encoding, newline="\r\n")
    await cli("replay-check", f"{JOBS}:old", exported.parent, RUNNERQ_DSN=None)
    report = await cli.json("replay-check", f"{JOBS}:renamed", exported, code=1, RUNNERQ_DSN=None)
    assert [each["step"] for each in report["findings"]] == ["welcome-0"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "not JSON"),
        (lambda text: "", "not JSON"),
        (lambda text: "[" * 100_000, "not JSON"),
        (lambda text: "[1]", "is not an export"),
        (lambda text: text.replace("export-1", "export-2"), "a release that this one cannot"),
        (lambda text: text.replace('"run"', '"walk"'), "steps.0.kind"),
        (lambda text: text.replace('"input": "0"', '"input": "{"'), "damaged (input"),
        (lambda text: text.replace("mail-0", "mail-9", 1), "both a record and a place"),
        (lambda text: text.replace('"signup"', '"other"'), "not among those given"),
    ],
)
async def test_a_bad_export_is_refused(cli, exported, damage, message):
    exported.write_text(damage(exported.read_text()))
    refusal = (await cli("replay-check", f"{JOBS}:old", "--file", exported, code=2)).stderr
    assert message in refusal
    assert exported.name in refusal


async def test_exporting_what_does_not_exist_writes_nothing(cli, tmp_path):
    unknown = "00000000-0000-0000-0000-000000000001"
    assert "no activity" in (await cli("export", unknown, "-o", tmp_path / "x", code=1)).stderr
    assert not (tmp_path / "x").exists()

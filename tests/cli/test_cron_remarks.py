import pytest


@pytest.mark.filterwarnings("error::UserWarning")
async def test_a_misleading_step_gets_a_remark(cli):
    for command in (("set", "sync", "t", "--cron", "*/120 * * * *"), ("list",)):
        result = await cli("schedules", *command)
        assert result.stderr.count("once every hour") == 1
        assert "sync" in result.stdout

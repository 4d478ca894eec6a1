from tests.examples.test_workflows import output_of


async def test_tenants_take_turns(dsn):
    assert (await output_of("tenants", dsn)).splitlines() == [
        "one notice for globex: it has asked for 3 reports",
        "globex came after acme's 60 reports, and did not wait for them",
        "initech has 1 waiting: paused",
        "done: 64 reports",
    ]

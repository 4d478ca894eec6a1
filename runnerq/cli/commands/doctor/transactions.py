"""What holds back vacuum."""

from importlib.resources import files

from runnerq.cli.base import shared
from runnerq.cli.commands.doctor.findings import PATIENCE, Finding
from runnerq.cli.terminal.text import counted, span

# Where the age in seconds is hidden or has no meaning, this many transactions count as old.
MANY_TRANSACTIONS = 100_000


async def transactions(older_than: float) -> list[Finding]:
    from runnerq.postgres.link.address import DRIVER_ERRORS, Address

    address = Address(shared().required_dsn(), pgbouncer=shared().pgbouncer)
    connection = await address.connect()
    try:
        query = (files(__package__) / "transactions.sql").read_text("utf-8")
        rows = await connection.fetch(query, timeout=PATIENCE)
    except DRIVER_ERRORS as error:
        return [Finding("transactions", "problem", str(address.explain(error)))]
    finally:
        connection.terminate()

    problems, oldest = [], ""
    for name, description, seconds, transactions, remedy in rows:
        age = counted(transactions, "transaction") if seconds is None else span(max(seconds, 0))
        oldest = oldest or f"; the oldest is {name}, at {age}"
        if transactions >= MANY_TRANSACTIONS if seconds is None else seconds >= older_than:
            detail = (
                f"{name} ({description}) has held back vacuum for {age}, which slows every claim: "
                f"let it end, or run {remedy}"
            )
            problems.append(Finding("transactions", "problem", detail))
    return problems or [
        Finding("transactions", "ok", f"none is older than {span(older_than)}{oldest}")
    ]

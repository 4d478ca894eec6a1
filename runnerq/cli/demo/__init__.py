"""`demo`: a shop's orders on two worker processes, one of which is killed."""

import click

from runnerq.cli.base import Command, shared
from runnerq.cli.terminal.values import PORT


@click.command(cls=Command)
@click.option("--serve", is_flag=True, help="Keep going until Ctrl-C, with the console.")
@click.option("--port", type=PORT, default=0, help="The console's port, with --serve (a free one).")
async def demo(serve: bool, port: int) -> None:
    """Watch orders survive retries and a killed worker.

    It starts a PostgreSQL of its own, unless --dsn names one. There it uses a new queue, and
    deletes the queue's work afterwards.
    """
    from runnerq.cli.demo.story import tell

    # A RUNNERQ_DSN in the environment may well be production's, so only the flag counts.
    await tell(shared().dsn if "dsn" in shared().typed else None, port if serve else None)

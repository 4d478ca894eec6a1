"""`manage.py runnerq`: the whole CLI, on the project's database."""

import argparse
import contextlib
import sys
from typing import Any

from django.core.management import BaseCommand, CommandError

from runnerq.django import command


class Command(BaseCommand):
    """Everything after the name is the CLI's to parse, except Django's own two options."""

    help = "Run a worker or the console, or inspect and steer the queue."
    requires_system_checks = ()

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("args", nargs=argparse.REMAINDER)

    def print_help(self, prog_name: str, subcommand: str) -> None:
        self.run_from_argv([prog_name, subcommand, "--help"])

    def run_from_argv(self, argv: list[str]) -> None:
        djangos = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        djangos.add_argument("--settings")
        djangos.add_argument("--pythonpath")
        sys.exit(command.run(djangos.parse_known_args(argv[2:])[1]))

    def handle(self, *arguments: str, **options: Any) -> None:
        """For `call_command`."""
        with contextlib.redirect_stdout(options.get("stdout") or sys.stdout):
            code = command.run(list(arguments), from_code=True)
        if code:
            raise CommandError(f"runnerq exited with {code}", returncode=code)

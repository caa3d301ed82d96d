"""The `locksight` command."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import click

from bot.errors import LocksightError
from bot.review.text.workflow_commands import inert
from rules import TooLarge

# Each command's module is loaded on use: the server's libraries alone take two seconds.
_MODULE_OF_COMMAND = {
    "review": "bot.cli.review",
    "scan": "bot.cli.scan",
    "locks": "bot.cli.locks",
    "why": "bot.cli.why",
    "diagnose": "bot.cli.diagnose",
    "action": "bot.cli.action",
    "rules": "bot.cli.explain",
    "explain": "bot.cli.explain",
    "serve": "bot.cli.serve",
    "worker": "bot.cli.serve",
    "doctor": "bot.cli.doctor",
    "audit": "bot.cli.audit",
    "demo": "bot.cli.demo",
}


class _Failure(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_OF_COMMAND)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULE_OF_COMMAND:
            return None
        command: click.Command = getattr(import_module(_MODULE_OF_COMMAND[cmd_name]), cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Click suggests only commands that are already loaded."""
        is_unknown = args[0] not in _MODULE_OF_COMMAND and not ctx.resilient_parsing
        if is_unknown and (close := get_close_matches(args[0].lower(), _MODULE_OF_COMMAND, n=1)):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {close[0]!r}?")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(2)
        except (LocksightError, OSError, TooLarge) as error:
            raise _Failure(inert(_described(error))) from error
        except KeyboardInterrupt:
            sys.exit(130)


def _described(error: Exception) -> str:
    """Python's own text for an `OSError` starts with its number."""
    if not (isinstance(error, OSError) and error.strerror):
        return str(error)
    return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="locksight", prog_name="locksight")
def locksight() -> None:
    """Review Go code for lock safety, without building or running it."""


def main() -> None:
    if sys.platform == "win32":
        # There a pipe's encoding is a code page, which lacks most of what source code may hold.
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(encoding="utf-8")
    elif isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        # A locale such as Latin-1 has no arrows, and need not have the letters of the source.
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.argv[1:2] in (["review"], ["scan"], ["locks"], ["why"], ["diagnose"], ["action"]):
        # Collecting an analysis's millions of objects, just before the exit, takes half a second.
        gc.disable()
        atexit.register(gc.freeze)
    try:
        locksight(prog_name="locksight")
    except Exception:
        # Python's own status for a crash is 1, which here means "a fault was found".
        sys.excepthook(*sys.exc_info())
        sys.exit(2)

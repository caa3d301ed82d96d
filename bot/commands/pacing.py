"""Keeps one person's repeats from flooding a pull request or the workers."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from bot.commands.parsing import Command
from bot.commands.request import Refused

ALLOWED, REFUSED = "command.allowed", "command.refused"

_WINDOW_MINUTES = 10
_MAX_REPEATS = 3
_MAX_COMMANDS = 10
_MAX_REFUSALS = 5
_RULINGS = {"ignore", "restore"}


class Pace:
    """Judges by a person's recent audit entries on one pull request."""

    def __init__(self, entries: Sequence[dict[str, Any]], actor: str) -> None:
        since = datetime.now(UTC) - timedelta(minutes=_WINDOW_MINUTES)
        self._recent = [
            entry["details"]
            for entry in entries
            if entry["actor"] == actor and datetime.fromisoformat(entry["time"]) > since
        ]

    def require_calm(self, command: Command, thread: int | None) -> None:
        done = [each for each in self._recent if "cause" not in each]
        given = [(Command(each["command"], each["argument"]), each["thread"]) for each in done]
        # One maintainer may rightly dismiss many findings, or take that back.
        others = [each for each in done if not _RULINGS & {each["command"], command.name}]
        if given.count((command, thread)) >= _MAX_REPEATS or len(others) >= _MAX_COMMANDS:
            reply = f"That is too many commands; please try again in {_WINDOW_MINUTES} minutes."
            raise Refused("rate limited", reply)

    def has_been_told(self, refusal: Refused) -> bool:
        told = {each["reason"] for each in self._recent if "cause" in each}
        return str(refusal) in told or len(told) >= _MAX_REFUSALS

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


class Pace:
    """Judges by a person's recent audit entries on one pull request."""

    def __init__(self, entries: Sequence[dict[str, Any]], actor: str) -> None:
        since = datetime.now(UTC) - timedelta(minutes=_WINDOW_MINUTES)
        self._recent = [
            entry["details"]
            for entry in entries
            if entry["actor"] == actor and datetime.fromisoformat(entry["time"]) > since
        ]

    def require_calm(self, command: Command) -> None:
        done = [each for each in self._recent if "cause" not in each]
        repeats = [each for each in done if Command(each["command"], each["argument"]) == command]
        others = [each for each in done if each["command"] != "ignore"]
        if len(repeats) >= _MAX_REPEATS or len(others) >= _MAX_COMMANDS:
            reply = f"That is too many commands; please try again in {_WINDOW_MINUTES} minutes."
            raise Refused("rate limited", reply)

    def has_been_told(self, refusal: Refused) -> bool:
        return any(each.get("cause") == refusal.cause for each in self._recent)

"""Knowledge of libraries: the data is in `library.toml`, and options extend it."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

_TRAITS = (
    "locks",
    "uncopyable",
    "never_returns",
    "makes_error",
    "formats",
    "runs_now",
    "runs_later",
    "runs_stored",
    "drained",
    "mutates",
    "mutates_argument",
)
_PATTERN_SYNTAX = {r"\*": ".*", r"\{": "(?:", r"\}": ")", ",": "|"}


@dataclass(frozen=True, slots=True)
class Entry:
    """All that is known about one function, type or variable."""

    traits: frozenset[str] = frozenset()
    wait: str | None = None
    duration: int | None = None
    backoff: int | None = None
    wraps: int | None = None
    generic: str | None = None
    result: str | None = None
    constant: float | dict[str, float] | None = None


def _compile(patterns: Iterable[str], syntax: Iterable[str] = _PATTERN_SYNTAX) -> re.Pattern[str]:
    options = []
    for pattern in patterns:
        option = re.escape(pattern)
        for token in syntax:
            option = option.replace(token, _PATTERN_SYNTAX[token])
        options.append(option)
    return re.compile("|".join(options) or "(?!)")


class Catalog:
    def __init__(self, blocking_calls: tuple[str, ...], lock_types: tuple[str, ...]) -> None:
        data = tomllib.loads(Path(__file__).with_name("library.toml").read_text(encoding="utf-8"))
        self._data = data
        self.extensions = blocking_calls, lock_types
        self._traits = [(trait, _compile(data[trait])) for trait in _TRAITS]
        self._traits.append(("locks", _compile(lock_types, [r"\*"])))
        self._waits: list[tuple[re.Pattern[str], dict[str, Any]]] = [
            (_compile(blocking_calls, [r"\*"]), {"kind": "configured"}),
            *((_compile(wait["calls"]), wait) for wait in data["waits"]),
        ]
        self._any_wait = re.compile("|".join(calls.pattern for calls, _ in self._waits))
        self._results = [(_compile([name]), result) for name, result in data["results"].items()]
        self._generics = [(kind, _compile(names)) for kind, names in data["generics"].items()]
        self._entries: dict[str, Entry] = {}

    def __getitem__(self, qualified: str) -> Entry:
        """`qualified` is spelt `import/path:Name`."""
        entry = self._entries.get(qualified)
        if entry is None:
            entry = self._entries[qualified] = self._look_up(qualified.replace(":", "."))
        return entry

    def is_lock(self, qualified: str) -> bool:
        """A quicker question than the whole entry, for the tree's own types."""
        name = qualified.replace(":", ".")
        return any(names.fullmatch(name) for trait, names in self._traits if trait == "locks")

    def wait_kind(self, qualified: str) -> str | None:
        """Likewise, for the tree's own functions."""
        name = qualified.replace(":", ".")
        return self[qualified].wait if self._any_wait.fullmatch(name) else None

    def _look_up(self, name: str) -> Entry:
        wait = next((wait for calls, wait in self._waits if calls.fullmatch(name)), {})
        result = next((result for call, result in self._results if call.fullmatch(name)), None)
        return Entry(
            traits=frozenset(trait for trait, names in self._traits if names.fullmatch(name)),
            wait=None if wait.get("kind") == "none" else wait.get("kind"),
            duration=wait.get("duration"),
            backoff=wait.get("backoff"),
            wraps=self._data["wraps"].get(name),
            generic=next((kind for kind, names in self._generics if names.fullmatch(name)), None),
            result=":".join(result.rsplit(".", 1)) if result else None,
            constant=self._data["constants"].get(name),
        )


@cache
def load_catalog(blocking_calls: tuple[str, ...] = (), lock_types: tuple[str, ...] = ()) -> Catalog:
    return Catalog(blocking_calls, lock_types)

"""The two languages for names: the catalog's own, and the simpler one of the configuration."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Generic, TypeVar

T = TypeVar("T")

_TOKEN = re.compile(r"\*\*|.")
_SYNTAX = {"**": ".*", "*": "[^:]*", ".": "[.:]", "{": "(?:", "}": ")", ",": "|"}


class Table(Generic[T]):
    """Gives the value of the first row that has a pattern for a name spelt `import/path:Name`."""

    def __init__(self, rows: Iterable[tuple[Iterable[str], T]]) -> None:
        self._rows = list(rows)
        self._known: dict[str, T | None] = {}

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        rows = ("|".join(map(_translate, patterns)) for patterns, _ in self._rows)
        # A group at the end of a row, unlike one around it, lets a mismatch fail at once.
        return re.compile("|".join(f"(?:{row})()" for row in rows))

    def get(self, name: str) -> T | None:
        if name not in self._known:
            # Colons part the names of a chain, so that `*` crosses only the import path's dots.
            package, colon, chain = name.partition(":")
            found = self._pattern.fullmatch(package + colon + chain.replace(".", ":"))
            row = found.lastindex if found else None
            self._known[name] = self._rows[row - 1][1] if row else None
        return self._known[name]


def _translate(pattern: str) -> str:
    return "".join(_SYNTAX.get(token) or re.escape(token) for token in _TOKEN.findall(pattern))


def configured(patterns: Iterable[str]) -> re.Pattern[str]:
    """Matches names spelt `import/path.Name`; `*` matches anything."""
    return re.compile("|".join(re.escape(p).replace(r"\*", ".*") for p in patterns) or "(?!)")

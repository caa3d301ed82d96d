"""A search for words: in what a page shows of an entry, and in its details."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

import sqlalchemy as sa

from bot.store.audit import audit_log
from bot.store.audit_wording import WORDINGS, wording

_MOST_TERMS = 8
_LONGEST_ROUNDED = 5
_SEARCHED = ("details", "action", "actor", "repo", "delivery")
_QUOTES = '"\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}„'
_TERM = re.compile(rf"[{_QUOTES}]([^{_QUOTES}]*)[{_QUOTES}]?|(\S+)")
_log = audit_log.c


class Words:
    def __init__(self, text: str) -> None:
        terms = (_folded(phrase or word) for phrase, word in _TERM.findall(text))
        self._terms = list(filter(None, terms))[:_MOST_TERMS]
        # `shop#1` is not a part of `shop#12`, nor `a.go:8` of `a.go:80`.
        self._patterns = [
            re.compile(re.escape(term) + (r"(?!\d)" if re.search(r"[#:]\d+$", term) else ""))
            for term in self._terms
        ]

    def are_in(self, entry: Mapping[str, Any]) -> bool:
        if not self._patterns:
            return True
        shown = _folded("\0".join(_texts(entry)))
        return all(pattern.search(shown) for pattern in self._patterns)

    def narrowing(self) -> list[sa.ColumnElement[bool]]:
        """Conditions that every match meets, by which the database drops most other entries."""
        conditions: list[sa.ColumnElement[bool]] = []
        for term in self._terms:
            runs = sorted(re.findall("[a-z0-9]{2,}", term), key=len, reverse=True)
            conditions += map(_might_hold, runs[:2])
            if number := re.search(r"#([0-9]{1,9})$", term):
                conditions.append(_might_be_numbered(int(number[1]), number[0]))
        # Details are stored in ASCII, and a letter such as ß folds to plain ones.
        is_escaped = _log.details.contains("\\u", autoescape=True)
        return [sa.and_(*conditions) | is_escaped] if conditions else []


def _might_hold(run: str) -> sa.ColumnElement[bool]:
    stored: list[sa.ColumnElement[str]] = [_log[name] for name in _SEARCHED]
    # A wording adds its own words, and may round a number.
    added = run
    if run.isdigit():
        stored += [_log.time, sa.cast(_log.id, sa.Text), sa.cast(_log.pull, sa.Text)]
        added = "f}" if len(run) <= _LONGEST_ROUNDED else run
    worded = [action for action, each in WORDINGS.items() if added in " ".join(each).lower()]
    return sa.or_(_log.action.in_(worded), *(column.icontains(run) for column in stored))


def _might_be_numbered(number: int, written: str) -> sa.ColumnElement[bool]:
    return sa.or_(_log.pull == number, _log.id == number, _log.details.contains(written))


def _texts(entry: Mapping[str, Any]) -> Iterator[str]:
    details = entry["details"]
    yield from (f"#{entry['id']}", str(entry["time"])[:19].replace("T", " "), str(entry["action"]))
    yield wording(entry["action"], details)
    if entry["actor"]:
        yield f"@{entry['actor']}"
    if entry["repo"]:
        yield f"{entry['repo']}#{entry['pull'] or ''}"
    if entry["delivery"]:
        yield str(entry["delivery"])
    if "path" in details and "line" in details:
        yield f"{details['path']}:{details['line']}"
    yield from _leaves(details)


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    else:
        yield "null" if value is None else str(value)


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())

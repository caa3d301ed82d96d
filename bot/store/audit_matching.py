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
        shown = "\n".join(map(_folded, _texts(entry)))
        return all(pattern.search(shown) for pattern in self._patterns)

    def narrowing(self) -> list[sa.ColumnElement[bool]]:
        """Conditions that every match meets, by which the database drops most other entries."""
        runs = (max(re.findall("[a-z]+", term), key=len, default="") for term in self._terms)
        return [_might_hold(run) for run in runs if len(run) > 1]


def _might_hold(letters: str) -> sa.ColumnElement[bool]:
    worded = [action for action, each in WORDINGS.items() if letters in " ".join(each).lower()]
    stored = (_log.details, _log.action, _log.actor, _log.repo, _log.delivery)
    return sa.or_(
        _log.action.in_(worded),
        *(column.icontains(letters) for column in stored),
        # Details are stored in ASCII, and a letter such as ß folds to plain ones.
        _log.details.contains("\\u", autoescape=True),
    )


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

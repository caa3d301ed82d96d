"""Which lock was meant by a name that matches none."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from enum import IntEnum, auto

from rules.checks.analysis import Analysis
from rules.checks.lock_names import LockNames
from rules.report import Unmatched

_MOST_SUGGESTIONS = 20
_ALIKE = 0.8
_SHORTEST_PART = 4
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^A-Z_]+")
_ANY_LOCK = re.compile(r"(rw)?(m|mu|mux|mtx|mut|mutex|l|lk|lck|lock|locker)|rw")
_GO_SYNTAX = re.compile(r"\.R?(Lock|Unlock)\(\)$|\[.*\]|[*&()\s]")


class _Clue(IntEnum):
    """The strongest first."""

    NAME = auto()
    TYPE = auto()
    MISSPELT_TYPE = auto()
    FIELD = auto()
    PART = auto()


def unmatched_locks(analysis: Analysis) -> Iterator[Unmatched]:
    given = dict.fromkeys(name for chain in analysis.options.lock_order for name in chain)
    if not given:
        return
    names, taken = LockNames(analysis), analysis.acquisitions.of_class
    busiest = sorted(names.spellings, key=lambda cls: -len(taken.get(cls, ())))
    known = {names.of(cls): names.spellings[cls] for cls in busiest}
    for number, name in enumerate(name for name in given if not names.meant_by(name)):
        near = near_locks(name, known) if number < _MOST_SUGGESTIONS else []
        yield Unmatched("lock_order", name, next(iter(near), None))


def near_locks(name: str, spellings: Mapping[str, Sequence[str]]) -> list[str]:
    """Those with the strongest clue, best first. A lock's first spelling has no package."""
    wanted = _GO_SYNTAX.sub("", name).lower()
    clues = {lock: clue for lock, names in spellings.items() if (clue := _clue(wanted, names[0]))}
    strongest = min(clues.values(), default=None)
    return sorted(
        (lock for lock, clue in clues.items() if clue == strongest),
        key=lambda lock: (
            -max(_likeness(wanted, each.lower()) for each in spellings[lock])
            if "." in wanted
            else 0
        ),
    )


def _clue(wanted: str, lock: str) -> _Clue | None:
    """Type and field are compared apart, since most locks end alike."""
    if f".{wanted}".endswith(f".{lock.lower()}"):
        return _Clue.NAME
    *_, owner, field = f".{lock}".split(".")
    *_, before, last = f".{wanted}".split(".")
    # The last part may be a type with its package in front, as well as a field.
    as_types = [before] if _ANY_LOCK.fullmatch(last) else [before, last]
    if owner and owner.lower() in as_types:
        return _Clue.TYPE
    if any(_is_misspelt(each, owner) for each in as_types):
        return _Clue.MISSPELT_TYPE
    is_telling = not _ANY_LOCK.fullmatch(field.lower())
    if is_telling and (last == field.lower() or _is_misspelt(last, field)):
        return _Clue.FIELD
    if last == field.lower() and before in ("", _initials(owner), owner[:1].lower()):
        return _Clue.PART
    if any(_is_part(each, owner) for each in as_types):
        return _Clue.PART
    is_in_field = not (before or _ANY_LOCK.fullmatch(last)) and _is_part(last, field)
    return _Clue.PART if is_in_field else None


def _is_misspelt(typed: str, name: str) -> bool:
    """By the words that differ, or `PodManager` would pass for `NodeManager`."""
    typed, words = typed.replace("_", ""), _words(name)
    if not (typed and words):
        return False
    while len(words) > 1 and typed.endswith(words[-1]):
        typed = typed.removesuffix(words.pop())
    while len(words) > 1 and typed.startswith(words[0]):
        typed = typed.removeprefix(words.pop(0))
    rest = "".join(words)
    return sorted(typed) == sorted(rest) or _likeness(typed, rest) >= _ALIKE


def _is_part(typed: str, name: str) -> bool:
    """Whole words of it, or a longer beginning of one."""
    words = _words(name)
    tails = ("".join(words[start:]) for start in range(len(words)))
    is_long = len(typed) >= _SHORTEST_PART
    return typed in words or (is_long and any(tail.startswith(typed) for tail in tails))


def _initials(name: str) -> str:
    """As a receiver is often named."""
    return "".join(word[0] for word in _words(name))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other).ratio()

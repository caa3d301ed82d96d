"""Ignore markers: what each one covers, and whether it is itself at fault."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from operator import attrgetter
from typing import Any

from rules import grounds
from rules.checks import CHECKS, suppression
from rules.checks.fault import Fault
from rules.report import Finding, Reason, Step, Suppression
from rules.symbols.program import Program, Source
from rules.syntax.nodes import Comment, Function

_RULE_IDS = frozenset(check.rule.id for check in CHECKS)
_OWN = re.compile(
    r"^(?:nolint\S*\s*//\s*)?locksight:ignore\b[ \t]*([a-z-]+(?:,[ \t]*[a-z-]+)*)?(.*)"
)
_NOLINT = re.compile(r"^nolint:[\w, -]*?\blocksight\b[\w,-]*(.*)")
_FOREIGN = re.compile(r"\+(checklocksignore|checklocksforce|lock\w*ignore)\b")
_FOREIGN_RULES = {
    "lockblockingignore": ("blocking-under-lock",),
    "lockorderignore": ("lock-order", "lock-contract"),
    "lockstringerignore": ("double-lock",),
    "lockgapignore": ("stale-check", "lock-removed"),
}
_CHECKLOCKS_RULES = (
    "unguarded-access",
    "write-under-read-lock",
    "guarded-escape",
    "lock-contract",
    "double-lock",
    "lock-leak",
    "bad-unlock",
)
_LIKENESSES = (("path", "function", "reason"), ("path", "function"), ("function",), ("reason",))


@dataclass(eq=False, slots=True)
class Marker:
    shown: Suppression
    covers: tuple[int, int]
    is_own: bool


class Markers:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._all = [marker for source in program.sources.values() for marker in _read(source)]
        self._in_file: dict[str, list[tuple[int, Marker]]] = {}
        for position, marker in enumerate(self._all):
            self._in_file.setdefault(marker.shown.path, []).append((position, marker))

    def __iter__(self) -> Iterator[Marker]:
        return iter(self._all)

    def mark_added(self, base: Markers) -> None:
        """A marker is the base's if it is in the same function, or gives the same reason."""
        old, new = list(base), list(self)
        for fields in _LIKENESSES:
            key = attrgetter("marker", "rules", *fields)
            twins: dict[object, list[Marker]] = {}
            for marker in old:
                twins.setdefault(key(marker.shown), []).append(marker)
            new = [m for m in new if not (found := twins.get(key(m.shown))) or not found.pop(0)]
            old = [marker for left in twins.values() for marker in left]
        for marker in new:
            marker.shown = replace(marker.shown, added=True)

    def covering(self, fault: Fault[Any]) -> tuple[int, ...]:
        """The positions of those that silence a fault."""
        places = [(body.file, line) for body, line in ((fault.body, fault.line), *fault.lines)]
        return tuple(
            position
            for path, line in (*places, *self._declaration(fault.cls))
            for position, marker in self._in_file.get(path, ())
            if marker.covers[0] <= line <= marker.covers[1]
            and (not marker.shown.rules or fault.rule.id in marker.shown.rules)
        )

    def _declaration(self, cls: str) -> Iterator[tuple[str, int]]:
        """A marker on a mutex covers everything about that lock."""
        if found := self._program.globals.get(cls):
            yield found[1].path, found[0].line
        struct, _, name = cls.rpartition(".")
        for declaration, source in self._program.variants.get(struct, ()):
            yield from (
                (source.path, field.line) for field in declaration.fields if field.name == name
            )

    def oldest(self, positions: tuple[int, ...]) -> Marker:
        """A new marker takes no credit from one that was there before."""
        return min((self._all[n] for n in positions), key=lambda marker: marker.shown.added)

    def findings(
        self, used: Mapping[int, bool], disabled: frozenset[str], *, in_review: bool
    ) -> Iterator[Finding]:
        """`used` says, of each marker that covers a fault, whether it hides a comment."""
        for position, marker in enumerate(self._all):
            shown = marker.shown
            if in_review and not shown.added:
                continue
            if shown.marker.startswith("+") and not used.get(position):
                continue  # It is there for another tool's sake.
            # `lock-removed` needs a change to compare, so its marker may well be idle later.
            can_tell = shown.rules and disabled.union(["lock-removed"]).isdisjoint(shown.rules)
            if unknown := sorted(set(shown.rules) - _RULE_IDS):
                yield _finding(
                    shown,
                    f"`{unknown[0]}` is not a rule, so this ignore silences nothing.",
                    "Correct the rule's name.",
                )
            elif marker.is_own and can_tell and position not in used:
                yield _finding(shown, "This ignore silences nothing.", "Remove it.")
            elif shown.added and not re.search(r"\w\w", shown.reason):
                advice = "Say why the code is safe, or name the ticket that will mend it."
                yield _finding(shown, "This ignore gives neither a reason nor a ticket.", advice)


def _finding(marker: Suppression, message: str, advice: str) -> Finding:
    rule, trace = suppression.RULE, (Step(marker.path, marker.line, "the marker is here"),)
    place = marker.path, marker.line, marker.function
    reasons = (Reason("marker", "convention", grounds.MARKER.text, marker.path, marker.line),)
    return Finding(
        rule.id, rule.severity, *place, "", message, "", advice=advice, trace=trace, reasons=reasons
    )


def _read(source: Source) -> Iterator[Marker]:
    for position, comment in enumerate(source.file.comments):
        for offset, row in enumerate(comment.lines):
            for name, rules, reason in _parse(row):
                function = _function_at(source, comment.covers[0])
                context = _context(source.file.comments, position, function)
                reason = " ".join(filter(None, (reason.strip(" \t:/-"), *context)))
                owner = (
                    ".".join(filter(None, (function.receiver, function.name))) if function else ""
                )
                shown = Suppression(source.path, comment.line + offset, owner, name, rules, reason)
                yield Marker(shown, comment.covers, is_own=name == "locksight:ignore")


def _parse(row: str) -> Iterator[tuple[str, tuple[str, ...], str]]:
    if own := _OWN.search(row):
        named = tuple(re.split(r",\s*", own[1] or ""))
        if get_close_matches(named[0], _RULE_IDS, cutoff=0.7):
            yield "locksight:ignore", named, own[2]
        else:
            yield "locksight:ignore", (), own[2] if own[1] == "all" else f"{own[1] or ''}{own[2]}"
    elif nolint := _NOLINT.search(row):
        yield "nolint:locksight", (), nolint[1]
    elif row.startswith("+"):
        for name in _FOREIGN.findall(row):
            reason = re.sub(r"\+\w+(?::\S+)?", "", row)
            yield f"+{name}", _FOREIGN_RULES.get(name, _CHECKLOCKS_RULES), reason


def _context(comments: list[Comment], position: int, function: Function | None) -> Iterator[str]:
    """The prose around a marker, and in a comment above the statements that enclose it."""
    marker = comments[position]
    first, last = marker.covers
    start = function.line if function else first - 1
    earliest = bisect_left(comments, start, hi=position, key=lambda comment: comment.covers[0])
    for comment in comments[earliest : position + 2]:
        if comment is marker or (start < comment.covers[0] <= first and last <= comment.covers[1]):
            yield from (row for row in comment.lines if not any(_parse(row)) and row[:1] != "+")


def _function_at(source: Source, line: int) -> Function | None:
    functions = source.file.functions
    position = bisect_left(functions, line, key=attrgetter("end"))
    found = functions[position] if position < len(functions) else None
    return found if found and found.line <= line else None

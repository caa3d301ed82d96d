"""Findings that a project has accepted for now, so that a scan fails only on new ones."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from operator import attrgetter
from typing import Literal

import msgspec

from bot.errors import LocksightError
from bot.typed_text import decode
from rules import Finding, Severity


@dataclass(frozen=True, order=True)
class Entry:
    """It has no line number, which any edit above it would change."""

    path: str
    function: str
    rule: str
    lock: str
    severity: Severity
    message: str
    fingerprint: str

    @classmethod
    def of(cls, finding: Finding) -> Entry:
        return cls(**{name: getattr(finding, name) for name in cls.__dataclass_fields__})


@dataclass(frozen=True)
class Comparison:
    known: int
    stale: tuple[Entry, ...]


@dataclass(frozen=True)
class _Document:
    schema: Literal[1]
    baseline: list[Entry]


# From the surest to the loosest: unchanged, reworded, and moved to another file.
_IDENTITIES: tuple[Callable[[Entry | Finding], object], ...] = (
    attrgetter("rule", "path", "function", "lock", "message"),
    attrgetter("rule", "path", "function", "lock"),
    attrgetter("rule", "fingerprint"),
)


def write_baseline(entries: Iterable[Entry]) -> bytes:
    return f"{json.dumps(asdict(_Document(1, sorted(entries))), indent=2)}\n".encode()


def read_baseline(content: bytes, source: str) -> list[Entry]:
    text = decode(content)
    try:
        return msgspec.convert(json.loads(text), _Document).baseline
    except json.JSONDecodeError as error:
        is_conflict = text.startswith("<<<<<<<", error.pos)
        cause = "it has an unresolved merge conflict" if is_conflict else error.msg
        problem = f"{source}:{error.lineno}: This is not a baseline: {cause}."
    except (msgspec.ValidationError, RecursionError) as error:
        problem = f"{source} is not a baseline: {error}."
    raise LocksightError(f"{problem} `scan --write-baseline` makes one.")


def subtract(
    findings: Sequence[Finding], entries: Sequence[Entry]
) -> tuple[tuple[Finding, ...], list[Entry]]:
    """The findings and the entries that are left once they are paired one to one."""
    new, unused = list(findings), list(entries)
    for identity in _IDENTITIES:
        free: dict[object, list[Entry]] = defaultdict(list)
        for entry in unused:
            free[identity(entry)].append(entry)
        new = [finding for finding in new if not _take(free[identity(finding)], finding)]
        unused = [entry for group in free.values() for entry in group]
    return tuple(new), sorted(unused)


def _take(candidates: list[Entry], finding: Finding) -> bool:
    """An accepted note does not excuse the fault that it may grow into."""
    for entry in sorted(candidates, key=lambda entry: entry.severity != finding.severity):
        if entry.severity != "note" or finding.severity == "note":
            candidates.remove(entry)
            return True
    return False

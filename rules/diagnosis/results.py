"""What a diagnosis returns. Its prose is as in `rules.report`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from rules.report import Finding, Step

ProblemKind = Literal["deadlock", "lock-order", "holder", "no-holder", "race"]


@dataclass(frozen=True, slots=True)
class Stop:
    """A line that a goroutine has passed, or is at."""

    function: str
    path: str
    line: int
    note: str = ""


@dataclass(frozen=True, slots=True)
class Party:
    """A goroutine, and those that are like it. Its place is the innermost frame in the tree."""

    goroutine: int
    function: str
    path: str
    line: int
    wants: str | None
    holds: tuple[str, ...]
    text: str
    state: str = ""
    """As the dump has it. In a race: `read` or `write`."""
    alike: tuple[int, ...] = ()
    may_hold: tuple[str, ...] = ()
    """Locks that only some paths to its line hold."""
    held_by: tuple[int, ...] = ()
    """Who holds the lock that it wants: one, several readers, or all of whom one does."""
    behind: int | None = None
    """The writer that waits ahead of it."""
    left_locked: tuple[Step, ...] = ()
    """If nobody holds the lock: where it is taken by code that can fail to release it."""
    trace: tuple[Stop, ...] = ()
    """From where it took its locks to where it is."""


@dataclass(frozen=True, slots=True)
class Problem:
    kind: ProblemKind
    message: str
    parties: tuple[Party, ...]
    """A cycle in its order, the holders, or the two sides of a race."""
    locks: tuple[str, ...]
    detail: str = ""
    waiters: tuple[Party, ...] = ()
    """The others that are stuck because of it."""
    cycle: tuple[int, ...] = ()
    is_certain: bool = True
    """False if the dump and the source leave open who holds a lock."""
    field: str | None = None
    guard: str | None = None
    lacking: tuple[int, ...] = ()
    """The goroutines of a race that do not hold the guard as they must."""
    left_locked: tuple[Stop, ...] = ()
    findings: tuple[Finding, ...] = ()
    reports: tuple[int, ...] = ()
    """The lines of the text at which the dumps or reports that show it start."""
    times: int = 1


@dataclass(frozen=True, slots=True)
class Diagnosis:
    problems: tuple[Problem, ...]
    blocked: tuple[tuple[int, Party], ...]
    """Each goroutine that wants a lock, or holds one and waits, after its dump's first line."""
    reports: int
    goroutines: int
    notes: tuple[str, ...] = ()
    mismatches: tuple[str, ...] = ()
    """Where the source is not what the dump was made from. Such stacks are left out."""

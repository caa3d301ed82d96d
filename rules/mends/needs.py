"""What a finding needs done, as plain data: the analysis's part in a mend."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Unlock:
    """The lock that is taken on `line` must be released at each of these ways out."""

    line: int
    read: bool
    exits: tuple[tuple[str, int], ...]
    """The kind of leak, as `lock-leak` names it, and its line."""


@dataclass(frozen=True)
class OtherMethod:
    """The call of `old` on each of these lines must be one of `new`."""

    lines: tuple[int, ...]
    old: str
    new: str


@dataclass(frozen=True)
class WriteLock:
    """These read-locked regions must be write-locked."""

    taken: tuple[int, ...]
    released: tuple[int, ...]


@dataclass(frozen=True)
class Unguarded:
    """One function's lack of one lock. The sets are of lines."""

    lines: tuple[int, int]
    """The function's first and last."""
    lock: str
    """As the function can spell it."""
    is_at_hand: bool
    """It is the receiver's or the package's own, so naming it early is as safe as late."""
    read: bool
    needed: frozenset[int]
    related: frozenset[int]
    """They use the same object, and are best held in the same region."""
    barred: frozenset[int]
    """They run a callback, take or hold this lock, or are slow and have never run under it."""
    waits: frozenset[int]
    """They wait for another goroutine."""
    slow: frozenset[int]
    """They lead to some other wait, or call out to code that may wait."""


@dataclass(frozen=True)
class Guard:
    functions: tuple[Unguarded, ...]


@dataclass(frozen=True)
class Escaping:
    line: int
    text: str
    is_map: bool
    results: tuple[int, ...]
    """The positions of the function's results that have its very type."""


@dataclass(frozen=True)
class Clone:
    values: tuple[Escaping, ...]
    taken_names: frozenset[str]
    """Which of `maps` and `slices` the package declares itself."""


@dataclass(frozen=True)
class PointerReceiver:
    line: int
    type_name: str


Need = Unlock | OtherMethod | WriteLock | Guard | Clone | PointerReceiver

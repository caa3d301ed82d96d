"""What the rules ask about the tree before a change. It is plain data, from another process."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from rules.ir.ops import Body
from rules.races.accesses import Location

UNLOCKED = 0
"""The least cover. A read lock gives 1, and a write lock 2."""
Work = tuple[str, str]
"""A read, write or call, and of what."""


class Holding(NamedTuple):
    """How one function uses one lock."""

    text: str
    regions: int
    write_regions: int
    work: list[tuple[Work, int]]
    """Each piece, with how well it is covered."""
    written: set[str]
    holds_back_goroutine: bool
    never_released: int
    never_taken: int

    def levels(self) -> dict[Work | None, int]:
        """For each piece of work, the weakest cover that it ever runs under."""
        return dict(sorted(self.work, key=lambda piece: -piece[1]))

    def freed_from(self, old: Holding) -> set[tuple[Work, int]]:
        """Work that has lost cover. One more use, beside those that kept theirs, is new code."""
        before, lost = old.levels(), old._total_cover() - self._total_cover()
        return {
            (work, level)
            for work, level in self.work
            if work in lost and level < before[work] and (level == UNLOCKED or work[0] != "read")
        }

    def _total_cover(self) -> Counter[Work]:
        return Counter(work for work, level in self.work for _ in range(level))


class EarlierGuard(NamedTuple):
    classes: tuple[str, ...]
    was_kept: bool
    """Nearly every use held it."""
    keepers: frozenset[str]
    """The functions that held it for every use that they made or led to."""
    strays: frozenset[str]
    """Those that made or led to a use without it."""
    stray_writers: frozenset[str]
    stray_users: frozenset[str]
    """Those of the strays that made such a use themselves, and not just to take a size."""


class Guarding(NamedTuple):
    guards: list[tuple[Location, EarlierGuard]]
    unguarded: list[Location]
    """The state that has a lock beside it, and is changed without."""


class Precedent(NamedTuple):
    holdings: dict[str, dict[str, Holding]]
    """For each function whose text the change alters, by lock class."""
    altered: set[str]
    """The functions that the change alters or adds."""
    guards: dict[Location, EarlierGuard]
    unguarded: set[Location]
    wakers: dict[str, list[str]]
    """For each Cond's field, the altered functions that woke it."""

    def changes(self, body: Body) -> bool:
        return body.unit.key in self.altered

    def adds(self, function: str) -> bool:
        return function in self.altered and function not in self.holdings

    def holding(self, body: Body, cls: str) -> Holding | None:
        """How an altered function used a lock that it took."""
        return self.holdings.get(body.unit.key, {}).get(cls)

    def knows(self, location: Location) -> bool:
        return location in self.guards

"""What `map_locks` returns. As in a finding, names in prose stand in `backticks`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from rules.changes.near_locks import near_locks
from rules.checks.lock_names import locks_named
from rules.report import Reason, Skipped, Step, Unmatched


@dataclass(frozen=True, slots=True)
class Use:
    function: str
    path: str
    line: int


@dataclass(frozen=True, slots=True)
class Guarded:
    field: str
    locked: int
    uses: int
    """The lines that use it once its object is shared, where the locks that are held are known."""
    annotated: bool
    without: tuple[Use, ...]
    """The uses that can run without the lock. Something else may keep them safe."""
    other_locks: tuple[str, ...]
    """Those that its writers hold as well, so that any one of them counts for a use."""


@dataclass(frozen=True, slots=True)
class Taker:
    function: str
    path: str
    line: int
    mode: Literal["write", "read"]
    through: str | None = None
    """The callee that returns with the lock held."""


@dataclass(frozen=True, slots=True)
class HeldWait:
    """One place that waits, with the functions that hold the lock on the way to it."""

    what: str
    call: str
    path: str
    line: int
    seconds: float | None
    holders: tuple[str, ...]
    indirect: bool
    """Every way to it has a call with several possible targets."""
    trace: tuple[Step, ...]


@dataclass(frozen=True, slots=True)
class Expecter:
    function: str
    path: str
    line: int
    basis: Literal["annotation", "comment", "releases", "callers"]


@dataclass(frozen=True, slots=True)
class MappedLock:
    name: str
    path: str
    line: int
    guards: tuple[Guarded, ...]
    takers: tuple[Taker, ...]
    waits: tuple[HeldWait, ...]
    expected_by: tuple[Expecter, ...]
    nested: tuple[Step, ...]
    """A way on which it is taken while that of another object of its type is held."""
    spellings: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class OrderEdge:
    held: str
    taken: str
    function: str
    """The holder in `trace`."""
    functions: int
    """How many holders were seen to take this step."""
    indirect: bool
    """Every way has a call with several possible targets."""
    trace: tuple[Step, ...]
    declared: Literal["kept", "broken"] | None = None
    in_cycle: bool = False
    backward: bool = False
    """It runs against the order of the others. Without these edges there is no cycle."""


@dataclass(frozen=True, slots=True)
class LockCycle:
    locks: tuple[str, ...]
    """Each is held while the next is taken, and the last while the first is."""
    standing: Literal["likely", "doubtful", "not judged", "ruled out"]
    reasons: tuple[Reason, ...]

    @property
    def steps(self) -> list[tuple[str, str]]:
        """The first is a backward edge."""
        return list(zip(self.locks, self.locks[1:] + self.locks[:1], strict=True))


@dataclass(frozen=True, slots=True)
class LockMap:
    locks: tuple[MappedLock, ...] = ()
    """Those with the most takers first."""
    order: tuple[OrderEdge, ...] = ()
    cycles: tuple[LockCycle, ...] = ()
    """Worst first: the shortest through each backward edge."""
    skipped: tuple[Skipped, ...] = ()
    unmatched: tuple[Unmatched, ...] = ()

    def named(self, name: str) -> list[str]:
        """The locks that a name means, as it would in `lock_order`."""
        return locks_named(name, {lock.name: lock.spellings for lock in self.locks})

    def near(self, name: str) -> list[str]:
        return near_locks(name, {lock.name: lock.spellings for lock in self.locks})

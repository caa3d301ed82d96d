"""What the flow analysis knows at a point, and what it reports about a function."""

from __future__ import annotations

from typing import Literal, NamedTuple

from msgspec import Struct

from rules.ir.ops import Block, Body, Call, Jump, LockOp, Op, Return
from rules.pointers.identity import Lock

Facts = dict[str, bool]
Conditions = tuple[tuple[str, bool], ...]


class Hold(Struct, frozen=True, cache_hash=True, gc=False):
    lock: Lock
    read: bool
    op: LockOp | Call
    """What took the lock or, for a caller's lock, what released it."""
    known_as: frozenset[str] = frozenset()
    """For a caller's lock that is released through a pointer, its other possible classes."""

    @property
    def is_of_a_once(self) -> bool:
        """It lasts while the `Once` runs its function, and can't be released."""
        return type(self.op) is LockOp and self.op.once


class State(Struct, frozen=True, cache_hash=True, gc=False):
    holds: tuple[Hold, ...] = ()
    dropped: tuple[Hold, ...] = ()
    """Locks that were held on entry and have been released."""
    deferred: tuple[Op, ...] = ()
    choices: Conditions = ()
    """Where paths are kept apart: how conditions came out that will be tested again."""


class Event(Struct, eq=False, gc=False):
    """An operation, with one set of locks under which it can run."""

    op: Op
    block: Block
    holds: tuple[Hold, ...] = ()
    dropped: tuple[Hold, ...] = ()
    conditions: Conditions = ()
    """What is then known about the flags that callers or callees care about."""

    def holding(self, cls: str) -> Hold | None:
        for hold in self.holds:
            if hold.lock.cls == cls:
                return hold
        return None

    def drops(self, cls: str) -> bool:
        return bool(self.dropped) and any(hold.lock.cls == cls for hold in self.dropped)

    def may_drop(self, cls: str) -> bool:
        """Enough to doubt a re-entry or a stall, but not to claim a race."""
        return self.drops(cls) or any(cls in hold.known_as for hold in self.dropped)


class Exit(Struct, frozen=True, gc=False):
    op: Return
    holds: tuple[Hold, ...]
    dropped: tuple[Hold, ...]
    facts: Facts
    results: tuple[bool | None, ...]


class Outcome(NamedTuple):
    """One way in which a call can leave the locks."""

    acquired: tuple[tuple[Lock, bool], ...]
    released: tuple[tuple[Lock, bool], ...]
    requires: Conditions
    results: tuple[bool | None, ...]
    sets: Conditions
    """Captured flags that a closure assigns."""
    is_exact: bool = True
    """False if the function has other exits, which a caller can't tell from this one."""


class Misstep(NamedTuple):
    """`kind` is twice or mode (a bad release), carried (into a loop's next turn) or panic."""

    kind: Literal["twice", "mode", "not held", "carried", "panic"]
    op: LockOp | Call | Jump
    hold: Hold


class Flow(Struct, eq=False, gc=False):
    body: Body
    events: list[Event] = []
    """In source order. An operation comes once for each set of locks.

    Tests, jumps and returns are sure to be among them only in a function that handles a lock.
    """
    acquires: dict[LockOp, Hold] = {}
    releases: dict[Op, list[Op]] = {}
    """For each operation that takes a lock, those that release it."""
    exits: list[Exit] = []
    missteps: dict[Misstep, None] = {}
    expects: dict[str, Hold] = {}
    """By class, the locks that it releases without having taken them."""
    outcomes: tuple[Outcome, ...] = ()
    """Empty if every call leaves the locks as they were."""
    too_complex: bool = False
    is_exact: bool = True
    """False if it only may release a lock, or has another goroutine do so."""

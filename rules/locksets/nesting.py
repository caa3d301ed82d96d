"""Finds where a lock is taken while one of the same class is held, and names both instances."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from rules.ir.ops import Call
from rules.limits import MAX_CALL_DEPTH
from rules.locksets.acquisitions import Acquisitions
from rules.locksets.call_graph import Frame
from rules.locksets.entry import EntryLocks
from rules.locksets.reach import MOST_DOUBT, Route
from rules.locksets.state import Hold
from rules.pointers.identity import UNKNOWN_ROOT, Identity, Lock, is_visible_outside

_MOST_INSTANCES = 8


class Nesting(NamedTuple):
    held: Hold
    taken: Lock
    """In the terms of the function that holds the first."""
    read: bool
    route: Route

    @property
    def is_reentry(self) -> bool:
        return self.taken.is_definite and self.taken.path == self.held.lock.path


def nestings(
    acquisitions: Acquisitions, entry: EntryLocks, identity: Identity
) -> Iterator[Nesting]:
    """Carries each acquisition up to its callers for as long as they can name the instance."""
    for cls, taken in acquisitions.of_class.items():
        bit = entry.bit(cls)
        pending = deque(
            (hold.lock, hold.read, Route((), frame, event)) for frame, event, hold in taken
        )
        seen: dict[Frame, set[tuple[Lock, bool]]] = {}
        while pending:
            lock, read, route = pending.popleft()
            frame, event = route.first
            if event.may_drop(lock.cls):
                continue
            nested = [Nesting(h, lock, read, route) for h in event.holds if h.lock.cls == lock.cls]
            # The holder's own call of `withLock` is also found, by a route into that helper.
            is_lifted = not route.edges and type(event.op) is Call
            for nesting in () if is_lifted else nested:
                yield nesting
                yield from _joined_by_caller(nesting, identity)
            # A lock that is passed in has another class in the caller.
            is_passed_in = len(lock.path) == 1 and ":" not in lock.path[0]
            may_be_held = entry.may[frame] & bit or is_passed_in
            if not may_be_held or not is_visible_outside(frame.body, lock.path):
                continue
            known = seen.setdefault(frame, set())
            if (lock, read) in known or len(known) >= _MOST_INSTANCES:
                continue
            if len(route.edges) >= MAX_CALL_DEPTH or any(n.is_reentry for n in nested):
                continue
            known.add((lock, read))
            for edge in frame.callers:
                is_relevant = entry.at(edge.event, entry.may[edge.caller]) & bit
                if (is_relevant or is_passed_in) and route.doubt + edge.doubt <= MOST_DOUBT:
                    outer = identity.lock_to_caller(lock, edge.invocation)
                    if outer.path[0] != UNKNOWN_ROOT:
                        pending.append((outer, read, replace(route, edges=(edge, *route.edges))))


def _joined_by_caller(nesting: Nesting, identity: Identity) -> Iterator[Nesting]:
    """Two arguments can be one object, as when a callback goes back to the receiver."""
    pending = [(nesting.held.lock, nesting.taken, nesting.route)]
    seen = {nesting.route.first[0]}
    for held, taken, route in pending:
        for edge in route.first[0].callers if held.path[0] != taken.path[0] else ():
            outer, inner = (identity.lock_to_caller(x, edge.invocation) for x in (held, taken))
            if not (outer.is_definite and inner.is_definite):
                continue
            longer = replace(route, edges=(edge, *route.edges))
            if outer == inner:
                hold = Hold(outer, nesting.held.read, edge.call)
                yield Nesting(hold, outer, nesting.read, longer)
            elif not edge.doubt and edge.caller not in seen and longer.is_convincing:
                seen.add(edge.caller)
                pending.append((outer, inner, longer))

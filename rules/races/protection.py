"""Finds the ways in which an access is reached, and which of them hold a given lock."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from functools import cache

from msgspec import Struct

from rules.ir.ops import Body, Call
from rules.locksets.call_graph import CallGraph, Edge, Frame
from rules.locksets.effects import Effects
from rules.locksets.entry import EntryLocks
from rules.locksets.state import Hold
from rules.pointers.identity import UNKNOWN_ROOT, is_visible_outside
from rules.races.accesses import Access
from rules.symbols.types import owner

_MOST_CALLERS_UP = 8
_MOST_FRAMES_SEEN = 120
_SETTERS = (
    "Set",
    "With",
    "Register",
    "Use",
    "Enable",
    "Disable",
    "Init",
    "Create",
    "Start",
    "Load",
)


class Chain(Struct, frozen=True, gc=False):
    """Calls that lead down to a function, outermost first."""

    edges: tuple[Edge, ...] = ()
    hold: Hold | None = None
    started: Edge | None = None
    """The `go` that the outermost function runs in."""


class Protection(Struct, eq=False, gc=False):
    """The ways in which code is reached, as to one lock. Construction is not among them."""

    locked: list[Chain] = []
    bare: list[Chain] = []
    unknown: bool = False


class Protections:
    def __init__(
        self,
        effects: Effects,
        graph: CallGraph,
        entry: EntryLocks,
        promised: Mapping[Body, Mapping[str, bool]],
    ) -> None:
        """`promised` gives the locks that a function's contract says its callers hold."""
        self._identity, self.flows = effects.identity, effects.flows
        self._graph, self._entry, self.promised = graph, entry, promised
        # Where a method only takes the lock, callers outside the tree can hold it.
        wrappers = (self.flows[body] for body in effects.unbalanced if body.is_method)
        outcomes = (outcome for flow in wrappers if not flow.releases for outcome in flow.outcomes)
        self.offered = {lock.cls for outcome in outcomes for lock, _ in outcome.acquired}
        self.of = cache(self._cover)
        self._is_unshared = cache(self._identity.is_unshared)
        self._call_holds = cache(_holds_by_call)
        self._shared_root = cache(self._root_in_caller)
        self._entering = cache(self._ways_in)
        self._made_under = cache(self._is_made_under)
        self._is_entry_point = cache(self._is_public_without_contract)

    def _may_hold(self, frame: Frame, cls: str) -> bool:
        return bool(self._entry.may[frame] & self._entry.bit(cls))

    def of_call(self, edge: Edge, root: str, cls: str) -> Protection:
        if hold := self._held_around(edge, cls):
            return Protection([Chain((), hold)])
        return self._entering(edge.caller, root, cls)

    def is_construction(self, access: Access) -> bool:
        if not access.holder:
            return _initialises_package(access.body)
        return self._is_unshared(access.body, access.holder)

    def surely_held(self, access: Access) -> int:
        """Every lock class that is held whenever this runs, beside the state or not."""
        mask = -1
        for frame in self._graph.frames_of[access.body].values():
            for event in access.events:
                mask &= self._entry.surely_held(frame, event)
        return mask

    def _cover(self, access: Access, cls: str) -> Protection:
        if self.is_construction(access):
            return Protection()
        strongest = None
        for event in access.events:
            if (hold := event.holding(cls)) and (not strongest or strongest.read > hold.read):
                strongest = hold
        if strongest:
            return Protection([Chain((), strongest)])
        if access.events[0].dropped and all(event.drops(cls) for event in access.events):
            return Protection(bare=[Chain()])
        root = access.holder[0] if access.holder else ":"
        frames = self._graph.frames_of[access.body].values()
        cover = Protection()
        for frame in frames:
            if not frame.flags or any(event in frame.events for event in access.events):
                found = self._entering(frame, root, cls)
                cover.locked += found.locked
                cover.bare += found.bare
                cover.unknown |= found.unknown
        return cover

    def _ways_in(self, start: Frame, root: str, cls: str) -> Protection:
        """Climbs through the callers until one holds the lock, or none of theirs can."""
        cover = Protection()
        pending: deque[tuple[Frame, str, tuple[Edge, ...]]] = deque([(start, root, ())])
        seen = {start}
        public: list[Chain] = []
        can_be_locked = self._may_hold(start, cls)
        while pending and (can_be_locked or not cover.bare):
            frame, root, edges = pending.popleft()
            if len(edges) > _MOST_CALLERS_UP or len(seen) > _MOST_FRAMES_SEEN:
                cover.unknown = True
                break
            if not (public or self._may_hold(frame, cls)) and self._is_entered_bare(
                frame.body, cls
            ):
                public.append(Chain(edges))
            for edge, outer in self._climb(frame, root, edges, cls, cover):
                if edge.caller not in seen:
                    seen.add(edge.caller)
                    pending.append((edge.caller, outer, (edge, *edges)))
        if cover.unknown and not cover.bare:
            cover.bare += public
        return cover

    def _climb(
        self, frame: Frame, root: str, edges: tuple[Edge, ...], cls: str, cover: Protection
    ) -> Iterator[tuple[Edge, str]]:
        body = frame.body
        may_hold = self._may_hold(frame, cls)
        if cls in frame.flow.expects:
            cover.locked.append(Chain(edges))
            return
        if cls in self.promised.get(body, ()) and not (frame.callers or frame.started_by):
            cover.locked.append(Chain(edges))
            return
        is_loose = body.parent and not (frame.started_by or may_hold or _is_called_in_place(frame))
        if is_loose and self._made_under(body, cls):
            cover.unknown = True
            return
        is_passed_in = root == ":" or is_visible_outside(body, (root,)) or root in body.params
        if not is_passed_in and not may_hold:
            cover.bare.append(Chain(edges))
            return
        if frame.started_by:
            unjoined = [go for go in frame.started_by if not _is_joined_under(go, cls)]
            cover.bare += (Chain(edges, None, go) for go in unjoined[:1])
            cover.unknown |= len(unjoined) < len(frame.started_by)
        elif not frame.callers:
            takes_it = any(hold.lock.cls == cls for hold in frame.flow.acquires.values())
            if takes_it or self._is_entered_bare(body, cls):
                cover.bare.append(Chain(edges))
            else:
                cover.unknown = True
        for edge in frame.callers:
            outer = self._shared_root(edge, root)
            if outer is None:
                continue
            if edge.call.name == "sync:Once.Do" and not edge.event.holds and cls:
                cover.unknown = True
                continue
            if hold := self._held_around(edge, cls):
                cover.locked.append(Chain((edge, *edges), hold))
            elif edge.event.drops(cls):
                cover.bare.append(Chain((edge, *edges)))
            elif edge.doubt or (outer == UNKNOWN_ROOT and may_hold and is_passed_in):
                self._guess(edge, (edge, *edges), cls, cover)
            else:
                yield edge, outer

    def _root_in_caller(self, edge: Edge, root: str) -> str | None:
        """None if the caller is still constructing the object, or the package."""
        caller = edge.caller.body
        if root == ":":
            return None if _initialises_package(caller) else root
        outer = self._identity.to_caller((root,), edge.invocation)
        if not outer or edge.invocation.target.bound:
            return UNKNOWN_ROOT
        is_new = self._identity.is_unshared(caller, outer)
        return None if is_new and _can_be_construction(edge) else outer[0]

    def _is_made_under(self, closure: Body, cls: str) -> bool:
        """A closure that is written inside a region may well be called there, unseen."""
        assert closure.parent is not None
        events = self.flows[closure.parent].events
        before = [event for event in events if event.op.line <= closure.line][-2:]
        if any(event.holding(cls) for event in before):
            return True
        return closure.parent.parent is not None and self._is_made_under(closure.parent, cls)

    def _guess(self, edge: Edge, edges: tuple[Edge, ...], cls: str, cover: Protection) -> None:
        """Past a doubtful call, a lock is still evidence but its absence is not."""
        if self._may_hold(edge.caller, cls):
            cover.locked.append(Chain(edges))
        elif not self._may_hold(edge.callee, cls) and self._is_callback(edge):
            cover.bare.append(Chain(edges[1:]))
        else:
            cover.unknown = True

    def _is_callback(self, edge: Edge) -> bool:
        """Whoever holds it may call it at any time: it is public, or kept in a field."""
        kept_in = edge.call.callee.path if edge.call.callee else ()
        is_kept = edge.callee.body.parent is not None and len(kept_in) > 1
        return is_kept or self._is_entry_point(edge.callee.body)

    def _held_around(self, edge: Edge, cls: str) -> Hold | None:
        """A call that is locked on some paths counts as locked: the others may be impossible."""
        held = self._call_holds(edge.caller).get((edge.invocation.call, cls))
        return held and (edge.event.holding(cls) or held)

    def _is_entered_bare(self, body: Body, cls: str) -> bool:
        can_be_held_outside = cls in self.offered and owner(body.key) == owner(cls)
        return self._is_entry_point(body) and not can_be_held_outside

    def _is_public_without_contract(self, body: Body) -> bool:
        name = body.name.rpartition(".")[2]
        is_public = body.parent is None and (name[:1].isupper() or name == "main")
        return is_public and not self.promised.get(body)


def _holds_by_call(frame: Frame) -> dict[tuple[Call, str], Hold]:
    return {(e.call, hold.lock.cls): hold for e in frame.calls for hold in e.event.holds}


def _is_called_in_place(closure: Frame) -> bool:
    return any(edge.call.text == "func" for edge in closure.callers)


def _can_be_construction(edge: Edge) -> bool:
    """Another package gets a finished object, which it may still configure, and else just uses."""
    callee = edge.callee.body
    is_own_package = edge.caller.body.unit.source.package == callee.unit.source.package
    return (
        is_own_package or not callee.is_method or callee.name.partition(".")[2].startswith(_SETTERS)
    )


def _initialises_package(body: Body) -> bool:
    return body.parent is None and body.name.partition(".")[0] == "init"


def _is_joined_under(go: Edge, cls: str) -> bool:
    """The starter keeps the lock until the goroutine has finished."""
    hold = go.event.holding(cls)
    later = (event for event in go.caller.events if event.op.line > go.call.line)
    return hold is not None and any(
        hold in event.holds and isinstance(event.op, Call) and event.op.name.endswith("Group.Wait")
        for event in later
    )

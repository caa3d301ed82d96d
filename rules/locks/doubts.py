"""Signs that a touch without its guard is meant, or safe for a reason that can't be proved."""

from __future__ import annotations

import re

from rules.go.builder import NO_VALUE
from rules.go.ops import Access, Body, Call, ChannelOp, Select, Test
from rules.go.types import owner
from rules.locks.cover import Chain
from rules.locks.goroutines import Goroutines
from rules.locks.guards import Guards
from rules.locks.state import Flow
from rules.locks.touches import Touch

_EXPLAINS = re.compile(
    r"(?i)(?<!not )(?<![\w-])(?<!thread )safe (?:to|as|because|since|here)\b"
    r"|(?:is|are|it's) safe\b|\bno (?:need (?:to|for) (?:\w+ ){0,2})?lock"
    r"|\b(?:without|outside) (?:\w+ ){0,3}\S*(?:lock|mutex|mu)\b"
)
_RESTRICTS = re.compile(
    r"(?i)\b(?:only|for)(?: be| used| in| on| by| for)* test(?:s|ing)\b"
    r"|\bmust (?:only )?be called (?:only )?(?:from|within)\b"
    r"|\bmust not be called (?:until|before)\b"
)
_STARTS_OR_STOPS = re.compile(r"(?:main|[Ss]tart|[Cc]leanup)$|(?:init|stop)[A-Z]")
_SETS_UP = re.compile(r"(?:init|start)[A-Z]")
_SORTING = frozenset({"Len", "Less", "Swap"})
_MOST_CALLS_BELOW_A_GUARD = 2


class Doubts:
    def __init__(self, guards: Guards, goroutines: Goroutines) -> None:
        self._guards = guards
        self._goroutines = goroutines

    def about(self, touch: Touch, cls: str, chain: Chain, blamed: tuple[Body, int]) -> bool:
        return (
            self.are_stated(touch, blamed)
            or self._may_be_held_unseen(touch, cls, chain)
            or self._serves_a_library(blamed[0])
            or self._is_weak_guard(touch, cls)
            or self._is_other_storage(touch)
            or self._is_ordered(touch, blamed[0])
            or self._is_fenced_in(touch, cls)
            or self._is_own_writing(touch)
            or _is_peek(touch, cls, self._guards.covers.flows[touch.body])
        )

    def are_stated(self, touch: Touch, blamed: tuple[Body, int]) -> bool:
        """The code's own names or comments give them."""
        return (
            touch.body.is_test_support
            or _is_explained(*blamed)
            or _has_restricted_callers(blamed[0])
        )

    def _may_be_held_unseen(self, touch: Touch, cls: str, chain: Chain) -> bool:
        covers = self._guards.covers
        is_promised = cls in covers.promised.get(touch.body, ())
        comes_from_outside = not chain.started and (not chain.edges or cls in covers.offered)
        guard = self._guards.guard(touch.location)
        is_lent = not self._guards.lent.isdisjoint(guard.classes if guard else (cls,))
        return is_lent or (is_promised and comes_from_outside)

    def _serves_a_library(self, body: Body) -> bool:
        """A sort calls it under its caller's lock, and a decoder on an object that is new."""
        name = body.name.rpartition(".")[2]
        is_sortable = _SORTING.issubset(self._guards.types.method_names(owner(body.unit.key)))
        return (name in _SORTING and is_sortable) or name.startswith("Unmarshal")

    def _is_weak_guard(self, touch: Touch, cls: str) -> bool:
        """The lock covers the writes only in another build, or by chance from far above."""
        writes = self._guards.live_writes(touch.location)
        if all(
            not w.body.unit.source.in_usual_build and w.body.file != touch.body.file for w in writes
        ):
            return True
        chains = [chain for write in writes for chain in self._guards.cover(write, cls).locked]
        return bool(chains) and all(len(c.edges) > _MOST_CALLS_BELOW_A_GUARD for c in chains)

    def _is_other_storage(self, touch: Touch) -> bool:
        """What is touched may be an old value that the writers have replaced, not changed."""
        guards, location = self._guards, touch.location
        writes = guards.live_writes(location)
        is_replaced = guards.live_writes(location._replace(elements=False))
        if touch.is_of_copy and (location.inner or is_replaced):
            return True
        if touch.is_of_copy and all(write.depth < touch.depth for write in writes):
            return True
        is_behind_pointer = guards.types.declared_type(location.anchor).kind != "named"
        writers = {write.body for write in writes}
        return bool(location.inner) and is_behind_pointer and len(writers) < 2

    def _is_own_writing(self, touch: Touch) -> bool:
        """Only this function calls the setters, so it races with nobody but itself."""
        is_lazy_start = any(test.nil_check for test in _tests_of(touch))
        if touch.write or touch.location.elements or is_lazy_start:
            return False
        return all(
            write.body is not touch.body
            and _stores_parameter(write)
            and self._goroutines.runs_only_below(write.body, touch.body)
            for write in self._guards.live_writes(touch.location)
        )

    def _is_ordered(self, touch: Touch, blamed: Body) -> bool:
        """The writes have probably ended before the touch, or start after it."""
        guards, location = self._guards, touch.location
        if self._goroutines.runs_only_at_start(blamed) or _follows_join(touch):
            return True
        if location.elements and guards.is_map(location):
            return False
        writes = guards.live_writes(location)
        own = (w.op for w in writes if w.body is touch.body and w.line < touch.line)
        is_last = touch.body.is_teardown or (blamed.is_teardown and touch.write)
        if is_last or any(isinstance(o, Access) and o.value is not NO_VALUE for o in own):
            return True
        is_at_an_end = not blamed.parent and _STARTS_OR_STOPS.match(blamed.name.rpartition(".")[2])
        if touch.write:
            return (bool(is_at_an_end) or blamed.name.endswith(".Run")) and _makes_anew(touch)
        if is_at_an_end or _follows_signal(touch):
            return True
        is_hook = guards.types.shape(guards.types.field_type(location.anchor)) == "func"
        return all(
            (is_hook and _stores_parameter(w))
            or _publishes(w)
            or _is_set_up(w)
            or (self._goroutines.is_started(touch.body) and _clears_after_handshake(w))
            or self._goroutines.starts(w.body, w.line, touch.body)
            for w in writes
        )

    def _is_fenced_in(self, touch: Touch, cls: str) -> bool:
        """A goroutine reads what is written only before its start, or after its answer."""
        bare = self._guards.cover(touch, cls).bare
        starts = {self._goroutines.start_of(chain, touch.body) for chain in bare}
        if touch.write or len(starts) != 1 or (go := starts.pop()) is None:
            return False
        return not go.event.block.loop and all(
            self._goroutines.precedes(write.body, write.line, go) or _follows_signal(write)
            for write in self._guards.live_writes(touch.location)
        )


def _tests_of(touch: Touch) -> list[Test]:
    return [op for op in touch.events[0].block.ops if type(op) is Test and touch.op in op.uses]


def _is_peek(touch: Touch, cls: str, flow: Flow) -> bool:
    """A nil check only spares the lock when there is nothing to look at under it."""
    is_set = {(test, True) for test in _tests_of(touch) if test.nil_check}
    return any(
        event.op in flow.acquires
        and flow.acquires[event.op].lock.cls == cls
        and not is_set.isdisjoint(event.block.tests[-1:])
        for event in (flow.events if is_set else ())
    )


def _makes_anew(write: Touch) -> bool:
    value = write.op.value if isinstance(write.op, Access) else None
    return value is not None and len(value.path) == 1 and value.path[0] in write.body.unit.made


def _is_set_up(write: Touch) -> bool:
    """It builds a part of the object, once, before the others run."""
    name = write.body.name.rpartition(".")[2]
    return not write.body.parent and bool(_SETS_UP.match(name))


def _follows_join(touch: Touch) -> bool:
    """The function has waited for the goroutines that do all the writing."""
    calls = touch.body.calls
    is_joined = any(call.name.endswith("Group.Wait") and call.line < touch.line for call in calls)
    return is_joined and not touch.holder and any(call.mode == "go" for call in calls)


def _follows_signal(touch: Touch) -> bool:
    """The function first waits on a channel of the same object, which publishes the state."""
    ops = (op for block in touch.body.blocks if not block.loop for op in block.ops)
    waits = (op for op in ops if op.line <= touch.line and not getattr(op, "has_default", False))
    return bool(touch.holder) and any(
        type(case) is ChannelOp
        and case.action == "receive"
        and case.channel.path[:-1] == touch.holder
        for op in waits
        for case in (op.cases if type(op) is Select else (op,))
    )


def _publishes(write: Touch) -> bool:
    """The writer goes on to close a channel of the object, to say that it is complete."""
    later = (op for block in write.body.blocks for op in block.ops if op.line > write.line)
    closed = (op.channel for op in later if type(op) is ChannelOp and op.action == "close")
    is_filling = _stores_parameter(write) and not write.body.is_teardown
    return is_filling and any(channel.path[:-1] == write.holder != () for channel in closed)


def _clears_after_handshake(write: Touch) -> bool:
    """A teardown waits for its goroutine's answer, and only then drops what that used."""
    earlier = (op for block in write.body.blocks for op in block.ops if op.line < write.line)
    return write.body.is_teardown and any(
        (type(op) is ChannelOp and op.action == "receive")
        or (type(op) is Call and op.name.endswith("Group.Wait"))
        for op in earlier
    )


def _stores_parameter(write: Touch) -> bool:
    value = write.op.value if isinstance(write.op, Access) else None
    return value is not None and value.variable in write.body.params


def _is_explained(body: Body, line: int) -> bool:
    """A comment on the statement says why it does without the lock."""
    return any(
        comment.covers[0] <= line <= comment.covers[1]
        and max(body.line, line - 3) < comment.covers[0]
        and _EXPLAINS.search(" ".join(comment.lines))
        for comment in body.unit.source.file.comments
    )


def _has_restricted_callers(body: Body) -> bool:
    """Its name or doc comment keeps it for tests, or for a time or goroutine that is safe."""
    if body.name.rpartition(".")[2].lower().startswith("unsafe"):
        return True
    comments = body.unit.source.file.comments
    return any(c.covers[0] == body.line and _RESTRICTS.search(" ".join(c.lines)) for c in comments)

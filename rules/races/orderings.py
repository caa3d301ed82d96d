"""Signs that an access and the writes take turns without the lock: by start, signal or shutdown."""

from __future__ import annotations

import re

from rules.ir.builder import NO_VALUE
from rules.ir.ops import Body, Call, ChannelOp, MemoryOp, Select
from rules.races.accesses import Access
from rules.races.goroutines import Goroutines
from rules.races.guards import Guards

_STARTS_OR_STOPS = re.compile(r"(?:main|[Ss]tart|[Cc]leanup)$|(?:init|stop)[A-Z]")
_SETS_UP = re.compile(r"(?:init|start)[A-Z]")


class Orderings:
    def __init__(self, guards: Guards, goroutines: Goroutines) -> None:
        self._guards = guards
        self._goroutines = goroutines

    def keep_apart(self, access: Access, cls: str, blamed: Body) -> bool:
        return (
            self._is_ordered(access, blamed)
            or self._is_fenced_in(access, cls)
            or self._is_own_writing(access)
        )

    def _is_ordered(self, access: Access, blamed: Body) -> bool:
        """The writes have probably ended before the access, or start after it."""
        guards, location = self._guards, access.location
        if self._goroutines.runs_only_at_start(blamed) or _follows_join(access):
            return True
        if location.elements and guards.is_map(location):
            return False
        writes = guards.live_writes(location)
        own = (w.op for w in writes if w.body is access.body and w.line < access.line)
        is_last = access.body.is_teardown or (blamed.is_teardown and access.write)
        if is_last or any(isinstance(o, MemoryOp) and o.value is not NO_VALUE for o in own):
            return True
        is_at_an_end = not blamed.parent and _STARTS_OR_STOPS.match(blamed.name.rpartition(".")[2])
        if access.write:
            return (bool(is_at_an_end) or blamed.name.endswith(".Run")) and _makes_anew(access)
        if is_at_an_end or _follows_signal(access):
            return True
        is_hook = guards.types.shape(guards.types.field_type(location.anchor)) == "func"
        return all(
            (is_hook and _stores_parameter(w))
            or _publishes(w)
            or _is_set_up(w)
            or (self._goroutines.is_started(access.body) and _clears_after_handshake(w))
            or self._goroutines.starts(w.body, w.line, access.body)
            for w in writes
        )

    def _is_fenced_in(self, access: Access, cls: str) -> bool:
        """A goroutine reads what is written only before its start, or after its answer."""
        bare = self._guards.cover(access, cls).bare
        starts = {self._goroutines.start_of(chain, access.body) for chain in bare}
        if access.write or len(starts) != 1 or (go := starts.pop()) is None:
            return False
        return not go.event.block.loop and all(
            self._goroutines.precedes(write.body, write.line, go) or _follows_signal(write)
            for write in self._guards.live_writes(access.location)
        )

    def _is_own_writing(self, access: Access) -> bool:
        """Only this function calls the setters, so it races with nobody but itself."""
        is_lazy_start = any(test.nil_check for test in access.tests)
        if access.write or access.location.elements or is_lazy_start:
            return False
        return all(
            write.body is not access.body
            and _stores_parameter(write)
            and self._goroutines.runs_only_below(write.body, access.body)
            for write in self._guards.live_writes(access.location)
        )


def _makes_anew(write: Access) -> bool:
    value = write.op.value if isinstance(write.op, MemoryOp) else None
    return value is not None and len(value.path) == 1 and value.path[0] in write.body.unit.made


def _is_set_up(write: Access) -> bool:
    """It builds a part of the object, once, before the others run."""
    name = write.body.name.rpartition(".")[2]
    return not write.body.parent and bool(_SETS_UP.match(name))


def _follows_join(access: Access) -> bool:
    """The function has waited for the goroutines that do all the writing."""
    calls = access.body.calls
    is_joined = any(call.name.endswith("Group.Wait") and call.line < access.line for call in calls)
    return is_joined and not access.holder and any(call.mode == "go" for call in calls)


def _follows_signal(access: Access) -> bool:
    """The function first waits on a channel of the same object, which publishes the state."""
    ops = (op for block in access.body.blocks if not block.loop for op in block.ops)
    waits = (op for op in ops if op.line <= access.line and not getattr(op, "has_default", False))
    return bool(access.holder) and any(
        type(case) is ChannelOp
        and case.action == "receive"
        and case.channel.path[:-1] == access.holder
        for op in waits
        for case in (op.cases if type(op) is Select else (op,))
    )


def _publishes(write: Access) -> bool:
    """The writer goes on to close a channel of the object, to say that it is complete."""
    later = (op for block in write.body.blocks for op in block.ops if op.line > write.line)
    closed = (op.channel for op in later if type(op) is ChannelOp and op.action == "close")
    is_filling = _stores_parameter(write) and not write.body.is_teardown
    return is_filling and any(channel.path[:-1] == write.holder != () for channel in closed)


def _clears_after_handshake(write: Access) -> bool:
    """A teardown waits for its goroutine's answer, and only then drops what that used."""
    earlier = (op for block in write.body.blocks for op in block.ops if op.line < write.line)
    return write.body.is_teardown and any(
        (type(op) is ChannelOp and op.action == "receive")
        or (type(op) is Call and op.name.endswith("Group.Wait"))
        for op in earlier
    )


def _stores_parameter(write: Access) -> bool:
    value = write.op.value if isinstance(write.op, MemoryOp) else None
    return value is not None and value.variable in write.body.params

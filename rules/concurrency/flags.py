"""Fields that say how far an object has come: closed, ready, or made at first use."""

from __future__ import annotations

from functools import cache, cached_property, reduce
from operator import and_
from typing import NamedTuple

from rules.ir.ops import Assign, Block, Body, Call, MemoryOp, Op, Test
from rules.locksets.call_graph import CallGraph
from rules.locksets.effects import Effects
from rules.locksets.entry import EntryLocks
from rules.locksets.state import Event


class Flag(NamedTuple):
    """A field, and one of its states: up is true, or not nil."""

    field: str
    is_up: bool

    @property
    def opposite(self) -> Flag:
        return Flag(self.field, not self.is_up)


class Flags:
    """Only what is read or written under a lock, or atomically, says anything about order."""

    def __init__(self, effects: Effects, graph: CallGraph, entry: EntryLocks) -> None:
        self._effects, self._graph, self._entry = effects, graph, entry
        self._locked = cache(self._locked_ops)
        self._copies = cache(_copied_into_variables)
        self._answer = cache(self._field_returned)

    def _locked_ops(self, body: Body) -> set[Op]:
        """By the function itself, or by all its callers, with a lock beside what it touches."""
        above = reduce(and_, (self._entry.must[f] for f in self._graph.frames_of[body].values()))
        events = self._effects.flows[body].events
        return {e.op for e in events if e.holds or (above and self._is_covered(e, above))}

    def _is_covered(self, event: Event, on_entry: int) -> bool:
        steps = event.op.path if type(event.op) is MemoryOp else ()
        guardable, held = self._effects.values.types.guardable, self._entry.at(event, on_entry)
        return any(held & self._entry.bit(cls) for s in steps for cls in guardable.get(s, ()))

    def is_locked(self, body: Body, op: Op) -> bool:
        return op in self._locked(body)

    def seen(self, body: Body, block: Block, key: str, truth: bool) -> Flag | None:
        """What leaving a block by this exit says about a field."""
        test = block.ops[-1] if key and block.ops else None
        if type(test) is not Test or key.startswith("( ") or not test.uses:
            return None
        field = self._field_of(body, test.uses[-1], 1)
        return self._if_lasting(Flag(field, truth)) if field else None

    def tested_before(self, body: Body, block: Block) -> set[str]:
        """The fields, each read under a lock, whose values decide whether the block runs."""
        uses = (use for test, _ in block.tests for use in test.uses)
        return {self._field_of(body, use, 1) for use in uses} - {""}

    def _if_lasting(self, flag: Flag) -> Flag | None:
        """A field that goes up and down again orders nothing."""
        return flag if self.is_final(flag) != self.is_final(flag.opposite) else None

    def _field_of(self, body: Body, use: str | Op, depth: int) -> str:
        if isinstance(use, str):
            copied = self._copies(body).get(use)
            return self._field_of(body, copied, depth) if copied else ""
        if type(use) is MemoryOp:
            return use.path[-1] if use in self._locked(body) and use.path[-1][0] != "[" else ""
        if type(use) is Call and use.name == "sync/atomic:Bool.Load" and use.args[0].path:
            return use.args[0].path[-1]
        callee = self._effects.values.bodies.get(use.name) if type(use) is Call and depth else None
        return self._answer(callee) if callee else ""

    def _field_returned(self, getter: Body) -> str:
        if len(getter.returns) != 1 or len(getter.returns[0].values) != 1:
            return ""
        end = getter.returns[0]
        is_whole = end.uses and (end.values[0].path or end.values[0].variable)
        return self._field_of(getter, end.uses[-1], 0) if is_whole else ""

    def set_by(self, body: Body, op: Op) -> Flag | None:
        flag = _stored(op)
        is_safe = flag and (type(op) is Call or op in self._locked(body))
        return self._if_lasting(flag) if flag and is_safe else None

    def is_final(self, flag: Flag) -> bool:
        """Once a field is in this state, nothing takes it out again."""
        return flag.opposite not in self._ever_stored

    @cached_property
    def _ever_stored(self) -> set[Flag | None]:
        found: set[Flag | None] = set()
        for body in self._effects.flows:
            for op in body.ops():
                if type(op) is MemoryOp and op.write and op.path[0] not in body.unit.made:
                    found.add(flag := _stored(op))
                    if flag is None:
                        found.update((Flag(op.path[-1], True), Flag(op.path[-1], False)))
                elif type(op) is Call and op.dispatch != "static":
                    found.add(_stored(op))
        return found


def _copied_into_variables(body: Body) -> dict[str, Op | None]:
    """The load or the call that gives each variable its only value."""
    found: dict[str, Op | None] = {}
    for op in body.ops():
        if type(op) is Assign:
            last, value = op.uses[-1] if op.uses else None, op.value
            is_whole = (type(last) is MemoryOp and last.path == value.path) or (
                type(last) is Call and last.result == value.variable
            )
            is_only = is_whole and op.variable not in found
            found[op.variable] = last if is_only and isinstance(last, Op) else None
    return found


def _stored(op: Op) -> Flag | None:
    if type(op) is Call and op.name == "sync/atomic:Bool.Store" and len(op.args) == 2:
        field, value = op.args
        return Flag(field.path[-1], value.truth) if field.path and value.truth is not None else None
    if type(op) is not MemoryOp or not op.write or op.value is None or op.path[-1][0] == "[":
        return None
    if op.value.truth is not None:
        return Flag(op.path[-1], op.value.truth)
    is_object = op.value.type.kind != "unknown" and op.value.type.name not in ("bool", "int")
    return Flag(op.path[-1], True) if is_object else None

"""Tests of one field that decide whether code runs, and what the way there has done to it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from rules.concurrency.flags import Flags, atomic_call
from rules.ir.constants import compare
from rules.ir.control_flow import is_deferred
from rules.ir.ops import Block, Body, Call, Constant, MemoryOp, Op, Path, Test, Value
from rules.locksets.effects import Effects
from rules.locksets.reach import Route
from rules.locksets.state import Event
from rules.pointers.fields import assigned_fields
from rules.pointers.identity import Invocation


class Gate(NamedTuple):
    body: Body
    test: Test
    truth: bool
    read: Op
    path: Path

    def admits(self, value: Constant) -> bool | None:
        """True stands for any value that is not nil. None: it can't be told."""
        if self.test.key not in self.body.unit.comparisons:
            return None if value is None else bool(value) == self.truth
        _, sign, constant = self.body.unit.comparisons[self.test.key]
        outcome = compare(value, sign, constant)
        return None if outcome is None else outcome == self.truth

    @property
    def value(self) -> Constant:
        """What the field is known to be, once the gate has been passed."""
        if self.test.key not in self.body.unit.comparisons:
            return self.truth
        _, sign, constant = self.body.unit.comparisons[self.test.key]
        return constant if sign == "==" and self.truth else None


class Setting(NamedTuple):
    """A store to a field, or a test that shows its value."""

    op: Op
    path: Path
    value: Constant


def gates_before(body: Body, block: Block) -> Iterator[Gate]:
    for test, truth in block.tests:
        read = test.uses[-1] if test.uses else ""
        load = atomic_call(read, "Load")
        path = load.args[0].path if load else read.path if type(read) is MemoryOp else ()
        subject, _, _ = body.unit.comparisons.get(test.key, (test.key, "", None))
        if path and subject and not subject.startswith("( ") and isinstance(read, Op):
            yield Gate(body, test, truth, read, path)


def stops_of(route: Route) -> list[tuple[Body, Event]]:
    return [*((e.caller.body, e.event) for e in route.edges), (route.frame.body, route.event)]


def constant_of(stored: Value | None) -> Constant:
    if stored is None or stored.unread:
        return None
    return stored.truth if stored.constant is None or stored.path else stored.constant


class Gates:
    """Another goroutine could open a gate again, so a shut one is no proof."""

    def __init__(self, effects: Effects, flags: Flags) -> None:
        self._effects, self._identity, self._flags = effects, effects.identity, flags
        self._stores = cache(self._stores_with_helpers)

    def shut_on(self, route: Route) -> tuple[Body, Setting] | None:
        """A caller on the route has given a field a value that a callee then turns back at."""
        stops = stops_of(route)
        for depth, (body, event) in enumerate(stops):
            for gate in gates_before(body, event.block) if depth else ():
                if found := self._shut_above(gate, route, stops[:depth]):
                    return found
        return None

    def _shut_above(
        self, gate: Gate, route: Route, above: Sequence[tuple[Body, Event]]
    ) -> tuple[Body, Setting] | None:
        path = gate.path
        if path[-1][0] == "[" or self._stores_before(gate.body, gate.read, path[-1]):
            return None
        for edge, (body, event) in reversed([*zip(route.edges, above, strict=False)]):
            if not (path := self._to_caller(path, edge.invocation)):
                return None
            stores = self._stores_before(body, event.op, path[-1])
            if any(gate.admits(store.value) is not False for store in stores[-1:]):
                return None
            control = self._effects.control(body)
            for setting in (*stores[-1:], *self._seen(body, event) * (not stores)):
                is_same = self._plain(body, setting.path) == path
                is_always = not stores or control.always_passes(setting.op, event.op)
                if is_same and is_always and gate.admits(setting.value) is False:
                    return body, setting
            if not stores and gate.admits(value := self._at_birth(body, path)) is False:
                return body, Setting(event.op, path, value)
        return None

    def _at_birth(self, body: Body, path: Path) -> Constant:
        """The flag of an object that the function makes, if nothing ever changes it."""
        unit, types = body.unit, self._identity.types
        is_new = len(path) == 2 and path[0] in unit.made
        if not is_new or types.field_type(path[1]).name != "bool" or path[1] in self._assigned:
            return None
        return unit.literals.get(path) if path[1] in unit.made[path[0]] else False

    @cached_property
    def _assigned(self) -> set[str]:
        return assigned_fields(self._effects.values)

    def _to_caller(self, path: Path, call: Invocation) -> Path:
        """The field is kept as it is, even if it only points back at its object's owner."""
        holder = self._identity.to_caller(path[:-1] or path, call)
        return holder and holder + path[1:][-1:]

    def _plain(self, body: Body, path: Path) -> Path:
        return self._identity.canonical(body.unit, path[:-1] or path) + path[1:][-1:]

    def _seen(self, body: Body, event: Event) -> list[Setting]:
        """Only what is read under the lock stays as it is."""
        gates = gates_before(body, event.block)
        steady = (gate for gate in gates if self._flags.is_locked(body, gate.read))
        return [Setting(gate.read, gate.path, gate.value) for gate in steady]

    def _stores_before(self, body: Body, op: Op, field: str) -> list[Setting]:
        """In the order of the source. One that a loop brings round again counts as unknown."""
        can_follow = self._effects.control(body).can_follow
        return [
            store._replace(value=None) if store.op.line > op.line else store
            for store in self._stores(body).get(field, ())
            if store.op is not op and can_follow(store.op, op)
        ]

    def _stores_with_helpers(self, body: Body) -> dict[str, list[Setting]]:
        found: dict[str, list[Setting]] = {}
        for op in body.ops():
            for store in (*_stored_by(op), *self._stored_by_helper(body, op)):
                found.setdefault(store.path[-1], []).append(store)
        return found

    def _stored_by_helper(self, body: Body, op: Op) -> Iterator[Setting]:
        is_plain = type(op) is Call and op.dispatch == "static" and op.mode != "go"
        for call in self._effects.invocations(body, op) if is_plain and type(op) is Call else ():
            for block in call.target.body.blocks:
                for store in (store for inner in block.ops for store in _stored_by(inner)):
                    is_sure = not (block.tests or block.loop or is_deferred(store.op))
                    path = self._to_caller(store.path, call) or store.path[-1:]
                    yield Setting(op, path, store.value if is_sure else None)


def _stored_by(op: Op) -> Iterator[Setting]:
    if type(op) is MemoryOp and op.write and not op.atomic:
        yield Setting(op, op.path, constant_of(op.value))
    elif call := atomic_call(op, ("Store", "Swap", "CompareAndSwap", "Add")):
        is_sure = atomic_call(op, ("Store", "Swap"))
        yield Setting(op, call.args[0].path, constant_of(call.args[-1]) if is_sure else None)

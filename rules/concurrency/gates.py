"""Tests of one field that decide whether code runs, and what the way there has done to it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from rules.concurrency.cancellations import watched
from rules.concurrency.flags import Flags, atomic_call
from rules.ir.constants import compare
from rules.ir.control_flow import ControlFlow, is_deferred
from rules.ir.ops import (
    Block,
    Body,
    Call,
    ChannelOp,
    Constant,
    MemoryOp,
    Op,
    Path,
    Select,
    Test,
    Value,
)
from rules.locksets.effects import Effects
from rules.locksets.reach import Route
from rules.locksets.state import Event
from rules.pointers.fields import assigned_fields
from rules.pointers.identity import Invocation

# Whether a channel is closed, or a context cancelled, counts as one more field beside its own.
_CLOSED = " closed"
Given = Mapping[str, Value]
"""By parameter, the arguments of the call that a function runs for."""


class Gate(NamedTuple):
    read: Op
    path: Path
    truth: bool
    comparison: tuple[str, Constant] | None = None
    """The sign and the constant. Without them, the field itself is the condition."""

    def admits(self, value: Constant) -> bool | None:
        """True stands for any value that is not nil. None: it can't be told."""
        if self.comparison is None:
            return None if value is None else bool(value) == self.truth
        outcome = compare(value, *self.comparison)
        return None if outcome is None else outcome == self.truth

    @property
    def value(self) -> Constant:
        """What the field is known to be, once the gate has been passed."""
        if self.comparison is None:
            return self.truth
        sign, constant = self.comparison
        return constant if sign == "==" and self.truth else None


class Setting(NamedTuple):
    """A store to a field, or a test that shows its value."""

    op: Op
    path: Path
    value: Constant

    @property
    def field(self) -> str:
        return self.path[-1].removesuffix(_CLOSED)


def gates_before(control: ControlFlow, block: Block) -> Iterator[Gate]:
    body = control.body
    for test, truth in block.tests:
        read = test.uses[-1] if test.uses else ""
        load = atomic_call(read, "Load")
        path = load.args[0].path if load else read.path if type(read) is MemoryOp else ()
        key = test.key or (_case_around(body, test, block) if path else "")
        subject, sign, constant = body.unit.comparisons.get(key, (test.key, "", None))
        if not (path and isinstance(read, Op)) or subject.startswith("( "):
            continue
        if control.requires(block, test, truth) if test.key else sign:
            yield Gate(read, path, truth, (sign, constant) if sign else None)


def _case_around(body: Body, switch: Test, block: Block) -> str:
    """The key of the case that the block lies in, if that has one value."""
    outside = (other for other in body.blocks if (switch, True) not in other.tests)
    ways = [way for other in outside for way in other.exits if (switch, True) in way[0].tests]
    arm = max((to.index for to, _, _ in ways if to.index <= block.index), default=-1)
    keys = [key * truth for to, key, truth in ways if to.index == arm]
    return keys[0] if len(keys) == 1 else ""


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
        stops = route.stops
        for depth, (body, event) in enumerate(stops[1:], 1):
            tested = gates_before(self._effects.control(body), event.block)
            for gate in (*tested, *self._found_open(body, event)):
                if gate.path[-1][0] == "[" or self._stores_before(body, gate.read, gate.path[-1]):
                    continue
                if found := self._shut_above(gate, route, stops[:depth]):
                    return found
        return None

    def stores_after(self, body: Body, op: Op) -> Iterator[Setting]:
        """Those that can follow it, and that it can't follow."""
        can_follow = self._effects.control(body).can_follow
        stores = (store for alike in self._stores(body).values() for store in alike)
        return (s for s in stores if can_follow(op, s.op) and not can_follow(s.op, op))

    def _found_open(self, body: Body, event: Event) -> Iterator[Gate]:
        """The channels and contexts that have been polled on the way."""
        control = self._effects.control(body)
        failed = (test for test, truth in event.block.tests if not truth)
        for test in (test for test in failed if control.requires(event.block, test, False)):
            block, _ = control.place[test]
            if polled := self._flags.polled(block, test.key):
                call, steps = polled[0], watched(*polled[1:])[1:]
                if call.args and call.args[0].path and steps:
                    yield Gate(test, _closing(call.args[0].path + steps), False)
            elif (asking := self._flags.asks_a_context(body, block)) and asking.args[0].path:
                yield Gate(test, _closing(asking.args[0].path), False)
        for arm, case in control.chosen.items():
            select = control.predecessors[arm.index][0].ops[-1]
            is_poll = type(select) is Select and select.has_default and case.action == "receive"
            channel = watched(body, case.channel)
            is_passed = is_poll and channel and control.always_passes(select, event.op)
            if is_passed and event.op not in control.between(case, [select]):
                yield Gate(select, _closing(channel), False)

    def _shut_above(
        self, gate: Gate, route: Route, above: Sequence[tuple[Body, Event]]
    ) -> tuple[Body, Setting] | None:
        path = gate.path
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
        """What a literal has set the field to. One left out is false, if nothing ever sets it."""
        unit, types = body.unit, self._identity.types
        if len(path) != 2 or path[0] not in unit.made:
            return None
        if path[1] in unit.made[path[0]]:
            return unit.literals.get(path)
        is_flag = types.field_type(path[1]).name == "bool"
        return False if is_flag and path[1] not in self._assigned else None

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
        gates = gates_before(self._effects.control(body), event.block)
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
            for store in (*self._stored_by(op, {}), *self._stored_by_helper(body, op, {})):
                found.setdefault(store.path[-1], []).append(store)
        return found

    def _stored_by_helper(self, body: Body, op: Op, given: Given) -> Iterator[Setting]:
        is_plain = type(op) is Call and op.dispatch == "static" and op.mode != "go"
        for call in self._effects.invocations(body, op) if is_plain and type(op) is Call else ():
            for store in self._stored_in(call, given):
                path = self._to_caller(store.path, call) or store.path[-1:]
                yield Setting(op, path, store.value)

    def _stored_in(self, call: Invocation, outer: Given) -> Iterator[Setting]:
        helper = call.target.body
        pairs = zip(helper.params, call.call.args, strict=False)
        given = {n: outer.get(a.variable, a) for n, a in pairs if n not in helper.unit.reassigned}
        if self._identity.forwarders.worker(helper) is not helper:
            yield from self._stored_by_helper(helper, helper.calls[0], given)
        for block in helper.blocks:
            for store in (store for op in block.ops for store in self._stored_by(op, given)):
                is_sure = not (block.tests or block.loop or is_deferred(store.op))
                yield store if is_sure else store._replace(value=None)

    def _stored_by(self, op: Op, given: Given) -> Iterator[Setting]:
        if context := self._flags.contexts.cancelled_by(op):
            yield Setting(op, _closing(context), True)
        yield from _stored_by(op, given)


def _closing(channel: Path) -> Path:
    return *channel[:-1], channel[-1] + _CLOSED


def _stored_by(op: Op, given: Given) -> Iterator[Setting]:
    def constant(value: Value | None) -> Constant:
        return constant_of(value and given.get(value.variable, value))

    if type(op) is MemoryOp and op.write and not op.atomic:
        yield Setting(op, op.path, constant(op.value))
        if op.value and (op.value.type.kind == "chan" or op.value.type.name == "context:Context"):
            yield Setting(op, _closing(op.path), None)
    elif type(op) is ChannelOp and op.action == "close" and op.channel.path:
        yield Setting(op, _closing(op.channel.path), True)
    elif call := atomic_call(op, ("Store", "Swap", "CompareAndSwap", "Add")):
        is_sure = atomic_call(op, ("Store", "Swap"))
        yield Setting(op, call.args[0].path, constant(call.args[-1]) if is_sure else None)

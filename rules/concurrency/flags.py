"""Fields that say how far an object has come: closed, ready, or made at first use."""

from __future__ import annotations

from collections import defaultdict
from functools import cache, cached_property, reduce
from operator import and_
from typing import NamedTuple

from rules.concurrency.cancellations import ASKS_IF_CANCELLED, Cancellations, watched
from rules.ir.ops import (
    Assign,
    Block,
    Body,
    Call,
    ChannelOp,
    MemoryOp,
    Op,
    Path,
    Select,
    Test,
    Value,
)
from rules.locksets.call_graph import CallGraph
from rules.locksets.effects import Effects
from rules.locksets.entry import EntryLocks
from rules.locksets.state import Event
from rules.thresholds import CALLS_TO_A_SIGNAL

_ATOMIC = "sync/atomic:"


class Flag(NamedTuple):
    """A field, and one of its states: up is true, not nil, or not zero."""

    field: str
    is_up: bool
    is_of_closing: bool = False
    """Up then means that the field's channel is closed, or its context cancelled."""

    @property
    def opposite(self) -> Flag:
        return self._replace(is_up=not self.is_up)


class Flags:
    """Only what is read or written under a lock, or atomically, says anything about order."""

    def __init__(self, effects: Effects, graph: CallGraph, entry: EntryLocks) -> None:
        self._effects, self._graph, self._entry = effects, graph, entry
        self.contexts = Cancellations(effects)
        self._locked = cache(self._locked_ops)
        self._copies = cache(copied_into_variables)
        self._answer = cache(self._field_returned)
        self._polled_by = cache(_channel_polled)

    def _locked_ops(self, body: Body) -> set[Op]:
        """By the function itself, or by all its callers, with a lock beside what it touches."""
        above = reduce(and_, (self._entry.must[f] for f in self._graph.frames_of[body].values()))
        events = self._effects.flows[body].events
        return {e.op for e in events if e.holds or (above and self._is_covered(e, above))}

    def _is_covered(self, event: Event, on_entry: int) -> bool:
        op = event.op
        steps = op.path if type(op) is MemoryOp else self.contexts.cancelled_by(op)
        steps = op.args[0].path if type(op) is Call and op.name == ASKS_IF_CANCELLED else steps
        guardable, held = self._effects.values.types.guardable, self._entry.at(event, on_entry)
        return any(held & self._entry.bit(cls) for s in steps for cls in guardable.get(s, ()))

    def is_locked(self, body: Body, op: Op) -> bool:
        return op in self._locked(body)

    def seen(self, body: Body, block: Block, key: str, truth: bool) -> list[Flag | None]:
        """What leaving a block by this exit says about a field. A swap also changes it."""
        if polled := self.polled(block, key):
            return [self._closing(body, polled[0], watched(*polled[1:]), is_up=truth)]
        if asking := self.asks_a_context(body, block):
            return [self._closing(body, asking, asking.args[0].path, is_up=truth)]
        test = block.ops[-1] if key and block.ops else None
        if type(test) is not Test or not test.uses:
            return []
        last = test.uses[-1]
        if key.startswith("( "):
            subject, sign, constant = body.unit.comparisons.get(key, ("", "", None))
            is_binary = constant in (0, 1) and atomic_call(last, "Load")
            # That a state is not 2 leaves open whether it is still the first.
            is_telling = type(constant) is int and (constant == 0 or truth)
            is_telling &= _is_plain_read(last) and "(" not in subject
            if sign != "==" or not (is_binary or is_telling):
                return []
            truth = truth == bool(constant)
        elif (swap := atomic_call(last, "CompareAndSwap") or atomic_call(last, "Swap")) and (
            flag := _stored(swap)
        ):
            has_won = truth if atomic_call(swap, "CompareAndSwap") else truth != flag.is_up
            return [*map(self._if_lasting, (flag, *[flag.opposite] * has_won))]
        field = self._field_of(body, last, CALLS_TO_A_SIGNAL)
        if not truth and (load := atomic_call(last, "Load")) and not self.is_locked(body, load):
            # It can go up at any moment, unless this is the function that raises it.
            field *= Flag(field, True) in map(_stored, body.calls)
        return [self._if_lasting(Flag(field, truth))] if field else []

    def polled(self, block: Block, key: str) -> tuple[Call, Body, Value] | None:
        """The block ends by asking a helper whether a channel is closed."""
        test = block.ops[-1] if key and not key.startswith("( ") else None
        call = test.uses[-1] if type(test) is Test and test.uses else None
        helper = self._effects.values.bodies.get(call.name) if type(call) is Call else None
        helper = helper and self._effects.identity.forwarders.worker(helper)
        channel = helper and self._polled_by(helper)
        return (call, helper, channel) if type(call) is Call and helper and channel else None

    def asks_a_context(self, body: Body, block: Block) -> Call | None:
        """The block ends by testing whether the result of this `Err` is nil."""
        test = block.ops[-1] if block.ops else None
        last = test.uses[-1] if type(test) is Test and test.nil_check and test.uses else None
        asking = self._copies(body).get(last) if isinstance(last, str) else last
        return asking if type(asking) is Call and asking.name == ASKS_IF_CANCELLED else None

    def seen_by_default(self, body: Body, select: Select) -> Flag | None:
        """A `select` that only polls a channel has found it open."""
        if [case.action for case in select.cases] != ["receive"]:
            return None
        return self._closing(body, select, watched(body, select.cases[0].channel), is_up=False)

    def _closing(self, body: Body, op: Op, channel: Path, *, is_up: bool) -> Flag | None:
        is_told = len(channel) > 1 and self.is_locked(body, op)
        return self._if_lasting(Flag(channel[-1], is_up, True)) if is_told else None

    def tested_before(self, body: Body, block: Block) -> set[str]:
        """The fields, each read under a lock, whose values decide whether the block runs."""
        return {field for test, _ in block.tests for field in self.tested_by(body, test)}

    def is_for_the_first_time(self, body: Body, event: Event) -> bool:
        """It is a `Once`, or lies behind a flag that the function goes on to raise for good."""
        if getattr(event.op, "once", False) or getattr(event.op, "name", "") == "sync:Once.Do":
            return True
        tests = (test for test, truth in event.block.tests if not truth and test.key[:2] != "( ")
        flags = {Flag(field, True) for test in tests for field in self.tested_by(body, test)}
        return bool(flags) and any(self.set_by(body, op) in flags for op in body.ops())

    def tested_by(self, body: Body, test: Test) -> set[str]:
        return {self._field_of(body, use, CALLS_TO_A_SIGNAL) for use in test.uses} - {""}

    def _if_lasting(self, flag: Flag) -> Flag | None:
        """A field that goes up and down again orders nothing."""
        return flag if self.is_final(flag) != self.is_final(flag.opposite) else None

    def _field_of(self, body: Body, use: str | Op, depth: int) -> str:
        if isinstance(use, str):
            copied = self._copies(body).get(use)
            return self._field_of(body, copied, depth) if copied else ""
        if type(use) is MemoryOp:
            return use.path[-1] if use in self._locked(body) and use.path[-1][0] != "[" else ""
        if load := atomic_call(use, "Load"):
            return load.args[0].path[-1]
        callee = self._effects.values.bodies.get(use.name) if type(use) is Call and depth else None
        return self._answer(callee, depth - 1) if callee else ""

    def _field_returned(self, getter: Body, depth: int) -> str:
        getter = self._effects.identity.forwarders.worker(getter)
        if len(getter.returns) != 1 or len(getter.returns[0].values) != 1:
            return ""
        end = getter.returns[0]
        is_whole = end.uses and (end.values[0].path or end.values[0].variable)
        return self._field_of(getter, end.uses[-1], depth) if is_whole else ""

    def set_by(self, body: Body, op: Op) -> Flag | None:
        flag = None if atomic_call(op, "CompareAndSwap") else self._stored(op)
        is_safe = flag and (atomic_call(op, "") or op in self._locked(body))
        return self._if_lasting(flag) if flag and is_safe else None

    def _stored(self, op: Op) -> Flag | None:
        context = self.contexts.cancelled_by(op)
        return Flag(context[-1], True, True) if context else _stored(op)

    def is_final(self, flag: Flag) -> bool:
        """Once a field is in this state, nothing takes it out again."""
        return flag.opposite not in self._ever_stored

    def stores(self, flag: Flag) -> list[tuple[Body, Op]]:
        """Where a field is put into this state, by a constant."""
        return self._ever_stored.get(flag, [])

    @cached_property
    def _ever_stored(self) -> dict[Flag, list[tuple[Body, Op]]]:
        """A flag without places may be stored by a write of some unknown value."""
        found: defaultdict[Flag, list[tuple[Body, Op]]] = defaultdict(list)
        for body in self._effects.flows:
            for op in body.ops():
                if type(op) is MemoryOp:
                    if not op.write or op.atomic or op.path[0] in body.unit.made:
                        continue
                    if flag := _stored(op):
                        found[flag] += [(body, op)] * _is_constant(op)
                    found.setdefault(Flag(op.path[-1], False, True), [])
                    for is_up in (True, False) if flag is None else ():
                        found.setdefault(Flag(op.path[-1], is_up), [])
                elif type(op) is ChannelOp or (type(op) is Call and op.dispatch != "static"):
                    if flag := self._stored(op):
                        found[flag].append((body, op))
                    elif call := atomic_call(op, ("Add", "Store", "Swap", "Compare")):
                        for is_up in (True, False):
                            found.setdefault(Flag(call.args[0].path[-1], is_up), [])
        return dict(found)


def _is_plain_read(use: str | Op) -> bool:
    return type(use) is MemoryOp and not use.counts


def _is_constant(write: MemoryOp) -> bool:
    return write.value is not None and write.value.truth is not None


def copied_into_variables(body: Body) -> dict[str, Op | None]:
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


def _channel_polled(helper: Body) -> Value | None:
    """It answers true if a receive is ready, and otherwise false."""
    entry = helper.blocks[0] if helper.blocks else None
    select = entry.ops[-1] if entry and entry.ops else None
    if not (entry and type(select) is Select and select.has_default and len(helper.returns) == 2):
        return None
    arm = entry.exits[select.arms[0]][0] if len(select.cases) == 1 else entry
    answers = {end in arm.ops: [value.truth for value in end.values] for end in helper.returns}
    is_poll = answers == {True: [True], False: [False]} and select.cases[0].action == "receive"
    return select.cases[0].channel if is_poll else None


def atomic_call(op: Op | str | None, verbs: str | tuple[str, ...]) -> Call | None:
    """The call, if it does that to a field: as a method, or as in `atomic.LoadInt32(&s.n)`."""
    if type(op) is not Call or not (op.name.startswith(_ATOMIC) and op.args and op.args[0].path):
        return None
    type_name, _, verb = op.name.removeprefix(_ATOMIC).rpartition(".")
    return op if verb.startswith(verbs) and type_name not in ("Pointer", "Value") else None


def _stored(op: Op) -> Flag | None:
    if type(op) is ChannelOp and op.action == "close" and len(op.channel.path) > 1:
        return Flag(op.channel.path[-1], True, True)
    if call := atomic_call(op, ("Store", "Swap", "CompareAndSwap")):
        stored = call.args[-1].constant
        return Flag(call.args[0].path[-1], bool(stored)) if stored in (0, 1) else None
    if type(op) is not MemoryOp or not op.write or op.value is None or op.path[-1][0] == "[":
        return None
    if op.value.truth is not None:
        return Flag(op.path[-1], op.value.truth)
    if type(op.value.constant) is int and not op.value.path:
        return Flag(op.path[-1], bool(op.value.constant))
    is_object = op.value.type.kind != "unknown" and op.value.type.name not in ("bool", "int")
    return Flag(op.path[-1], True) if is_object else None

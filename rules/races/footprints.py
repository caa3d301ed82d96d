"""What each function reads and writes, without a lock, in arguments that have none of their own."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Set
from typing import NamedTuple

from rules.ir.ops import POINTEE, Body, Call, MemoryOp, Path, Value, communications
from rules.locksets.effects import Effects
from rules.pointers.identity import ANY_ELEMENT, is_field
from rules.races.entries import Entries
from rules.symbols.types import owner, pointee
from rules.syntax.nodes import Type


class Footprint(NamedTuple):
    """A function uses what a parameter refers to, at `line` of `body`."""

    steps: Path
    write: bool
    body: Body
    line: int


class Footprints:
    def __init__(self, effects: Effects, guardable: Set[str], entries: Entries) -> None:
        self._effects, self._types = effects, effects.values.types
        self._guardable, self._entries = guardable, entries
        self._of: dict[Body, dict[int, dict[tuple[Path, bool], Footprint]]] = {}
        self._callers: dict[Body, list[tuple[Body, Call, bool]]] = {}
        self._choices: dict[Call, list[Body]] = {}
        self._pending: deque[tuple[Body, int, Footprint]] = deque()
        self.calls: set[Call] = set()
        """Those whose callee has a footprint, or whose possible callees all write."""
        self.changed_inside: set[str] = set()
        """The fields of lock-free objects that are written by way of guardable state."""
        reads = []
        for body, op in self._bare_operations():
            if op.write:
                self._add(body, op.path, Footprint((), True, body, op.line))
            else:
                reads.append((body, op))
        self._spread()
        for call, targets in self._choices.items():
            if targets and all(map(self._changes_its_receiver, targets)):
                self.calls.add(call)
        for body, op in reads:
            is_map = len(op.path) == 2 and op.path[1][0] == "[" and self._is_map(body, op.path[0])
            if is_map or _last_field(op.path) in self.changed_inside:
                self._add(body, op.path, Footprint((), False, body, op.line))
        self._spread()
        self._callers.clear()

    def of_call(self, body: Body, call: Call) -> Iterator[tuple[Value, Footprint]]:
        for target in (invocation.target for invocation in self._effects.invocations(body, call)):
            for position, footprints in self._of[target.body].items():
                if 0 <= position - target.bound < len(call.args):
                    arg = call.args[position - target.bound]
                    for (steps, write), footprint in footprints.items() if arg.path else ():
                        if write or (steps, True) not in footprints:
                            yield arg, footprint

    def _changes_its_receiver(self, method: Body) -> bool:
        """One that uses a channel may take turns by that."""
        writes = any(write for _, write in self._of.get(method, {}).get(0, ()))
        return writes and not any(map(communications, method.ops()))

    def _bare_operations(self) -> Iterator[tuple[Body, MemoryOp]]:
        """On parameters. On the way, this lists each function's callers."""
        for body, flow in self._effects.flows.items():
            for event in flow.events:
                op = event.op
                if type(op) is MemoryOp and not op.is_echo:
                    if op.write:
                        self._note_change(self._entries.behind(body.unit, op.path) + op.path)
                    if op.path[0] in body.params and not event.holds and not op.atomic:
                        yield body, op
                elif type(op) is Call and op.mode != "go" and op.dispatch != "foreign":
                    invocations = self._effects.invocations(body, op)
                    if len(invocations) == 1 and not invocations[0].indirect:
                        callers = self._callers.setdefault(invocations[0].target.body, [])
                        callers.append((body, op, not event.holds))
                    elif op.dispatch == "method" and not self._guardable.isdisjoint(
                        op.args[0].path
                    ):
                        self._choices[op] = [i.target.body for i in invocations if not i.indirect]

    def _note_change(self, path: Path) -> None:
        field = _last_field(path)
        if field and field not in self._guardable and not self._guardable.isdisjoint(path):
            self.changed_inside.add(field)

    def _spread(self) -> None:
        while self._pending:
            callee, position, footprint = self._pending.popleft()
            for caller, call, is_bare in self._callers.get(callee, ()):
                self.calls.add(call)
                given = position - self._effects.invocations(caller, call)[0].target.bound
                if 0 <= given < len(call.args) and (path := call.args[given].path):
                    if footprint.write:
                        self._note_change(path + footprint.steps)
                    if is_bare:
                        self._add(caller, path + footprint.steps, footprint)

    def _add(self, body: Body, path: Path, footprint: Footprint) -> None:
        if path[0] not in body.params or path[0] in body.unit.reassigned:
            return
        position, field = body.params.index(path[0]), _last_field(path)
        given = body.param_types[position]
        if self._is_own_copy(given, path) or not self._guardable.isdisjoint(path):
            return
        if self._leads_back_to_own_type(given, path, field):
            return
        element = (POINTEE if path[-1] == POINTEE else ANY_ELEMENT,) * (path[-1][0] == "[")
        if steps := (field,) * bool(field) + element:
            known = self._of.setdefault(body, {}).setdefault(position, {})
            if (steps, footprint.write) not in known:
                found = footprint if footprint.steps == steps else footprint._replace(steps=steps)
                known[found.steps, found.write] = found
                self._pending.append((body, position, found))

    def _is_map(self, body: Body, parameter: str) -> bool:
        return self._types.shape(body.param_types[body.params.index(parameter)]) == "map"

    def _leads_back_to_own_type(self, given: Type, path: Path, field: str) -> bool:
        """By way of another type it reaches some object of the parameter's, not that very one."""
        if len(path) < 3 or path[1] == field or owner(field) != pointee(given).name:
            return False
        return is_field(path[1]) and pointee(self._types.field_type(path[1])).name != owner(field)

    def _is_own_copy(self, given: Type, path: Path) -> bool:
        by_value = self._types.shape(given) in ("struct", "array")
        return by_value and (len(path) == 2 or path[-1][0] != "[")


def _last_field(path: Path) -> str:
    for step in path[:0:-1]:
        if is_field(step):
            return step
    return ""

"""Lists the reads and writes of state that has a lock beside it."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from rules.ir.ops import Body, Call, MemoryOp, Op, Path, Test, Value
from rules.locksets.effects import Effects
from rules.locksets.state import Event
from rules.pointers.identity import ANY_ELEMENT, is_field
from rules.symbols.program import short
from rules.symbols.types import owner, pointee
from rules.syntax.nodes import Type

_MOST_MUTATIONS = 6


class Location(Struct, frozen=True, cache_hash=True, gc=False):
    """A guardable field or package variable, or something that it holds."""

    anchor: str
    inner: str = ""
    """The field, further in, of an object that has no lock of its own."""
    elements: bool = False

    @property
    def is_inside(self) -> bool:
        return self.elements or bool(self.inner)

    @property
    def name(self) -> str:
        inner = "." + self.inner.rpartition(".")[2] if self.inner else ""
        return short(self.anchor) + inner


class Mutation(NamedTuple):
    """A function changes what a parameter refers to, at `line` of `body`."""

    steps: Path
    body: Body
    line: int


class Access(Struct, eq=False, gc=False):
    body: Body
    events: list[Event]
    """One for each set of locks that it can run under."""
    location: Location
    path: Path
    holder: Path
    """The object whose lock would guard it. Empty for a package variable."""
    write: bool
    aliased: int
    through: Mutation | None = None

    @property
    def op(self) -> MemoryOp | Call:
        op = self.events[0].op
        assert isinstance(op, MemoryOp | Call)
        return op

    @property
    def line(self) -> int:
        return self.events[0].op.line

    @property
    def tests(self) -> list[Test]:
        """Those that look at what it reads."""
        return [op for op in self.events[0].block.ops if type(op) is Test and self.op in op.uses]

    @property
    def is_of_copy(self) -> bool:
        """The guardable field itself was loaded earlier, and may have been replaced since."""
        return self.aliased > len(self.holder)

    @property
    def steps(self) -> Path:
        """From the guardable field on."""
        return self.path[len(self.holder) :]

    @property
    def depth(self) -> int:
        """How many steps it goes beyond the guardable field."""
        return len(self.path) - len(self.holder) - 1

    @property
    def text(self) -> str:
        """The touched field as the function would spell it."""
        last = max(n for n, step in enumerate(self.path) if is_field(step))
        return self.body.unit.spell(self.path[: len(self.holder) + 1 if self.through else last + 1])


class Accesses:
    def __init__(self, effects: Effects) -> None:
        self._effects = effects
        self._types = effects.values.types
        self._guardable = self._types.guardable
        self.mutations: dict[Body, dict[int, dict[str, Mutation]]] = {}
        self._mutating: set[Op] = set()
        self._find_mutations()
        self.in_body: dict[Body, list[Access]] = {}
        self.at: dict[Location, list[Access]] = {}
        for body, flow in effects.flows.items():
            for access in self._accesses(body, flow.events):
                self.in_body.setdefault(body, []).append(access)
                self.at.setdefault(access.location, []).append(access)
        for access in list(self._of_parts()):
            self.at[access.location].append(access)

    def _of_parts(self) -> Iterator[Access]:
        """To copy or replace a struct is to read or write each field of it."""
        parts: dict[Path, dict[Location, None]] = {}
        for location, accesses in self.at.items():
            for steps in {t.steps for t in accesses} if location.inner else ():
                if not location.elements and all(map(self._is_struct, steps[:-1])):
                    for end in range(1, len(steps)):
                        parts.setdefault(steps[:end], {})[location] = None
        for accesses in self.in_body.values():
            for whole in accesses:
                for location in () if whole.through else parts.get(whole.steps, ()):
                    yield replace(whole, location=location)

    def _is_struct(self, step: str) -> bool:
        return self._types.shape(self._types.declared_type(step)) == "struct"

    def locate(self, path: Path) -> tuple[Location, Path] | None:
        for position in range(len(path) - 1, -1, -1):
            if path[position] in self._guardable:
                inner = next((s for s in reversed(path[position + 1 :]) if is_field(s)), "")
                return Location(path[position], inner, path[-1][0] == "["), path[:position]
        return None

    def _accesses(self, body: Body, events: list[Event]) -> Iterator[Access]:
        last: list[Access] = []
        previous = None
        for event in events:
            op = event.op
            if type(op) is not MemoryOp and op not in self._mutating:
                continue
            if op is previous:
                for access in last:
                    access.events.append(event)
                continue
            previous, last = op, []
            if type(op) is MemoryOp:
                if found := self.locate(op.path):
                    last = [
                        Access(body, [event], found[0], op.path, found[1], op.write, op.aliased)
                    ]
            elif type(op) is Call and op.mode != "go":
                for arg, mutation in self._mutated(body, op):
                    path = arg.path + mutation.steps
                    if found := self.locate(path):
                        access = Access(body, [event], found[0], path, found[1], True, arg.aliased)
                        access.through = mutation
                        last.append(access)
            yield from last

    def _mutated(self, body: Body, call: Call) -> Iterator[tuple[Value, Mutation]]:
        invocations = self._effects.invocations(body, call)
        if len(invocations) == 1 and not invocations[0].indirect:
            target = invocations[0].target
            for position, mutations in self.mutations.get(target.body, {}).items():
                if 0 <= position - target.bound < len(call.args):
                    arg = call.args[position - target.bound]
                    yield from ((arg, mutation) for mutation in mutations.values() if arg.path)

    def _find_mutations(self) -> None:
        """By parameter, the writes to objects that have no lock of their own to take."""
        callers: dict[Body, list[tuple[Body, Call, bool]]] = {}
        pending: deque[Body] = deque()
        queued: set[Body] = set()

        def note(body: Body, path: Path, mutation: Mutation) -> None:
            if path[0] not in body.params or path[0] in body.unit.reassigned:
                return
            position = body.params.index(path[0])
            if self._is_own_copy(body, position, path) or not self._guardable.keys().isdisjoint(
                path
            ):
                return
            field = next((step for step in reversed(path[1:]) if is_field(step)), "")
            if self._leads_back_to_own_type(body.param_types[position], path, field):
                return
            steps = (field,) * bool(field) + (ANY_ELEMENT,) * (path[-1][0] == "[")
            known = self.mutations.setdefault(body, {}).setdefault(position, {})
            if steps and field not in known and len(known) < _MOST_MUTATIONS:
                known[field] = mutation._replace(steps=steps)
                if body not in queued:
                    queued.add(body)
                    pending.append(body)

        for body, flow in self._effects.flows.items():
            for event in flow.events:
                op = event.op
                if type(op) is MemoryOp:
                    if op.write and op.path[0] in body.params and not event.holds:
                        note(body, op.path, Mutation((), body, op.line))
                elif type(op) is Call and op.mode != "go" and op.dispatch != "foreign":
                    for invocation in self._effects.invocations(body, op)[:1]:
                        callers.setdefault(invocation.target.body, []).append(
                            (body, op, not event.holds)
                        )
        while pending:
            queued.remove(callee := pending.popleft())
            for caller, call, is_bare in callers.get(callee, ()):
                self._mutating.add(call)
                for arg, mutation in list(self._mutated(caller, call)) if is_bare else ():
                    note(caller, arg.path + mutation.steps, mutation)

    def _leads_back_to_own_type(self, given: Type, path: Path, field: str) -> bool:
        """By way of another type it reaches some object of the parameter's, not that very one."""
        if len(path) < 3 or path[1] == field or owner(field) != pointee(given).name:
            return False
        return is_field(path[1]) and pointee(self._types.field_type(path[1])).name != owner(field)

    def _is_own_copy(self, body: Body, position: int, path: Path) -> bool:
        by_value = self._types.shape(body.param_types[position]) in ("struct", "array")
        return by_value and (len(path) == 2 or path[-1][0] != "[")

"""Lists the reads and writes of state that has a lock beside it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from rules.concurrency.ownership import Ownership
from rules.ir.bind_implicit import MARSHALLERS
from rules.ir.builder import NO_VALUE
from rules.ir.ops import POINTEE, Body, Call, LockOp, MemoryOp, Op, Path, Test, Unit, Value
from rules.locksets.effects import Effects
from rules.locksets.state import Event
from rules.pointers.identity import ANY_ELEMENT, class_name, is_field
from rules.races.entries import Entries
from rules.races.footprints import Footprint, Footprints
from rules.races.remote_locks import remote_locks
from rules.symbols.types import pointee


class Location(Struct, frozen=True, cache_hash=True, gc=False):
    """A field or variable with a lock beside it, or something that it holds."""

    anchor: str
    inner: str = ""
    """The field, further in, of an object that has no lock of its own."""
    elements: bool = False

    @property
    def is_inside(self) -> bool:
        return self.elements or bool(self.inner)

    @property
    def is_local(self) -> bool:
        return "|" in self.anchor

    @property
    def name(self) -> str:
        inner = "." + self.inner.rpartition(".")[2] if self.inner else ""
        return class_name(self.anchor) + inner


class Access(Struct, eq=False, gc=False):
    body: Body
    events: list[Event]
    """One for each set of locks that it can run under."""
    location: Location
    path: Path
    holder: Path
    """The object whose lock would guard it. Empty for a variable."""
    write: bool
    aliased: int
    through: Footprint | None = None
    """It is made by a callee, on an argument."""
    getter: Body | None = None
    """The function that handed the storage out."""

    @property
    def op(self) -> MemoryOp | Call:
        op = self.events[0].op
        assert isinstance(op, MemoryOp | Call)
        return op

    @property
    def line(self) -> int:
        return self.events[0].op.line

    @property
    def is_atomic(self) -> bool:
        return type(self.op) is MemoryOp and self.op.atomic

    @property
    def stored(self) -> Value | None:
        """What a plain assignment puts there."""
        op = self.op
        return op.value if type(op) is MemoryOp and op.value is not NO_VALUE else None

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
    def state(self) -> Path:
        """Up to the guardable field."""
        return self.path[: len(self.holder) + 1]

    @property
    def depth(self) -> int:
        """How many steps it goes beyond the guardable field."""
        return len(self.path) - len(self.holder) - 1

    @property
    def text(self) -> str:
        """The touched field as the function would spell it."""
        if self.getter and type(self.op) is MemoryOp:
            return self.body.unit.spell(self.op.path)
        last = max(n for n, step in enumerate(self.path) if is_field(step))
        return self.body.unit.spell(self.path[: len(self.holder) + 1 if self.through else last + 1])


class Accesses:
    def __init__(
        self, effects: Effects, ownership: Ownership, guardable: Mapping[str, tuple[str, ...]]
    ) -> None:
        self._effects, self._ownership = effects, ownership
        self._types, self._identity = effects.values.types, effects.identity
        self.remote_locks = remote_locks(effects, guardable)
        guardable = {**guardable, **{f: (lock.cls,) for f, lock in self.remote_locks.items()}}
        self.guardable = dict(guardable)
        """The fields and variables that have a lock beside them, with those locks."""
        self._names = self.guardable.keys()
        self._locals: dict[Unit, set[str]] = {}
        for body, flow in effects.flows.items():
            if flow.acquires and body.parent and body.unit not in self._locals:
                self._add_captured_locals(body.unit)
        self._entries = Entries(guardable)
        self._footprints = Footprints(effects, guardable.keys(), self._entries)
        self.in_body: dict[Body, list[Access]] = {}
        self.at: dict[Location, list[Access]] = {}
        for body, flow in effects.flows.items():
            for access in self._accesses(body, flow.events):
                self.in_body.setdefault(body, []).append(access)
                self.at.setdefault(access.location, []).append(access)
        for access in list(self._of_parts()):
            self.at[access.location].append(access)

    def _add_captured_locals(self, unit: Unit) -> None:
        """A function's own mutex can guard what its closures share."""
        own = f"{unit.key}|"
        holds = (h for body in unit.bodies for h in self._effects.flows[body].acquires.values())
        locks = {
            hold.lock.cls: None
            for hold in holds
            if hold.lock.cls.startswith(own) and not (type(hold.op) is LockOp and hold.op.once)
            if self._ownership.is_made_in(unit, hold.lock.path[0])
        }
        roots = {root for body in unit.bodies if locks for root in self._ownership.captures(body)}
        self._locals[unit] = {root for root in roots if ":" not in root}
        self.guardable.update({own + root: tuple(locks) for root in self._locals[unit]})

    def _of_parts(self) -> Iterator[Access]:
        """To copy or replace a struct is to read or write each field of it."""
        parts: dict[Path, dict[Location, None]] = {}
        for location, accesses in self.at.items():
            for steps in {_keyless(t.steps) for t in accesses} if location.inner else ():
                for end in range(0 if location.elements else len(steps) - 1, 0, -1):
                    if not self._is_struct(steps[:end]):
                        parts.setdefault((*steps[:end], POINTEE), {})[location] = None
                        break
                    parts.setdefault(steps[:end], {})[location] = None
        for accesses in self.in_body.values():
            for whole in accesses:
                for location in () if whole.through else parts.get(_keyless(whole.steps), ()):
                    yield replace(whole, location=location)

    def _is_struct(self, steps: Path) -> bool:
        """The last field, or the last element of a field, holds a struct and not a pointer."""
        types = self._types
        if steps[-1] == ANY_ELEMENT:
            return types.shape(types.element(types.declared_type(steps[-2]))) == "struct"
        return types.shape(types.declared_type(steps[-1])) == "struct"

    def locate(self, unit: Unit, path: Path) -> tuple[Location, Path] | None:
        """The location that a path names, and the object whose lock is beside it."""
        if path and path[-1] == POINTEE and self._types.declared_type(path[-2]).kind != "pointer":
            path = path[:-1]  # It went through the address of a field.
        is_near_a_lock = not self._names.isdisjoint(path)
        for position in range(len(path) - 1, -1, -1) if is_near_a_lock else ():
            if path[position] in self.guardable:
                return _location(path[position], path[position + 1 :]), path[:position]
        is_own = path and (len(path) == 1 or path[0] in unit.made or path[0] in unit.assigned)
        if is_own and path[0] in self._locals.get(unit, ()):
            return _location(f"{unit.key}|{path[0]}", path[1:]), ()
        return None

    def _accesses(self, body: Body, events: list[Event]) -> Iterator[Access]:
        last: list[Access] = []
        previous: Op | None = None
        for event in events:
            op = event.op
            if op is previous:
                for access in last:
                    access.events.append(event)
            elif type(op) is MemoryOp and not op.is_echo:
                previous, last = op, self._direct(body, event, op)
                yield from last
            elif type(op) is Call and op in self._footprints.calls:
                previous, last = op, [*self._by_callee(body, event, op)]
                yield from last
            elif type(op) is Call and op.name in MARSHALLERS and op.args[op.has_receiver :]:
                previous, last = op, [*self._by_encoder(body, event, op)]
                yield from last

    def _direct(self, body: Body, event: Event, op: MemoryOp) -> list[Access]:
        unit, path = body.unit, op.path
        if found := self.locate(unit, path):
            if not op.write and found[0].inner and self._is_in_a_map(path[len(found[1]) :]):
                path = path[: len(found[1]) + 2]
                found = Location(found[0].anchor, elements=True), found[1]
            return [Access(body, [event], found[0], path, found[1], op.write, op.aliased)]
        if entry := self._entries.behind(unit, path):
            is_owned = self._ownership.is_owned(body, path[:1], op)
            found = None if is_owned else self.locate(unit, real := entry + path[1:])
            where = found and (found[0], real, found[1], op.write, len(entry))
            return [Access(body, [event], *where)] if where else []
        if len(path) == 2 and path[0] in unit.results and not is_field(path[1]):
            return list(self._through_plain_getter(body, event, op))
        if path[0] in unit.results and path[-1] in self._footprints.changed_inside:
            # The object must be the shared one; a field of a copy only has the same value.
            real = (*self._identity.origin(unit, (*path[:-1], "."))[:-1], path[-1])
            targets = self._identity.targets
            found = self.locate(unit, real)
            call, position = unit.results[path[0]]
            if found and found[0].inner and (getters := targets(call)):
                results = getters[0].body.result_types[position : position + 1]
                if len(path) == 2 and [*map(self._types.shape, results)] == ["struct"]:
                    return []
                where = found[0], real, found[1], op.write, len(real) - 1
                getter = self._identity.forwarders.worker(getters[0].body)
                return [Access(body, [event], *where, getter=getter)]
        return []

    def _is_in_a_map(self, steps: Path) -> bool:
        """To read a field of a struct that a map holds by value is to read the map."""
        is_map = self._types.shape(self._types.declared_type(steps[0])) == "map"
        return is_map and len(steps) == 3 and self._is_struct(_keyless(steps[:2]))

    def _through_plain_getter(self, body: Body, event: Event, op: MemoryOp) -> Iterator[Access]:
        """`s.table()[key]`, where the helper leaves the locking to its caller."""
        real = self._identity.origin(body.unit, op.path[:1])
        call, _ = body.unit.results[op.path[0]]
        found = self.locate(body.unit, path := real + op.path[1:])
        if found and call.dispatch == "static":
            [target] = self._identity.targets(call)
            getter = self._identity.forwarders.worker(target.body)
            locks = {hold.lock.cls for hold in self._effects.flows[getter].acquires.values()}
            if locks.isdisjoint(self.guardable[found[0].anchor]):
                aliased = len(real) if op.line > call.line else 0  # It was kept in a variable.
                yield Access(body, [event], found[0], path, found[1], op.write, aliased)

    def _by_encoder(self, body: Body, event: Event, call: Call) -> Iterator[Access]:
        """It reads the exported fields of a struct that does not marshal itself."""
        arg, types = call.args[call.has_receiver], self._types
        own_ways = (types.member(arg.type, m) for m in (MARSHALLERS[call.name], "MarshalText"))
        if not arg.path or any(own_ways):
            return
        yield from self._in_a_literal(body, event, arg)
        struct = pointee(arg.type).name if arg.type.kind == "pointer" else ""
        for field, type_ in types.program.fields(struct):
            path = (
                *arg.path,
                f"{struct}.{field.name}",
                *[ANY_ELEMENT] * (types.shape(type_) == "map"),
            )
            is_encoded = field.name[:1].isupper() and not (field.is_omitted or field.embedded)
            if is_encoded and (found := self.locate(body.unit, path)):
                yield Access(body, [event], found[0], path, found[1], False, arg.aliased)

    def _in_a_literal(self, body: Body, event: Event, document: Value) -> Iterator[Access]:
        """The maps that the encoded value was made with, and still has."""
        given = body.unit.made.get(document.path[0], {}) if len(document.path) == 1 else {}
        struct, types = pointee(document.type).name, self._types
        encoded = {
            f"{struct}.{field.name}"
            for field, type_ in types.program.fields(struct)
            if field.name[:1].isupper() and not field.is_omitted and types.shape(type_) == "map"
        }
        encoded -= {op.path[-1] for op in body.ops() if type(op) is MemoryOp and op.write}
        for field, first in given.items():
            path = (*first, ANY_ELEMENT)
            if (field in encoded or field[0] == "[") and (found := self.locate(body.unit, path)):
                aliased = len(first) if document.variable else 0
                yield Access(body, [event], found[0], path, found[1], False, aliased)

    def _by_callee(self, body: Body, event: Event, call: Call) -> Iterator[Access]:
        for arg, footprint in self._footprints.of_call(body, call):
            path = arg.path + footprint.steps
            if found := self.locate(body.unit, path):
                where = found[0], path, found[1]
                yield Access(body, [event], *where, footprint.write, arg.aliased, footprint)


def _keyless(steps: Path) -> Path:
    return tuple(ANY_ELEMENT if step[0] == "[" and step != POINTEE else step for step in steps)


def _location(anchor: str, beyond: Path) -> Location:
    inner = next((step for step in reversed(beyond) if is_field(step)), "")
    return Location(anchor, inner, bool(beyond) and beyond[-1][0] == "[")

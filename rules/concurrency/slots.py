"""Tells the objects of a reusable type apart, such as two caches, by where each is kept.

A *slot* is a field, a package variable or a local that has an object of its own. Locks go by their
class and callbacks by their field, which would otherwise make all such objects one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property

from rules.concurrency.ownership import Ownership
from rules.ir.ops import (
    FUNCTION_TOKEN,
    MADE_TOKEN,
    METHOD_TOKEN,
    Assign,
    Body,
    Call,
    MemoryOp,
    Path,
    Unit,
    communications,
)
from rules.locksets.call_graph import CallGraph, Edge, Frame
from rules.pointers.identity import Identity, is_field, returned_values
from rules.symbols.types import owner, pointee
from rules.thresholds import WAYS_TOLD_APART

Places = frozenset[str] | None
"""The slots that an object may be in. None: it may be anywhere."""
_CALLBACKS = FUNCTION_TOKEN, METHOD_TOKEN


def are_apart(some: Places, others: Places) -> bool:
    return bool(some and others and some.isdisjoint(others))


def _all(found: Iterable[Places]) -> Places:
    total = frozenset[str]()
    for places in found:
        if places is None:
            return None
        total |= places
    return total or None


class Slots:
    def __init__(self, identity: Identity, graph: CallGraph, ownership: Ownership) -> None:
        self._identity, self._types = identity, identity.types
        self._graph, self._ownership = graph, ownership
        self._is_exclusive = cache(self._has_an_object_of_its_own)
        self._above = cache(self._in_callers)
        self._times_stored = cache(lambda unit: Counter(value.path for _, value in unit.stores))
        self.keeping = cache(self._keeping)

    def of(self, frame: Frame, holder: Path, edges: Sequence[Edge] = ()) -> Places:
        """Of an object that `frame` names, when it is reached through `edges`."""
        for edge in reversed(edges):
            if not holder or self._slot(frame.body, holder):
                break
            frame, holder = edge.caller, self._identity.to_caller(holder, edge.invocation)
        return self._above(frame, holder) if holder else None

    def _in_callers(self, start: Frame, path: Path) -> Places:
        found, ways = set(), [(start, path)]
        for frame, holder in ways:
            if slot := self._slot(frame.body, holder):
                found.add(slot)
                continue
            edges = (*frame.callers, *frame.started_by)
            outer = [(e.caller, self._identity.to_caller(holder, e.invocation)) for e in edges]
            if (
                len(holder) > 1
                or not 0 < len(edges) <= WAYS_TOLD_APART
                or not all(path for _, path in outer)
            ):
                return None
            ways += (way for way in dict.fromkeys(outer) if way not in ways)
            if len(ways) > WAYS_TOLD_APART:
                return None
        return frozenset(found) or None

    def _slot(self, body: Body, holder: Path) -> str:
        """Empty unless the path ends in one."""
        last = holder[-1]
        if len(holder) == 1 and ":" not in last:
            is_own = self._ownership.is_new(body, last) and _stays_in_its_variable(body, holder)
            is_own = is_own and not self._is_kept_by_its_maker(body.unit, last)
            return body.unit.node(holder) if is_own else ""
        return last if is_field(last) and self._is_exclusive(last) else ""

    def _has_an_object_of_its_own(self, name: str) -> bool:
        """It is only ever given what was made for it. A struct may also stay as it was declared."""
        type_, stores = self._types.declared_type(name), self._stores.get(name, ())
        is_struct = self._types.shape(type_) == "struct" and not self._is_embedded(name)
        is_filled = is_struct or (type_.kind == "pointer" and bool(stores))
        return is_filled and all(self._is_made_for_it(*store) for store in stores)

    def _is_embedded(self, name: str) -> bool:
        fields = self._types.program.fields(owner(name))
        return any(field.embedded and name.endswith(f".{field.name}") for field, _ in fields)

    def _is_made_for_it(self, unit: Unit, value: Path) -> bool:
        if len(value) > 1 or self._times_stored(unit)[value] > 1:
            return False
        is_copy = value[0][0] != "%" and any(_is_copy(body, value) for body in unit.bodies)
        is_returned = any(v.path == value for end in unit.bodies[0].returns for v in end.values)
        is_elsewhere = is_copy or is_returned or self._is_kept_by_its_maker(unit, value[0])
        return self._ownership.is_made_in(unit, value[0]) and not is_elsewhere

    def _is_kept_by_its_maker(self, unit: Unit, root: str) -> bool:
        call, position = unit.results.get(root, (None, 0))
        makers = [target.body for target in self._identity.targets(call)] if call else []
        results = ((m.unit, v.path) for m in makers for v in returned_values(m, position))
        return any(self._times_stored(other)[path] for other, path in results)

    def is_its_holders_own(self, field: str) -> bool:
        """A group that its struct contains, or a channel that is made for that field alone."""
        if self._types.shape(self._types.declared_type(field)) != "chan":
            return self._types.declared_type(field).kind == "named"
        return field not in self._given_shared_values

    @cached_property
    def _given_shared_values(self) -> set[str]:
        found: set[str] = set()
        for unit in (body.unit for body in self._graph.frames_of if body.parent is None):
            uses = Counter(source for source, _ in unit.flows)
            found.update(n for s, n in unit.flows if s[:2] != MADE_TOKEN or uses[s] > 1)
        return found

    @cached_property
    def _stores(self) -> dict[str, list[tuple[Unit, Path]]]:
        found: dict[str, list[tuple[Unit, Path]]] = {}
        for unit in (body.unit for body in self._graph.frames_of if body.parent is None):
            for path, value in unit.stores:
                found.setdefault(path[-1], []).append((unit, value.path))
        return found

    def runs_anothers_callback(self, edges: Sequence[Edge]) -> Edge | None:
        """A call of what an object keeps, whose target was only ever given to other objects."""
        for position, edge in enumerate(edges):
            holder, struct = keeper_of(edge)
            theirs = self.keeping(edge.callee.body, struct) if holder else None
            if theirs and are_apart(theirs, self.of(edge.caller, holder, edges[:position])):
                return edge
        return None

    def _keeping(self, callback: Body, struct: str) -> Places:
        """Of the objects of this type that are given the function."""
        return _all(self._given_to(*use, struct) for use in self._uses.get(callback.key, ()))

    def _given_to(self, body: Body, op: Call | MemoryOp | None, struct: str) -> Places:
        holders: list[Path] = []
        if type(op) is MemoryOp:
            holders = [op.path[:-1]] * (owner(op.path[-1]) == struct)
        elif type(op) is Call and op.has_receiver:
            holders = [op.args[0].path] * (pointee(op.args[0].type).name == struct)
        elif type(op) is Call:
            made = (pair for pair in body.unit.stores if pair[1].path == (op.result,))
            holders = [path for path, value in made if pointee(value.type).name == struct]
        frames = self._graph.frames_of[body].values()
        return _all(self.of(frame, holder) for frame in frames for holder in holders)

    @cached_property
    def _uses(self) -> dict[str, list[tuple[Body, Call | MemoryOp | None]]]:
        """Where each function is passed or stored. None stands for any other use."""
        found: dict[str, list[tuple[Body, Call | MemoryOp | None]]] = {}
        for body in self._graph.frames_of:
            for token, op in _callbacks_in(body):
                found.setdefault(token[2:], []).append((body, op))
            if body.parent is None:
                ops = (op for inner in body.unit.bodies for op in _callbacks_in(inner))
                flows = [flow for flow in body.unit.flows if flow[0][:2] in _CALLBACKS]
                stored = (
                    {(t, op.path[-1]) for t, op in ops if type(op) is MemoryOp} if flows else ()
                )
                for token, _ in (flow for flow in flows if flow not in stored):
                    found.setdefault(token[2:], []).append((body, None))
        return found


def keeper_of(edge: Edge) -> tuple[Path, str]:
    """If the call is of a function in some object's field: that object, and its type."""
    function = edge.invocation.function
    path = function.path if function else ()
    end = max((n for n, step in enumerate(path) if n and is_field(step)), default=0)
    return (path[:end], owner(path[end])) if end else ((), "")


def _callbacks_in(body: Body) -> Iterator[tuple[str, Call | MemoryOp]]:
    for op in body.ops():
        if type(op) is Call:
            yield from ((arg.source, op) for arg in op.args if arg.source[:2] in _CALLBACKS)
        elif type(op) is MemoryOp and op.value and op.value.source[:2] in _CALLBACKS:
            yield op.value.source, op


def _is_copy(body: Body, variable: Path) -> bool:
    assigns = (op for op in body.ops() if type(op) is Assign and op.rebinds)
    sources = (op.value for op in assigns if (op.variable,) == variable)
    return any(v.truth is not False and "".join(v.path) not in body.unit.made for v in sources)


def _stays_in_its_variable(body: Body, path: Path) -> bool:
    """It is no copy, and is not stored, sent or returned."""
    ops, unit = body.ops(), body.unit
    given = [value for _, value in unit.stores]
    given += (case.value for op in ops for case in communications(op) if case.value)
    given += (value for end in body.returns for value in end.values)
    return not _is_copy(body, path) and all(value.path != path for value in given)


def makes_its_entries(body: Body, struct: str) -> bool:
    """A method that makes objects of this type for its receiver to keep, as a cache does."""
    unit, top = body.unit, body.unit.bodies[0]
    kept = [value for path, value in unit.stores if path[0] in top.params[:1]]
    kept += (call.args[-1] for call in top.calls if call.name == "sync:Map.LoadOrStore")
    entries = (value.path for value in kept if pointee(value.type).name == struct)
    sources = (s for path in entries for s in (path, *unit.assigned.get("".join(path), ())))
    return top.is_method and any("".join(source) in unit.made for source in sources)

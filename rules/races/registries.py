"""Finds where objects are put into guarded state, for others to reach them through it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from rules.concurrency.ownership import Ownership
from rules.ir.ops import Assign, Body, MemoryOp, Op, Path, Value
from rules.locksets.call_graph import CallGraph, Edge
from rules.locksets.effects import Effects
from rules.locksets.reach import Route
from rules.locksets.state import Event
from rules.races.accesses import Access, Accesses, Location


class Write(NamedTuple):
    body: Body
    events: list[Event]
    value: Value | None


def _is_new(body: Body, path: Path) -> bool:
    return path[0] in body.unit.made and path[0] in body.locals


class Registries:
    def __init__(
        self, effects: Effects, graph: CallGraph, accesses: Accesses, ownership: Ownership
    ) -> None:
        self._ownership = ownership
        self._effects, self._graph, self._accesses = effects, graph, accesses

    def fields_above(self, body: Body, value: Value, edges: Sequence[Edge]) -> set[str]:
        """The steps by which a function, or its callers along `edges`, have come by a value."""
        identity, path, edges = self._effects.identity, value.path, list(edges)
        found = set(value.key_of)
        while path:
            found.update(path, identity.origin(body.unit, path))
            assigns = (op for op in body.ops() if type(op) is Assign and op.variable == path[0])
            found.update(step for op in assigns for step in (*op.value.path, *op.value.key_of))
            if not edges:
                break
            edge = edges.pop()
            body, path = edge.caller.body, identity.to_caller(path, edge.invocation)
        return found

    def listeners_on(self, route: Route) -> set[str]:
        """The steps by which the callbacks and listeners on a route have been found."""
        found = set()
        for depth, edge in enumerate(route.edges):
            call = edge.call
            if subject := call.callee or (call.dispatch == "method" and call.args[0]):
                found |= self.fields_above(edge.caller.body, subject, route.edges[:depth])
        return found

    def objects_in(self, body: Body, value: Value) -> list[Path]:
        """The object itself, the receiver of a method value, or what a closure has captured."""
        captured = body.unit.made.get("".join(value.path), {}).values()
        closures = (target.body for target in self._effects.values.functions([value.source]))
        roots = [(root,) for closure in closures for root in self._ownership.captures(closure)]
        return [path for path in (value.path, *captured, *roots) if path]

    def assignments(self, field: str) -> list[Write]:
        """Whether or not it has a lock beside it, and apart from those to a new object."""
        return self._assignments.get(field, [])

    @cached_property
    def _assignments(self) -> dict[str, list[Write]]:
        found: dict[str, list[Write]] = {}
        for body, flow in self._effects.flows.items():
            for event in flow.events:
                if type(op := event.op) is MemoryOp and op.write and not _is_new(body, op.path):
                    found.setdefault(op.path[-1], []).append(Write(body, [event], op.value))
        return found

    def _writes(self, field: str) -> Iterator[Access]:
        for location in (Location(field), Location(field, elements=True)):
            for access in self._accesses.at.get(location, ()):
                if access.write and not _is_new(access.body, access.path):
                    yield access

    def filings(self, fields: Iterable[str]) -> Iterator[Access]:
        """The writes that add to a collection, or set a field without taking its old value."""
        writes = (write for field in fields for write in self._writes(field))
        return (w for w in writes if self._inserts(w) or self.appends(w) or self._sets(w))

    def holds_of(self, write: Access | Write, cls: str) -> Iterator[Op]:
        """Its function's own, or those of the callers that lock for it."""
        frames = self._graph.frames_of[write.body].values()
        above = (edge.event for frame in frames for edge in frame.callers_past_forwarders())
        for event in write.events if write.events[0].holding(cls) else above:
            if hold := event.holding(cls):
                yield hold.op

    def appends(self, write: Access) -> bool:
        """`append(list[:i], list[i+1:]...)` writes the elements as well, and adds none."""
        beside = (a for a in self._accesses.in_body[write.body] if a.line == write.line)
        is_longer = write.stored is not None and write.stored.backed_by == write.path
        return is_longer and not any(a.write and a.location.elements for a in beside)

    def _inserts(self, write: Access) -> bool:
        return type(write.op) is MemoryOp and write.op.inserts

    def _sets(self, write: Access) -> bool:
        stored, shape = write.stored, self._effects.values.types.shape
        if not stored or stored.truth is False or write.location.elements:
            return False
        reads = (op for op in write.body.ops() if type(op) is MemoryOp and not op.write)
        leads_to = self._effects.control(write.body).leads_to
        is_swap = any(read.path == write.path and leads_to(read, write.op) for read in reads)
        return shape(stored.type) not in ("map", "slice") and not is_swap

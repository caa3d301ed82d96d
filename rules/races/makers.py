"""Recognises a function that is still setting up an object which it can't be proved to own."""

from __future__ import annotations

from functools import cached_property

from rules.concurrency.contexts import Contexts
from rules.concurrency.ownership import Ownership
from rules.concurrency.workers import Workers
from rules.ir.ops import Assign, Body, Call, MemoryOp, Op, Path, Unit
from rules.locksets.call_graph import CallGraph, Edge
from rules.locksets.effects import Effects
from rules.locksets.entry import EntryLocks
from rules.races.accesses import Access
from rules.races.protection import Chain
from rules.thresholds import FRAMES_ASKED_FOR_A_LOCK


class Makers:
    def __init__(
        self,
        effects: Effects,
        graph: CallGraph,
        contexts: Contexts,
        workers: Workers,
        ownership: Ownership,
        entry: EntryLocks,
    ) -> None:
        self._identity, self._ownership, self._entry = effects.identity, ownership, entry
        self._control, self._catalog = effects.control, effects.values.types.catalog
        self._graph, self._contexts, self._workers = graph, contexts, workers

    def has_idle_rivals(self, access: Access, chain: Chain, rivals: list[Access]) -> bool:
        """Its maker has yet to return it, and has shared it only with code that awaits work."""
        bodies, reached = {rival.body for rival in rivals}, self._contexts.reached_from
        running = [root for root in chain.sharing or () if not bodies.isdisjoint(reached(root))]
        maker = chain.top(access.body)
        if not running or not maker.result_types:
            return False
        return all(self._workers.serves_a_queue(r) or self._is_unserved(r, maker) for r in running)

    def _is_unserved(self, handler: Body, maker: Body) -> bool:
        """It has been put on a router, which the maker does not serve."""
        starts = self._contexts.starts_of(handler)
        calls = (call for body in maker.unit.bodies for call in body.calls if ":" in call.name)
        return (
            bool(starts)
            and all(self._contexts.is_route(go) and go.call.has_receiver for go in starts)
            and all(self._catalog.wait_kind(call.name) != "serve" for call in calls)
        )

    def are_of_its_making(self, access: Access, rivals: list[Access]) -> bool:
        """They all run for the object's maker, in workers that have ended before it goes on."""
        workers: set[Body] = set()
        starts = (
            (frame, rival.holder)
            for rival in rivals
            for frame in self._graph.frames_of[rival.body].values()
        )
        ways = list(dict.fromkeys(starts))
        seen = set(ways)
        for frame, holder in ways:
            is_open = frame.body.is_exported or frame.body in self._graph.escapes
            edges = [*frame.callers, *frame.started_by]
            if is_open or not (holder and edges) or len(ways) > FRAMES_ASKED_FOR_A_LOCK:
                return False
            if not all(map(self._workers.is_joined, frame.started_by)):
                return False
            workers.update(go.caller.body for go in frame.started_by)
            for edge in edges:
                outer = self._identity.to_caller(holder, edge.invocation)
                is_made = outer and self._ownership.is_new(edge.caller.body, outer[0])
                if is_made and not self._is_kept_to_itself(edge, outer):
                    return False
                if not is_made and (way := (edge.caller, outer)) not in seen:
                    seen.add(way)
                    ways.append(way)
        return bool(workers) and all(
            access.body not in self._contexts.reached_from(starter) for starter in workers
        )

    def _is_kept_to_itself(self, edge: Edge, holder: Path) -> bool:
        sharers = self._ownership.sharing(edge.caller.body, holder, edge.call)
        starts = (go for sharer in sharers or () for go in self._contexts.starts_of(sharer))
        return sharers is not None and all(map(self._workers.is_joined, starts))

    def is_of_a_locked_view(self, access: Access, cls: str) -> bool:
        """Its receiver points at the state, and is only ever made for a callback under the lock."""
        holder = access.holder
        is_view = access.body.is_method and len(holder) == 2 and holder[0] == access.body.params[0]
        makers = self._made_with.get(holder[1], ()) if is_view else ()
        return bool(makers) and all(self._is_lent_under(*maker, cls) for maker in makers)

    def _is_lent_under(self, unit: Unit, root: str, cls: str) -> bool:
        frames = (frame for body in unit.bodies for frame in self._graph.frames_of[body].values())
        calls = [
            event.op.dispatch == "value"
            and self._entry.surely_held(frame, event) & self._entry.bit(cls)
            for frame in frames
            for event in frame.events
            if type(event.op) is Call and any(arg.path == (root,) for arg in event.op.args)
            if event.op.mode != "go"
        ]
        returned = (
            value.path for body in unit.bodies for end in body.returns for value in end.values
        )
        return bool(calls) and all(calls) and (root,) not in returned

    @cached_property
    def _made_with(self) -> dict[str, list[tuple[Unit, str]]]:
        """For each field, the new objects that are given a value for it."""
        found: dict[str, list[tuple[Unit, str]]] = {}
        for unit in (body.unit for body in self._graph.frames_of if body.parent is None):
            for root, fields in unit.made.items():
                for field in fields:
                    found.setdefault(field, []).append((unit, root))
        return found

    def is_just_made(self, access: Access, chain: Chain) -> bool:
        """It is filed under a lock or a `Once` that is still held, or comes as `any`."""
        body, holder, at = access.body, access.holder, access.op
        if holder in body.unit.unboxed and len(holder) == 1:
            return True
        is_locked = all(e.holds for e in access.events) or any(
            self._entry.surely_held(edge.caller, edge.event) for edge in chain.edges
        )
        stops: list[tuple[Body, Path, Op]] = [(body, holder, at)]
        for edge in reversed(chain.edges):
            if not (holder := holder and self._identity.to_caller(holder, edge.invocation)):
                break
            stops.append((edge.caller.body, holder, edge.call))
        return (
            is_locked
            and chain.sharing is None
            and any(
                (len(path) == 1 and path[0] in maker.unit.made) or self._renews(maker, path, op)
                for maker, path, op in stops
            )
        )

    def _renews(self, body: Body, variable: Path, at: Op) -> bool:
        """Just before, with no branch in between, it has given the variable a new object."""
        block, position = self._control(body).place[at]
        for op in reversed(block.ops[:position]):
            given = (op.variable,) if type(op) is Assign else getattr(op, "path", ())
            if isinstance(op, Assign | MemoryOp) and op.value and given == variable:
                return len(op.value.path) == 1 and self._ownership.is_new(body, op.value.path[0])
        return False


def cleans_up_after_failing(chain: Chain) -> bool:
    """The object's maker has deferred this for when it returns an error, and so no object."""
    if chain.sharing is None or len(chain.edges) < 2:
        return False
    deferring, inner = chain.edges[:2]
    results = [type_.name for type_ in deferring.caller.body.result_types]
    on_failure = any(test.nil_check and is_set for test, is_set in inner.event.block.tests)
    return deferring.call.mode == "defer" and on_failure and "error" in results[1:]

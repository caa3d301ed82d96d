"""Recognises a function that is still setting up an object which it can't be proved to own."""

from __future__ import annotations

from functools import cache, cached_property
from itertools import starmap

from rules.concurrency.contexts import Contexts, is_group_wait
from rules.concurrency.ownership import OWNED, Ownership
from rules.concurrency.workers import Workers
from rules.ir.ops import Assign, Body, Call, LockOp, MemoryOp, Op, Path, Unit
from rules.locksets.call_graph import CallGraph
from rules.locksets.effects import Effects
from rules.locksets.entry import EntryLocks
from rules.pointers.identity import is_hidden
from rules.races.accesses import Access
from rules.races.protection import Chain
from rules.symbols.types import owner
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
        self._holds_drafts = cache(self._only_holds_drafts)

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
                if is_made and not self._is_kept_to_itself(edge.caller.body, outer, edge.call):
                    return False
                if not is_made and (way := (edge.caller, outer)) not in seen:
                    seen.add(way)
                    ways.append(way)
        return bool(workers) and all(
            access.body not in self._contexts.reached_from(starter) for starter in workers
        )

    def is_filled_by_workers(self, access: Access, chain: Chain, rivals: list[Access]) -> bool:
        """A goroutine works on its starter's new object, and is awaited before others get that."""
        go, holder = chain.started, access.holder
        if go is None or not self._workers.is_joined(go):
            return False
        for edge in reversed((go, *chain.edges)):
            holder = holder and self._identity.to_caller(holder, edge.invocation)
        maker = go.caller.body
        waits = filter(is_group_wait, maker.calls)
        args = (arg for body in maker.unit.bodies for call in body.calls for arg in call.args)
        parts = (path for fields in maker.unit.made.values() for path in fields.values())
        is_passed_on = holder in (*parts, *(arg.path for arg in args))
        users = self._contexts.reached_from(maker) if is_passed_on else {*maker.unit.bodies}
        return (
            len(holder) == 1
            and all(self._is_kept_to_itself(maker, holder, at) for at in (go.call, *waits))
            and users.isdisjoint(rival.body for rival in rivals)
        )

    def _is_kept_to_itself(self, maker: Body, holder: Path, at: Op) -> bool:
        sharers = self._ownership.sharing(maker, holder, at)
        starts = (go for sharer in sharers or () for go in self._contexts.starts_of(sharer))
        return sharers is not None and all(map(self._workers.is_joined, starts))

    def is_of_a_draft(self, access: Access) -> bool:
        """Its receiver is a builder: it keeps a new object only to fill it in and hand it over."""
        body, holder, types = access.body, access.holder, self._identity.types
        if not (body.is_method and len(holder) == 2 and holder[0] == body.params[0]):
            return False
        field = holder[1]
        # An owner with a getter looks much the same, but its methods don't return their receiver.
        is_chained = any(v.path == holder[:1] for end in body.returns for v in end.values)
        is_plain = is_hidden(field) and owner(field) not in types.own_locks
        return (
            is_plain
            and types.declared_type(field).kind == "pointer"
            and not any(root.started_by for root in self._contexts.all_roots(body))
            and self._holds_drafts(field, is_chained)
        )

    def _only_holds_drafts(self, field: str, is_chained: bool) -> bool:
        """It gets new objects, and only who lets one go locks it or passes it to a function."""
        package, is_handed_over = field.rpartition(":")[0], False
        given = [
            (unit.bodies[0], unit.made[root][field])
            for unit, root in self._made_with.get(field, ())
        ]
        for body in (b for b in self._graph.frames_of if b.unit.source.package == package):
            uses = [op for op in body.ops() if type(op) is MemoryOp and op.path[-1] == field]
            stored = (use.value for use in uses if use.value and use.value.truth is not False)
            given += ((body, value.path) for value in stored)
            lets_go = bool(uses) and uses[-1].write and not uses[0].write
            passed = [value.path for call in body.calls for value in call.args]
            passed += (op.lock.path[:-1] for op in body.ops() if type(op) is LockOp)
            if not lets_go and any(field in _origins(body, path) for path in passed):
                return False
            ends = (value.path for end in body.returns for value in end.values)
            is_given = any(field in _origins(body, path) for path in (*ends, *passed))
            is_handed_over |= is_given and (lets_go or is_chained)
        return is_handed_over and bool(given) and all(starmap(self._stays_owned, given))

    def _stays_owned(self, body: Body, path: Path) -> bool:
        sharings = (self._ownership.of_variable(body, path[0], end) for end in body.returns)
        is_new = len(path) == 1 and self._ownership.is_new(body, path[0])
        return is_new and all(sharing == OWNED for sharing in sharings)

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


def _origins(body: Body, path: Path) -> set[str]:
    """The last step of a path, or of those that a variable is assigned from."""
    return {each[-1] for each in body.unit.assigned.get("".join(path), [path]) if each}


def cleans_up_after_failing(chain: Chain) -> bool:
    """The object's maker has deferred this for when it returns an error, and so no object."""
    if chain.sharing is None or len(chain.edges) < 2:
        return False
    deferring, inner = chain.edges[:2]
    results = [type_.name for type_ in deferring.caller.body.result_types]
    on_failure = any(test.nil_check and is_set for test, is_set in inner.event.block.tests)
    return deferring.call.mode == "defer" and on_failure and "error" in results[1:]

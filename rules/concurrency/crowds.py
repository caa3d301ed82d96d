"""Tells when many runs of one goroutine, such as one for each connection, share an object.

`contexts` only knows that the goroutine's own object has one of it at a time.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import takewhile

from rules.concurrency.contexts import Contexts, is_group_wait, is_handler
from rules.ir.builder import NO_VALUE
from rules.ir.ops import Assign, Body, ChannelOp, MemoryOp, Op, Path
from rules.locksets.call_graph import CallGraph, Edge, Frame
from rules.locksets.traversal import reachable
from rules.pointers.identity import Identity, is_field
from rules.symbols.types import owner, pointee


class Crowds:
    """A `state` is the path to a field or a package variable, as some function names it."""

    def __init__(self, graph: CallGraph, contexts: Contexts, identity: Identity) -> None:
        self._graph, self._contexts, self._identity = graph, contexts, identity
        self._shared = cache(self._shared_parts)
        self._is_one_of_many = cache(self._has_many_runs)

    def share(self, body: Body, state: Path) -> bool:
        """Many runs of the goroutine that gets here have this very state."""
        return False in self._shared(body, state)

    def may_be_of_a_peer(self, body: Body, state: Path) -> bool:
        """It is in an object out of a collection that they all have."""
        return True in self._shared(body, state)

    def _shared_parts(self, body: Body, state: Path) -> set[bool]:
        """For each way on which it is shared, whether that is by way of a collection."""
        if len(state) == 1 and ":" not in state[0]:
            return set()
        start = self._identity.origin(body.unit, state)
        ways = ((frame, start) for frame in self._graph.frames_of[body].values())
        found = set()
        for frame, path in reachable(ways, self._in_callers):
            fixed = tuple(takewhile(is_field, path))
            is_many = any(self._is_one_of_many(go, fixed) for go in frame.started_by)
            is_many |= self._is_kept_in_a_collection(fixed) and any(
                e.caller.started_by and self._contexts.wrapped_by(e.caller.body) is e.call
                for e in frame.callers
            )
            if is_many or self.is_kept_between_requests(frame.body, fixed):
                found.add(fixed != path)
        return found

    def is_kept_between_requests(self, body: Body, state: Path) -> bool:
        """Each run of a handler has the same receiver and variables."""
        root = state[0]
        is_captured = body.receives(root) and root not in body.params
        is_kept = root in body.params[:1] if body.is_method else is_captured
        return (":" in root or is_kept) and self._graph.serves_requests(body)

    def _in_callers(self, way: tuple[Frame, Path]) -> Iterator[tuple[Frame, Path]]:
        frame, path = way
        for edge in frame.callers:
            if outer := () if edge.doubt else self._identity.to_caller(path, edge.invocation):
                yield edge.caller, self._identity.origin(edge.caller.body.unit, outer)

    def _has_many_runs(self, go: Edge, state: Path) -> bool:
        if len(state) == 1 and ":" not in state[0]:
            return False
        return self._is_kept_in_a_collection(state) or self._is_started_for_each(go, state)

    def _is_kept_in_a_collection(self, state: Path) -> bool:
        """Its object points back at an owner, which keeps a map or a slice of such objects."""
        if len(state) < 3 or state[1] not in self._identity.owner_pointers:
            return False
        types, own = self._identity.types, owner(state[1])
        kept = types.program.fields(self._identity.owner_pointers[state[1]])
        collections = (types.underlying(t) for _, t in kept if types.shape(t) in ("map", "slice"))
        return any(pointee(part).name == own for type_ in collections for part in type_.args)

    def _is_started_for_each(self, go: Edge, state: Path) -> bool:
        """Something leads to the `go` again and again, with the same state."""
        ways = [*self._above([go], state)]
        seen = set(ways)
        for edge, path in ways:
            frame = edge.caller
            if self._keeps_to_one(edge, path) or _is_nameless(frame.body, path[0]):
                continue
            if self._contexts.repeats(edge, path[:-1]) or self._files_an_entry(frame, path):
                return True
            if any(self._above([*filter(is_handler, frame.started_by)], path)):
                return True
            direct = [e for e in (*frame.callers, *frame.started_by) if not e.invocation.indirect]
            above = [way for way in self._above(direct, path) if way not in seen]
            if self._has_twins(above):
                return True
            ways += above
            seen.update(above)
        return False

    def _above(self, edges: list[Edge], path: Path) -> Iterator[tuple[Edge, Path]]:
        for edge in edges:
            outer = () if edge.doubt else self._identity.to_caller(path, edge.invocation)
            if outer and all(map(is_field, outer)):
                yield edge, outer

    def _has_twins(self, ways: list[tuple[Edge, Path]]) -> bool:
        """One function always makes two of these calls, with the same state."""
        sure = (
            way for way in ways if not way[0].event.block.tests and not self._keeps_to_one(*way)
        )
        calls = {(edge.caller.body, path, edge.call) for edge, path in sure}
        return any(count > 1 for count in Counter(call[:2] for call in calls).values())

    def _keeps_to_one(self, onward: Edge, state: Path) -> bool:
        """The caller goes on only at times, notes the goroutine, or stops the last one."""
        frame, block = onward.caller, onward.event.block
        counts = (use for test, _ in block.tests for use in test.uses if type(use) is MemoryOp)
        if not block.loop and (block.is_branch or any(use.counts for use in counts)):
            return True
        events = [event for event in frame.events if not block.loop or event.block.loop]
        helpers = (
            e.callee for e in frame.calls if e.callee is not onward.callee and e.event in events
        )
        workers = (self._identity.forwarders.worker(helper.body) for helper in helpers)
        inner = [op for worker in workers for op in worker.ops()]
        own = [event.op for event in events]
        return any(_notes(op, state) for op in (*own, *inner)) or any(
            is_group_wait(op) or type(op) is ChannelOp
            for op in (inner if block.loop else (*own, *inner))
        )

    def _files_an_entry(self, frame: Frame, state: Path) -> bool:
        """It enters something in a map beside the state, under a key that it is given."""
        body = frame.body
        return any(
            type(op) is MemoryOp
            and op.inserts
            and op.path[:-2] == state[:-1]
            and op.path[-1][1:-1] in body.params
            for op in body.ops()
        )


def _is_nameless(body: Body, root: str) -> bool:
    """It is made inside another object, so perhaps anew at each turn."""
    named = (op.value.path for op in body.ops() if type(op) is Assign)
    return root[0] == "%" and (root,) not in named


def _notes(op: Op, state: Path) -> bool:
    """It sets a plain field of the state's type, or a package variable beside the state."""
    if type(op) is not MemoryOp or not op.write or op.value is NO_VALUE:
        return False
    if len(state) == 1:
        return len(op.path) == 1 + op.atomic and ":" in op.path[0]
    return any(owner(step) == owner(state[-1]) for step in op.path[-1 - op.atomic :])

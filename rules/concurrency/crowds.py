"""Tells when many runs of one goroutine, such as one for each connection, share an object.

`contexts` only knows that the goroutine's own object has one of it at a time.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from rules.concurrency.contexts import Contexts, is_group_wait, is_handler
from rules.ir.builder import NO_VALUE
from rules.ir.ops import Assign, Body, ChannelOp, MemoryOp, Op, Path
from rules.locksets.call_graph import CallGraph, Edge, Frame
from rules.pointers.identity import Identity, is_field
from rules.symbols.types import owner, pointee


class Crowds:
    def __init__(self, graph: CallGraph, contexts: Contexts, identity: Identity) -> None:
        self._graph, self._contexts, self._identity = graph, contexts, identity
        self.share = cache(self._share)

    def _share(self, body: Body, state: Path) -> bool:
        """`state` is a field or a package variable, as `body` names it."""
        if len(state) == 1 and ":" not in state[0]:
            return False
        ways = [(frame, state) for frame in self._graph.frames_of[body].values()]
        for frame, path in ways:
            if frame.started_by and self._is_one_of_a_collection(path):
                return True
            if any(self._is_started_for_each(go, path) for go in frame.started_by):
                return True
            above = ((caller, outer) for _, caller, outer in self._above(frame.callers, path))
            ways += (way for way in above if way not in ways)
        return False

    def _above(self, edges: list[Edge], path: Path) -> Iterator[tuple[Edge, Frame, Path]]:
        for edge in edges:
            outer = () if edge.doubt else self._identity.to_caller(path, edge.invocation)
            if outer and all(map(is_field, outer)):
                yield edge, edge.caller, outer

    def _is_one_of_a_collection(self, state: Path) -> bool:
        """Its object points back at an owner, which keeps a map or a slice of such objects."""
        if len(state) < 3 or state[1] not in self._identity.owner_pointers:
            return False
        types, own = self._identity.types, owner(state[1])
        kept = types.program.fields(self._identity.owner_pointers[state[1]])
        collections = (types.underlying(t) for _, t in kept if types.shape(t) in ("map", "slice"))
        return any(pointee(part).name == own for type_ in collections for part in type_.args)

    def _is_started_for_each(self, go: Edge, state: Path) -> bool:
        """A loop or a handler leads to the `go` again and again, with the same state."""
        given = {arg.path for arg in go.call.args} - {state[:-1]}
        if not (given or go.callee.body.parent or len(state) > 2):
            return False
        ways = [*self._above([go], state)]
        for edge, frame, path in ways:
            if self._contexts.repeats(edge, path[:-1]):
                return not (_keeps_to_one(frame, path, edge) or _is_nameless(frame.body, path[0]))
            if not _keeps_to_one(frame, path, edge):
                handlers = [start for start in frame.started_by if is_handler(start)]
                if any(self._above(handlers, path)):
                    return True
                starts = [start for start in frame.started_by if not start.invocation.indirect]
                calls = [call for call in frame.callers if not call.invocation.indirect]
                ways += [way for way in self._above(calls + starts, path) if way not in ways]
        return False


def _is_nameless(body: Body, root: str) -> bool:
    """It is made inside another object, so perhaps anew at each turn."""
    named = (op.value.path for op in body.ops() if type(op) is Assign)
    return root[0] == "%" and (root,) not in named


def _keeps_to_one(frame: Frame, state: Path, onward: Edge) -> bool:
    """It or a helper notes the goroutine beside the state, or stops or awaits the last one."""
    loop = onward.event.block.loop
    events = [event for event in frame.events if loop is None or event.block.loop]
    helpers = (e.callee for e in frame.calls if e.call is not onward.call and e.event in events)
    inner = [event.op for helper in helpers for event in helper.events]
    own = [event.op for event in events]
    return any(_notes(op, state) for op in (*own, *inner)) or any(
        is_group_wait(op) or type(op) is ChannelOp for op in (inner if loop else (*own, *inner))
    )


def _notes(op: Op, state: Path) -> bool:
    """It sets a plain field of the state's type, or a package variable beside the state."""
    if type(op) is not MemoryOp or not op.write or op.value is NO_VALUE:
        return False
    if len(state) == 1:
        return len(op.path) == 1 + op.atomic and ":" in op.path[0]
    return any(owner(step) == owner(state[-1]) for step in op.path[-1 - op.atomic :])

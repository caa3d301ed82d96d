"""Finds writes that several goroutines, started in one loop, all make to the same object."""

from __future__ import annotations

from rules.ir.ops import Call, ChannelOp, Loop, Op, Path, Select
from rules.locksets.call_graph import CallGraph, Edge, Frame
from rules.pointers.identity import Identity, is_field
from rules.races.accesses import Access
from rules.races.protection import Chain

_MOST_CALLS_DOWN = 2


class FanOut:
    def __init__(self, graph: CallGraph, identity: Identity) -> None:
        self._graph, self._identity = graph, identity

    def chain_to(self, write: Access) -> Chain | None:
        """From the `go` down to the write, with no lock at all on the way."""
        if any(event.holds for event in write.events) or not write.holder:
            return None
        frames = self._graph.frames_of[write.body].values()
        running = (frame for frame in frames if write.events[0] in frame.events)
        return next(filter(None, (self._climb(f, write.holder, ()) for f in running)), None)

    def _climb(self, frame: Frame, holder: Path, edges: tuple[Edge, ...]) -> Chain | None:
        for go in frame.started_by:
            outer = self._identity.to_caller(holder, go.invocation)
            if not go.doubt and outer and _is_same_each_turn(go, outer) and _overlaps(go):
                return Chain(edges, None, go)
        for edge in frame.callers if len(edges) < _MOST_CALLS_DOWN else ():
            if edge.doubt or edge.event.holds or edge.invocation.indirect:
                continue
            outer = self._identity.to_caller(holder, edge.invocation)
            if outer and (chain := self._climb(edge.caller, outer, (edge, *edges))):
                return chain
        return None


def _is_same_each_turn(go: Edge, holder: Path) -> bool:
    starter = go.caller.body
    is_given = holder[0] in starter.params and holder[0] not in starter.unit.reassigned
    return is_given and all(map(is_field, holder[1:]))


def _overlaps(go: Edge) -> bool:
    """The loop goes on to its next turn without waiting."""
    loop = go.event.block.loop
    if loop is None or loop.count == 1:
        return False
    blocks = [block for block in go.caller.body.blocks if _is_inside(block.loop, loop)]
    goes_on = any(target in blocks for target, _, _ in go.event.block.exits)
    return goes_on and not any(_waits(op) for block in blocks for op in block.ops)


def _is_inside(inner: Loop | None, outer: Loop) -> bool:
    return inner is not None and (inner is outer or _is_inside(inner.outer, outer))


def _waits(op: Op) -> bool:
    if type(op) is Call:
        return op.name.endswith("Group.Wait")
    return type(op) is Select or (type(op) is ChannelOp and op.action == "receive")

"""Tells when the runs of some functions never overlap, though more than one place starts them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from rules.concurrency.contexts import Contexts
from rules.concurrency.ownership import Ownership
from rules.ir.control_flow import is_deferred
from rules.ir.ops import Body, Path
from rules.locksets.call_graph import CallGraph, Edge, Frame
from rules.locksets.effects import Effects
from rules.locksets.traversal import reachable
from rules.thresholds import CALLS_TO_A_PART

_TIMER = "time:AfterFunc"
_SINGLE_FLIGHT = "singleflight:Group.Do"


class Turns:
    def __init__(
        self, effects: Effects, graph: CallGraph, contexts: Contexts, ownership: Ownership
    ) -> None:
        self._control, self._identity = effects.control, effects.identity
        self._graph, self._contexts, self._ownership = graph, contexts, ownership
        self._maker = cache(self._maker_above)

    def runner(self, bodies: Iterable[Body], state: Path) -> Body | None:
        """The goroutine that alone runs them on this state, once its starter has done so."""
        bodies = list(bodies)
        if root := self._contexts.sole_goroutine(bodies):
            return root
        if not all(any(r.started_by for r in self._contexts.of(body) or ()) for body in bodies):
            return None
        frames = [frame for body in bodies for frame in self._graph.frames_of[body].values()]
        above = reachable(frames, self._callers_that_can_overlap)
        roots = [frame for frame in above if frame.started_by or self._contexts.is_entry(frame)]
        if len(roots) != 1 or not (root_frame := roots[0]).started_by:
            return None
        is_of_an_object = len(state) == 2 and ":" not in state[0]
        is_alone = (
            self._contexts.runs_once(root_frame)
            or self._sets_its_timer_last(root_frame, above)
            or (is_of_an_object and self._has_an_object_each(root_frame, bodies))
        )
        return root_frame.body if is_alone and root_frame.body not in self._graph.escapes else None

    def _callers_that_can_overlap(self, frame: Frame) -> list[Frame]:
        return [edge.caller for edge in frame.callers if not self._is_a_first_run(edge)]

    def _is_a_first_run(self, call: Edge) -> bool:
        """The caller then starts the goroutine that makes the later ones, on the same object."""
        leads_to, own = self._control(call.caller.body).leads_to, _receiver(call)
        starts = (go for go in call.caller.starts if own and _receiver(go) == own)
        starts = (go for go in starts if not go.event.block.is_branch)
        is_once = not (is_deferred(call.call) or call.event.block.loop)
        return is_once and any(
            leads_to(call.call, go.call)
            and self._contexts.is_service(go.callee)
            and call.callee.body in self._contexts.called_from(go.callee.body)
            for go in starts
        )

    def _sets_its_timer_last(self, root: Frame, above: set[Frame]) -> bool:
        """One place starts the chain, and each run asks for the next when its work is done."""
        starts, can_follow = root.started_by, self._control(root.body).can_follow
        again = [go for go in starts if go.caller is root]
        work = [edge.call for edge in root.calls if edge.callee in above]
        return (
            (len(again), len(starts)) == (1, 2)
            and all(go.call.name == _TIMER and not go.event.block.loop for go in starts)
            and bool(work)
            and not again[0].event.block.is_branch
            and not any(can_follow(again[0].call, call) for call in work)
        )

    def _has_an_object_each(self, root: Frame, bodies: list[Body]) -> bool:
        """Each `go` is for an object that its starter has just made, and that the run keeps to."""
        starts = [(go, go.caller.body, _receiver(go)) for go in root.started_by]
        are_new = all(
            len(own) == 1 and self._ownership.is_new(body, own[0]) and not go.event.block.loop
            for go, body, own in starts
        )
        are_apart = len({(body, own) for _, body, own in starts}) == len(starts)
        frames = (frame for body in bodies for frame in self._graph.frames_of[body].values())
        calls = (edge for frame in frames for edge in frame.callers)
        stays = all(e.caller is root and _receiver(e) == (*root.body.params[:1],) for e in calls)
        return are_new and are_apart and stays

    def is_single_flight(self, body: Body, *, any_key: bool) -> bool:
        """Runs with different keys overlap, which does no harm if each has an entry of its own."""
        frames = self._graph.frames_of[body].values()
        calls = [edge.call for frame in frames for edge in (*frame.callers, *frame.started_by)]
        return bool(calls) and all(
            call.name.endswith(_SINGLE_FLIGHT) and (any_key or call.args[1].constant is not None)
            for call in calls
        )

    def maker_that_runs(self, body: Body, holder: Path) -> Body | None:
        """The function that made the object, if plain calls from there are the only way here."""
        return self._maker(body, holder[0], CALLS_TO_A_PART) if len(holder) == 1 else None

    def _maker_above(self, body: Body, root: str, depth: int) -> Body | None:
        if root in body.unit.reassigned:
            return None
        if root not in body.params:
            return body if self._ownership.is_new(body, root) else None
        frames = self._graph.frames_of[body].values()
        is_open = body.is_exported or body.parent or body in self._graph.escapes
        if is_open or not depth or any(frame.started_by for frame in frames):
            return None
        makers: set[Body | None] = set()
        for edge in (edge for frame in frames for edge in frame.callers):
            outer = self._identity.to_caller((root,), edge.invocation)
            is_plain = len(outer) == 1 and not edge.invocation.indirect
            makers.add(self._maker(edge.caller.body, outer[0], depth - 1) if is_plain else None)
            if None in makers:
                return None
        return makers.pop() if len(makers) == 1 else None


def _receiver(edge: Edge) -> Path:
    is_plain = edge.call.has_receiver and not edge.invocation.indirect
    return edge.call.args[0].path if is_plain else ()

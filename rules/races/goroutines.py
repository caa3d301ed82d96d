"""Tells which goroutines can run a function, and when."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from rules.ir.ops import Body
from rules.locksets.call_graph import CallGraph, Edge
from rules.races.protection import Chain

_MOST_FRAMES_SEEN = 60
_MOST_WRAPPERS = 4
_START_UP = ("init", "initialize", "onstart", "open")


class Goroutines:
    def __init__(self, graph: CallGraph) -> None:
        self._graph = graph
        self._root = cache(self._only_root)

    def owns(self, body: Body, others: Iterable[Body]) -> bool:
        """Whether `body` and all the others run only in one and the same goroutine."""
        root = self._root(body)
        return root is not None and all(self._root(other) is root for other in others)

    def is_started(self, body: Body) -> bool:
        return any(frame.started_by for frame in self._graph.frames_of[body].values())

    def starts(self, starter: Body, after: int, body: Body) -> bool:
        """Whether `body` runs only as a goroutine that `starter` starts below a line."""
        frames = self._graph.frames_of[body].values()
        edges = [edge for frame in frames for edge in (*frame.started_by, *frame.callers)]
        if body.parent and edges and not any(frame.started_by for frame in frames):
            return self.starts(starter, after, body.parent)
        return bool(edges) and all(
            e.caller.body is starter and e in e.caller.starts and e.call.line > after for e in edges
        )

    def start_of(self, chain: Chain, body: Body) -> Edge | None:
        """The one `go` above a chain of calls to `body`."""
        frames = [chain.edges[0].caller] if chain.edges else [*self._graph.frames_of[body].values()]
        for _ in range(_MOST_WRAPPERS):
            ways_in = [edge for frame in frames for edge in (*frame.started_by, *frame.callers)]
            if chain.started or len(ways_in) != 1:
                break
            if ways_in[0] in ways_in[0].caller.starts:
                return ways_in[0]
            frames = [ways_in[0].caller]
        return chain.started

    def precedes(self, body: Body, line: int, go: Edge) -> bool:
        """Whether a line runs only in the starter, or in a helper of it, above the `go`."""
        if body is go.caller.body:
            return line < go.call.line
        frames = self._graph.frames_of[body].values()
        edges = [edge for frame in frames for edge in frame.callers]
        is_called_only = bool(edges) and not any(frame.started_by for frame in frames)
        return is_called_only and all(
            edge.caller.body is go.caller.body and edge.call.line < go.call.line for edge in edges
        )

    def runs_only_below(self, body: Body, top: Body) -> bool:
        """Every call of `body` comes from `top`, directly or through helpers."""
        pending = list(self._graph.frames_of[body].values())
        seen = set(pending)
        while pending and len(seen) <= _MOST_FRAMES_SEEN:
            frame = pending.pop()
            if frame.body is not top:
                if frame.started_by or not frame.callers or frame.body in self._graph.escapes:
                    return False
                pending += dict.fromkeys(e.caller for e in frame.callers if e.caller not in seen)
                seen.update(pending)
        return not pending

    def runs_only_at_start(self, body: Body) -> bool:
        """Every way in leads through an `Init` or `Open`, which waits for what it starts."""
        pending = list(self._graph.frames_of[body].values())
        seen = set(pending)
        while pending and len(seen) <= _MOST_FRAMES_SEEN:
            frame = pending.pop()
            if not frame.body.parent and frame.body.name.rpartition(".")[2].lower() in _START_UP:
                continue
            edges = [*frame.callers, *frame.started_by]
            if not edges or not all(map(_is_awaited, frame.started_by)):
                return False
            pending += dict.fromkeys(e.caller for e in edges if e.caller not in seen)
            seen.update(pending)
        return not pending

    def _only_root(self, body: Body) -> Body | None:
        pending = list(self._graph.frames_of[body].values())
        seen, roots = set(pending), set()
        while pending and len(seen) <= _MOST_FRAMES_SEEN:
            frame = pending.pop()
            if frame.started_by:
                if frame.body.parent and any(edge.event.block.loop for edge in frame.started_by):
                    return None
                starters = [body for body, _ in {(e.caller.body, e.call) for e in frame.started_by}]
                if len(starters) > len(set(starters)):
                    return None
                roots.add(frame.body)
            elif not frame.callers:
                return None
            for edge in frame.callers:
                if edge.caller not in seen:
                    seen.add(edge.caller)
                    pending.append(edge.caller)
        return roots.pop() if len(roots) == 1 and not pending else None


def _is_awaited(go: Edge) -> bool:
    later = (call for call in go.caller.body.calls if call.line > go.call.line)
    return any(call.name.endswith("Group.Wait") for call in later)

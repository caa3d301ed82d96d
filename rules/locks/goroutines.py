"""Tells when some state is only ever used by one goroutine."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from rules.go.ops import Body
from rules.locks.graph import Graph

_MOST_FRAMES_SEEN = 60


class Goroutines:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._root = cache(self._only_root)

    def owns(self, body: Body, others: Iterable[Body]) -> bool:
        """Whether `body` and all the others run only in one and the same goroutine."""
        root = self._root(body)
        return root is not None and all(self._root(other) is root for other in others)

    def _only_root(self, body: Body) -> Body | None:
        pending = list(self._graph.frames_of[body].values())
        seen, roots = set(pending), set()
        while pending and len(seen) <= _MOST_FRAMES_SEEN:
            frame = pending.pop()
            if frame.started_by:
                if frame.body.parent and any(edge.event.block.loop for edge in frame.started_by):
                    return None
                roots.add(frame.body)
            elif not frame.callers:
                return None
            for edge in frame.callers:
                if edge.caller not in seen:
                    seen.add(edge.caller)
                    pending.append(edge.caller)
        return roots.pop() if len(roots) == 1 and not pending else None

"""The evidence of `blocking-under-lock`: one hold of a lock, and one wait that it leads to."""

from __future__ import annotations

from dataclasses import dataclass

from rules.blocking.standoffs import Standoff
from rules.blocking.victims import User
from rules.blocking.waits import Wait
from rules.checks.analysis import Analysis
from rules.locksets.call_graph import Edge, Frame
from rules.locksets.reach import Route
from rules.locksets.state import Event, Hold


@dataclass(slots=True)
class Stall:
    frame: Frame
    event: Event
    hold: Hold
    wait: Wait
    edge: Edge | None
    doubt: int
    seconds: float | None = None
    bound: float = 0
    """Like `seconds`, but infinite for a known wait in an unknown number of turns."""
    standoff: Standoff | None = None
    victim: User | None = None
    detour: Route | None = None
    """The way through another callback than the nearest, or round a line that is ruled out."""
    earlier: tuple[tuple[str, float | None], ...] = ()
    """The kind and length of what the function already waited for under this lock, in the base."""

    def route(self, analysis: Analysis) -> Route | None:
        if self.detour:
            return self.detour
        if self.edge is None:
            return Route((), self.frame, self.event)
        return analysis.waiting.route(self.edge, self.hold.lock.cls, self.wait, self.doubt)

"""Finds the goroutines of a dump that could end a wait on a channel, a WaitGroup or a Cond."""

from __future__ import annotations

from collections import defaultdict
from functools import cache

from rules.blocking.signals import Signal
from rules.blocking.waits import Wait
from rules.checks.analysis import Analysis
from rules.diagnosis.goroutines import Goroutine
from rules.diagnosis.positions import Position
from rules.ir.ops import Body, Op

_MOST_CALLS_AWAY = 4
_KEPT_OF_ONE_STACK = 2


class Partners:
    def __init__(self, analysis: Analysis, goroutines: list[Goroutine]) -> None:
        self._analysis = analysis
        self._at: defaultdict[Position, list[Goroutine]] = defaultdict(list)
        for goroutine in goroutines:
            if goroutine.has_stack and len(self._at[goroutine.position]) < _KEPT_OF_ONE_STACK:
                self._at[goroutine.position].append(goroutine)
        self._heading_for = cache(self._on_their_way)

    def of(self, goroutine: Goroutine) -> list[Goroutine]:
        wait = goroutine.position.wait
        if wait is None or wait.has_timeout or goroutine.state.startswith("runn"):
            return []
        return [other for other in self._heading_for(wait) if other is not goroutine]

    def signals(self, wait: Wait) -> list[Signal]:
        return [signal for on in wait.on for signal in self._analysis.signals.enders(wait, *on)]

    def _on_their_way(self, wait: Wait) -> list[Goroutine]:
        """One that already waits at the other end, or at this one, is no help."""
        signals = self.signals(wait)
        ways = _ways_to(signals)
        ends = {wait.op, *(signal.event.op for signal in signals if signal.event)}
        return [
            goroutine
            for position, goroutines in self._at.items()
            if not (position.wait and position.wait.op in ends) and self._leads(position, ways)
            for goroutine in goroutines
        ]

    def _leads(self, position: Position, ways: dict[Body, set[Op | None]]) -> bool:
        for site in position.sites:
            for way in ways.get(site.body, ()):
                control = self._analysis.effects.control(site.body)
                if not (way and site.ops) or any(control.can_follow(op, way) for op in site.ops):
                    return True
        return False


def _ways_to(signals: list[Signal]) -> dict[Body, set[Op | None]]:
    """In each function, what gives a signal or calls something that does. None is its return."""
    ways: defaultdict[Body, set[Op | None]] = defaultdict(set)
    for signal in signals:
        ways[signal.frame.body].add(signal.event.op if signal.event else None)
    frames = {signal.frame for signal in signals}
    for _ in range(_MOST_CALLS_AWAY):
        edges = [edge for frame in frames for edge in frame.callers]
        frames = {edge.caller for edge in edges if edge.call not in ways[edge.caller.body]}
        for edge in edges:
            ways[edge.caller.body].add(edge.call)
    return ways

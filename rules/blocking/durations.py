"""How long a wait can keep a lock, counting the loops and the arguments on the way to it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from rules.blocking.backoff import backoff_sleeps
from rules.blocking.waits import Wait, seconds_of
from rules.ir.constants import amount, number
from rules.ir.ops import Value
from rules.locksets.call_graph import Edge
from rules.locksets.reach import Route
from rules.locksets.state import Event, Hold


def total_seconds(wait: Wait, route: Route, hold: Hold) -> float | None:
    seconds = once(wait, route)
    for count in turns(route, hold):
        if seconds is None or count is None:
            return None
        seconds *= count
    return None if seconds == math.inf else seconds


def once(wait: Wait, route: Route) -> float | None:
    """None if it is unknown, and infinite if it is known to have no limit."""
    if wait.seconds is not None or wait.duration is None:
        return wait.seconds
    value = _as_given(wait.duration, route.edges)
    if wait.endless_at_zero and number(value.constant) == 0:
        return math.inf
    sleeps = backoff_sleeps(value.constant)
    return seconds_of(value) if sleeps is None else sum(sleeps)


def turns(route: Route, hold: Hold) -> Iterator[int | None]:
    """Of each loop that repeats the wait within one hold of the lock."""
    events: list[Event] = [*(edge.event for edge in route.edges), route.event]
    for position, event in enumerate(events):
        loop = event.block.loop
        while loop and (position or not loop.line <= hold.op.line <= loop.end):
            given = _as_given(Value(variable=loop.counted_by), route.edges[:position])
            yield amount(given.constant) if loop.count is None else loop.count
            loop = loop.outer


def _as_given(value: Value, calls: Sequence[Edge]) -> Value:
    """The outermost argument that a parameter stands for."""
    for edge in reversed(calls):
        params = edge.callee.body.params
        if value.variable not in params or value.variable in edge.callee.body.unit.reassigned:
            break
        position = params.index(value.variable) - edge.invocation.target.bound
        if edge.invocation.indirect or not 0 <= position < len(edge.call.args):
            break
        value = edge.call.args[position]
    return value

"""How long a wait can keep a lock, counting the loops and the arguments on the way to it."""

from __future__ import annotations

import math
from collections.abc import Iterator

from rules.blocking.backoff import backoff_sleeps
from rules.blocking.waits import Wait, seconds_of
from rules.ir.constants import number
from rules.ir.ops import Loop, Value
from rules.locksets.reach import Route
from rules.locksets.state import Event, Hold


def total_seconds(wait: Wait, route: Route, hold: Hold) -> float | None:
    seconds = once(wait, route)
    for loop in loops(route, hold):
        if seconds is None or loop.count is None:
            return None
        seconds *= loop.count
    return None if seconds == math.inf else seconds


def once(wait: Wait, route: Route) -> float | None:
    """None if it is unknown, and infinite if it is known to have no limit."""
    if wait.seconds is not None or wait.duration is None:
        return wait.seconds
    value: Value = wait.duration
    for edge in reversed(route.edges):
        params = edge.callee.body.params
        if value.variable not in params or value.variable in edge.callee.body.unit.reassigned:
            break
        position = params.index(value.variable) - edge.invocation.target.bound
        if edge.invocation.indirect or not 0 <= position < len(edge.call.args):
            break
        value = edge.call.args[position]
    if wait.endless_at_zero and number(value.constant) == 0:
        return math.inf
    sleeps = backoff_sleeps(value.constant)
    return seconds_of(value) if sleeps is None else sum(sleeps)


def loops(route: Route, hold: Hold) -> Iterator[Loop]:
    """Those that repeat the wait within one hold of the lock."""
    events: list[Event] = [*(edge.event for edge in route.edges), route.event]
    for position, event in enumerate(events):
        loop = event.block.loop
        while loop and (position or not loop.line <= hold.op.line <= loop.end):
            yield loop
            loop = loop.outer

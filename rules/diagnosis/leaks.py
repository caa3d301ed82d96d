"""Finds code that can leave a lock held, for when no goroutine in a dump has it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rules.checks.analysis import Analysis
from rules.diagnosis.positions import Claim
from rules.ir.ops import Body, LockOp
from rules.locksets.state import Flow, Hold
from rules.report import Finding

_MOST_LEAKS = 3


class Leak(NamedTuple):
    body: Body
    taken: int
    left: int
    """The line at which the function, or a turn of its loop, ends with the lock held."""


def leaks(analysis: Analysis, want: Claim, findings: Sequence[Finding]) -> list[Leak]:
    """Those that a rule reports, if there are any. The others may be meant to return locked."""
    found: dict[tuple[Body, int], Leak] = {}
    for flow in analysis.flows.values():
        for hold, line in _left_held(analysis, flow) if flow.acquires else ():
            if hold.lock.cls in want.aliases and type(hold.op) is LockOp:
                found.setdefault((flow.body, hold.op.line), Leak(flow.body, hold.op.line, line))
    reported = {
        (f.path, f.acquired.line): f.line for f in findings if f.rule == "lock-leak" and f.acquired
    }
    known = [
        leak._replace(left=reported[leak.body.file, leak.taken])
        for leak in found.values()
        if (leak.body.file, leak.taken) in reported
    ]
    others = [leak for leak in found.values() if not _is_taken_over(analysis, leak.body, want.cls)]
    return (known or others)[:_MOST_LEAKS]


def _left_held(analysis: Analysis, flow: Flow) -> Iterator[tuple[Hold, int]]:
    yield from ((hold, way.op.line) for way in flow.exits for hold in way.holds)
    for kind, op, hold in flow.missteps:
        if kind in ("carried", "panic"):
            yield hold, op.line


def _is_taken_over(analysis: Analysis, body: Body, cls: str) -> bool:
    """It returns locked on purpose, and every caller unlocks."""
    callers, outcomes = analysis.effects.callers[body], analysis.flows[body].outcomes
    returns_locked = any(lock.cls == cls for outcome in outcomes for lock, _ in outcome.acquired)
    return returns_locked and all(analysis.effects.releases(caller, cls) for caller in callers)

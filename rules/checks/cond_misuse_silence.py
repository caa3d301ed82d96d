"""The part of `cond-misuse` about a change that a waiter needs, and that nobody tells it of."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rules import grounds
from rules.blocking.waits import Wait
from rules.checks import wording
from rules.checks.analysis import Analysis
from rules.checks.fault import Fault
from rules.concurrency.awaited import Awaited, awaited_at
from rules.locksets.call_graph import Frame
from rules.locksets.state import Event
from rules.locksets.traversal import reachable
from rules.races.accesses import Access, Location
from rules.report import Finding, Step
from rules.rule import Rule
from rules.symbols.types import owner
from rules.verdicts import decide

_CALLERS_ASKED = 3


class Silence(NamedTuple):
    change: Access
    wait: Wait


def missing_wake_ups(
    analysis: Analysis, rule: Rule, wait: Wait, event: Event
) -> Iterator[Fault[Silence]]:
    changes = [
        change
        for awaited in awaited_at(analysis.effects.control(wait.body), event)
        for change in _changes(analysis, wait, awaited)
    ]
    signals = analysis.signals.enders(wait, *wait.on[0]) if changes else ()
    wakers = reachable(
        (signal.frame for signal in signals),
        lambda frame: (edge.caller for edge in (*frame.callers, *frame.started_by)),
    )
    for change in changes:
        body, frames = change.body, analysis.graph.frames_of[change.body].values()
        if not any(_is_silent(frame, wakers, _CALLERS_ASKED) for frame in frames):
            continue
        yield Fault(
            rule=rule,
            cls=wait.frees or "",
            body=body,
            line=change.line,
            kind="silent",
            target=change.location.anchor,
            verdict=decide(grounds.NO_WAKE_UP.at(body, change.line)),
            evidence=Silence(change, wait),
            describe=_describe,
        )


def _changes(analysis: Analysis, wait: Wait, awaited: Awaited) -> Iterator[Access]:
    """By other functions, once the object is shared."""
    found = analysis.accesses.locate(wait.body.unit, awaited.read.path)
    if not found:
        return
    for elements in (False, True):
        for write in analysis.guards.live_writes(
            Location(found[0].anchor, found[0].inner, elements)
        ):
            if awaited.is_made_by(write.op) and write.body.unit is not wait.body.unit:
                yield write


def _is_silent(frame: Frame, wakers: set[Frame], up: int) -> bool:
    if frame in wakers:
        return False
    if not frame.callers or frame.started_by:
        return True
    return up > 0 and any(_is_silent(edge.caller, wakers, up - 1) for edge in frame.callers)


def _describe(faults: Sequence[Fault[Silence]]) -> Finding:
    change, wait = faults[0].evidence
    cond, waiter = wait.text.rpartition(".")[0], wording.function(wait.body)
    field = wait.on[0][1].path[-1]
    is_beside = owner(field) == owner(change.location.anchor)
    own = change.body.unit.spell((*change.holder, field)) if is_beside else ""
    return faults[0].finding(
        f"`{change.text}` is changed without waking {waiter}, which waits for that.",
        [
            Step(change.body.file, change.line, "the change is made here"),
            Step(wait.body.file, wait.op.line, f"it waits on `{cond}` here"),
        ],
        detail=f"A goroutine that is already in `{wait.text}` sleeps on until the next wake-up.",
        advice=f"Call `{own}.Broadcast()` after the change." if own and "…" not in own else "",
    )

"""Notes for calls under a lock that have too many targets to follow, where one could do harm."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from rules import grounds
from rules.checks import wording
from rules.checks.analysis import Analysis
from rules.checks.fault import Fault
from rules.ir.ops import Body
from rules.locksets.acquisitions import Taken
from rules.locksets.call_graph import WideCall
from rules.locksets.state import Hold
from rules.report import Finding, Step
from rules.rule import Rule
from rules.verdicts import decide


class Unfollowed(NamedTuple):
    wide: WideCall
    hold: Hold
    target: Body


def may_lock_again(analysis: Analysis, rule: Rule) -> Iterator[Fault[Unfollowed]]:
    reach = analysis.acquisitions.reach

    def takes(target: Body, cls: str) -> bool:
        taken = reach.within(analysis.graph.frames_of[target].values())
        return bool(taken & reach.mask((Taken(cls, read=False), Taken(cls, read=True))))

    return _faults(analysis, rule, takes, "takes that lock of some object")


def may_wait(analysis: Analysis, rule: Rule) -> Iterator[Fault[Unfollowed]]:
    reach = analysis.waiting

    def waits(target: Body, cls: str) -> bool:
        reached = reach.items(reach.within(analysis.graph.frames_of[target].values()))
        return any(wait.frees != cls and not wait.is_brief for wait in reached)

    return _faults(analysis, rule, waits, "can wait")


def _faults(
    analysis: Analysis, rule: Rule, harms: Callable[[Body, str], bool], harm: str
) -> Iterator[Fault[Unfollowed]]:
    # The calls of one method of an interface share one list of targets.
    lists = {id(wide.targets): wide.targets for wide in analysis.graph.wide_calls}

    @cache
    def harmful(targets: int, cls: str) -> list[Body]:
        bodies = (target.body for target in lists[targets] if harms(target.body, cls))
        return sorted(bodies, key=lambda body: body.key)

    for wide in analysis.graph.wide_calls:
        body, line = wide.frame.body, wide.call.line
        for hold in wide.event.holds if wide.call.mode != "go" else ():
            others = (b for b in harmful(id(wide.targets), hold.lock.cls) if b is not body)
            if target := next(others, None):
                yield Fault(
                    rule=rule,
                    cls=hold.lock.cls,
                    body=body,
                    line=line,
                    kind="unfollowed",
                    verdict=decide(grounds.MANY_TARGETS.at(body, line, targets=len(wide.targets))),
                    evidence=Unfollowed(wide, hold, target),
                    describe=partial(_describe, harm),
                )


def _describe(harm: str, faults: Sequence[Fault[Unfollowed]]) -> Finding:
    fault, (wide, hold, target) = faults[0], faults[0].evidence
    lock, call = wording.lock_text(fault.body, hold), wide.call.text
    trace = [
        wording.taken(fault.body, hold),
        Step(fault.body.file, fault.line, f"`{call}` is called here"),
        Step(target.file, target.line, "this is one of its possible targets"),
    ]
    return fault.finding(
        f"`{call}` is called while `{lock}` is held, and was not followed.",
        trace,
        detail=f"It may reach {wording.function(target)}, which {harm}.",
        acquired=trace[0],
    )

"""The part of `bad-unlock` about a helper that releases a lock which its caller releases too."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rules import grounds
from rules.checks import wording
from rules.checks.analysis import Analysis
from rules.checks.fault import Fault
from rules.ir.control_flow import is_deferred
from rules.ir.ops import Body, Call, LockOp, MemoryOp, Op
from rules.locksets.call_graph import Edge
from rules.locksets.state import Flow, Hold
from rules.pointers.identity import Lock
from rules.report import Finding, Step
from rules.rule import Rule
from rules.thresholds import CALLS_BELOW_A_GUARD
from rules.verdicts import decide


class StrayUnlock(NamedTuple):
    release: Hold
    edge: Edge
    held: Hold
    again: Op
    """The caller's own unlock."""
    is_never_wanted: bool
    """Every caller unlocks for itself."""


def in_helpers(analysis: Analysis, rule: Rule) -> Iterator[Fault[StrayUnlock]]:
    """A summary leaves out an exit that callers can't tell from the rest, so they don't see it."""
    for body, flow in analysis.flows.items():
        for release in _given_up(flow) if flow.expects and not flow.outcomes else ():
            frames = analysis.graph.frames_of[body].values()
            running = (f for f in frames if any(event.op is release.op for event in f.events))
            calls = [edge for frame in running for edge in frame.callers]
            likely = (edge for edge in calls if _can_get_there(analysis, edge, release.op))
            edges = [*_holders(analysis, likely, release.lock, CALLS_BELOW_A_GUARD)]
            found = [*filter(None, (_second_release(analysis, *each) for each in edges))]
            is_never_wanted = len(found) == len(edges) >= len(calls)
            for edge, held, again in found[:1]:
                yield Fault(
                    rule=rule,
                    cls=release.lock.cls,
                    body=body,
                    line=release.op.line,
                    kind="for its caller",
                    verdict=decide(grounds.BAD_RELEASE.at(edge.caller.body, again.line)),
                    evidence=StrayUnlock(release, edge, held, again, is_never_wanted),
                    describe=_describe,
                    through=(edge.caller.body,),
                )


def _given_up(flow: Flow) -> list[Hold]:
    """Its own unlocks of a caller's lock that it never takes again."""
    taken = {hold.lock.cls for hold in flow.acquires.values()}
    dropped = {hold: None for way in flow.exits for hold in way.dropped}
    return [h for h in dropped if type(h.op) is LockOp and h.lock.cls not in taken]


def _can_get_there(analysis: Analysis, edge: Edge, release: Op) -> bool:
    """No constant rules the unlock out, and no options that the caller has put together can."""
    body, made = edge.callee.body, edge.caller.body.unit.made
    given = zip(body.params[edge.invocation.target.bound :], edge.call.args, strict=False)
    options = {name for name, arg in given if "".join(arg.path) in made}
    block, _ = analysis.effects.control(body).place[release]
    reads = (use for test, _ in block.tests for use in test.uses if type(use) is MemoryOp)
    is_optional = any(read.path[0] in options for read in reads)
    return not (is_optional or analysis.feasibility.dead_end((edge,), body, release))


def _holders(
    analysis: Analysis, edges: Iterable[Edge], lock: Lock, depth: int
) -> Iterator[tuple[Edge, Lock]]:
    """The calls that lead to it from functions that handle the lock, with their names for that."""
    for edge in edges:
        outer = analysis.identity.lock_to_caller(lock, edge.invocation)
        is_between = not (edge.event.holds or edge.caller.flow.acquires or edge.doubt)
        if is_between and depth and edge.caller.callers and outer.is_definite:
            yield from _holders(analysis, edge.caller.callers, outer, depth - 1)
        else:
            yield edge, outer


def _second_release(analysis: Analysis, edge: Edge, lock: Lock) -> tuple[Edge, Hold, Op] | None:
    """The caller's unlock is deferred already, or follows the call before anything is tested."""
    flow = edge.caller.flow
    held = next((hold for hold in edge.event.holds if hold.lock == lock), None)
    if held is None or edge.doubt or edge.call.mode != "now" or not lock.is_definite:
        return None
    control = analysis.effects.control(flow.body)
    block, position = control.place[edge.call]
    takings: list[Op] = [op for op, hold in flow.acquires.items() if hold.lock == lock]
    takings += (e.call for e in edge.caller.calls if _may_keep(analysis, e.callee.body, lock.cls))
    if any(control.leads_to(edge.call, op) for op in takings):
        return None
    for op in (op for op in flow.releases.get(held.op, ()) if _is_sure(analysis, flow, op)):
        if control.always_passes(op, edge.call) if is_deferred(op) else op in block.ops[position:]:
            return edge, held, op
    return None


def _may_keep(analysis: Analysis, callee: Body, cls: str) -> bool:
    exits = analysis.flows[analysis.identity.forwarders.worker(callee)].exits
    return any(hold.lock.cls == cls for way in exits for hold in way.holds)


def _is_sure(analysis: Analysis, flow: Flow, release: Op) -> bool:
    if type(release) is not Call:
        return True
    outcomes, _ = analysis.effects.of_call(flow.body, release)
    return len(outcomes) == 1 and outcomes[0].is_exact


def _describe(faults: Sequence[Fault[StrayUnlock]]) -> Finding:
    fault, (release, edge, held, again, is_never_wanted) = faults[0], faults[0].evidence
    caller, lock = edge.caller.body, wording.lock_text(fault.body, release)
    trace = (
        wording.taken(caller, held),
        Step(caller.file, edge.call.line, f"`{caller.name}` calls `{edge.callee.body.name}`"),
        Step(fault.body.file, fault.line, "it is first released here"),
        Step(caller.file, again.line, "it is released again here"),
    )
    return fault.finding(
        f"`{lock}` can be released twice, which is a fatal error.",
        trace,
        detail=f"`{caller.name}` holds it for this call, and then unlocks it as well.",
        advice=f"Remove the unlock on {wording.lines(f.line for f in faults)}." * is_never_wanted,
    )

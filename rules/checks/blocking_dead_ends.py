"""The part of `blocking-under-lock` about a wait for a stop or a change that the lock rules out."""

from __future__ import annotations

from rules import grounds
from rules.blocking.signals import Signal
from rules.blocking.standoffs import Standoff
from rules.blocking.stops import is_a_read
from rules.checks.analysis import Analysis
from rules.checks.blocking_stall import Stall
from rules.ir.ops import Call, Jump, LockOp, MemoryOp, Op, Select, Test, echoed_helpers
from rules.locksets.reach import Route
from rules.pointers.identity import source_name
from rules.races.accesses import Access
from rules.verdicts import Citation

_GROUNDS = {"stop": grounds.NO_WAY_OUT, "peer": grounds.IDLE_PEER, "state": grounds.FROZEN_STATE}


def find_dead_end(analysis: Analysis, stall: Stall, route: Route) -> Standoff | None:
    if route.doubt or stall.hold.is_of_a_once:
        return None
    is_a_pause = stall.wait.kind == "sleep" and type(stall.wait.op) is not Select
    return (_on_frozen_state if is_a_pause else _on_a_blocked_stop)(analysis, stall, route)


def evidence_of_dead_end(stall: Stall, standoff: Standoff) -> Citation:
    names = {"ender": standoff.signal.frame.body.name, "lock": source_name(stall.hold.lock.cls)}
    place = standoff.route.frame.body, standoff.route.event.op.line
    return _GROUNDS[standoff.awaits].at(*place, **names)


def _on_a_blocked_stop(analysis: Analysis, stall: Stall, route: Route) -> Standoff | None:
    wait, own = stall.wait, {body.unit for body in route.bodies}
    is_for_a_peer = type(wait.op) is Call and wait.kind != "serve"
    if wait.kind == "dial" and _only_fails_out(analysis, stall, route):
        is_for_a_peer = False
    for field, signals in analysis.stops.of(wait):
        is_beside = analysis.types.is_beside(field, stall.hold.lock.cls)
        if not (is_beside and _is_on_held_object(analysis, stall, route)):
            continue
        others = (s for s in signals if s.frame.started_by or s.frame.body.unit not in own)
        blocked = [_blocked(analysis, stall, signal) for signal in others]
        if blocked and blocked[0] and all(blocked):
            is_awaited = is_a_read(wait) and _has_asked(analysis, stall)
            return (
                None
                if is_awaited
                else blocked[0]._replace(awaits="peer" if is_for_a_peer else "stop")
            )
    return None


def _is_on_held_object(analysis: Analysis, stall: Stall, route: Route) -> bool:
    """The holder waits itself, or in a method of the object that it has locked."""
    receiver = tuple(route.frame.body.unit.bodies[0].params[:1])
    for edge in reversed(route.edges):
        receiver = receiver and analysis.identity.to_caller(receiver, edge.invocation)
    return analysis.types.whole(receiver) == analysis.types.holder_of(stall.hold.lock.path)


def _only_fails_out(analysis: Analysis, stall: Stall, route: Route) -> bool:
    """It comes round to accept the next connection, and keeps the lock meanwhile."""
    cycle = analysis.effects.control(route.frame.body).cycle_through(route.event.block)
    return bool(cycle) and not any(type(op) is LockOp for block in cycle for op in block.ops)


def _has_asked(analysis: Analysis, stall: Stall) -> bool:
    """The same hold writes to a connection, so the read is of an answer."""
    frame, waiting, cls = stall.frame, analysis.waiting, stall.hold.lock.cls
    waits = [wait for event, wait in waiting.own.get(frame, ()) if stall.hold in event.holds]
    calls = (edge for edge in frame.calls if stall.hold in edge.event.holds)
    waits += (wait for edge in calls for wait, _ in waiting.below(edge, cls))
    return any(wait.kind == "socket" and not is_a_read(wait) for wait in waits)


def _blocked(analysis: Analysis, stall: Stall, signal: Signal) -> Standoff | None:
    route = analysis.standoffs.on_the_way_to(signal, stall.hold.lock.cls)
    if not route or route.doubt or (stall.hold.read and getattr(route.event.op, "read", True)):
        return None
    return Standoff(signal, route)


def _on_frozen_state(analysis: Analysis, stall: Stall, route: Route) -> Standoff | None:
    """The loop only sleeps, and looks at state that nobody changes without this lock."""
    cls, guards, reads = stall.hold.lock.cls, analysis.guards, polled(analysis, route)
    if not reads or not all(guards.protection(read, cls).locked for read in reads):
        return None
    writes = [write for read in reads for write in guards.live_writes(read.location)]
    ways = (guards.protection(write, cls) for write in writes)
    others = [write for write in writes if write.body is not route.frame.body]
    if not others or any(way.bare or way.unknown for way in ways):
        return None
    frame = next(iter(analysis.graph.frames_of[others[-1].body].values()))
    found = _blocked(analysis, stall, Signal(frame, others[-1].events[0]))
    return found and found._replace(awaits="state")


def polled(analysis: Analysis, route: Route) -> list[Access]:
    """The changing state that a loop reads, if nothing else can end it."""
    body, pause = route.frame.body, route.event
    cycle = analysis.effects.control(body).cycle_through(pause.block)
    ops = {op for block in cycle for op in block.ops if op is not pause.op}
    forks = (block for block in cycle if len(block.exits) > 1)
    is_tested = all(block.ops and type(block.ops[-1]) is Test for block in forks)
    tested = {use for op in ops if type(op) is Test for use in op.uses}
    asked = dict.fromkeys(sorted(key for use in tested for key in echoed_helpers(use)))
    helpers = [analysis.values.bodies[key] for key in asked if key in analysis.values.bodies]
    others = (op for op in ops if getattr(op, "name", "") not in asked)
    if not (ops and is_tested and all(_is_idle(analysis, op) for op in others)):
        return []
    looks = (*tested, *(op for helper in helpers for op in helper.ops()))
    shared = {use for use in looks if type(use) is MemoryOp and not use.is_echo}
    uses = (use for each in (body, *helpers) for use in analysis.accesses.in_body.get(each, ()))
    reads = [read for read in uses if read.op in shared]
    is_all_seen = shared == {read.op for read in reads} and not any(r.is_atomic for r in reads)
    return [read for read in reads if analysis.guards.live_writes(read.location)] * is_all_seen


def _is_idle(analysis: Analysis, op: Op) -> bool:
    """It reads, tests, logs, or sets the timer of the pause."""
    if type(op) is Call:
        return op.name == "time:After" or "formats" in analysis.types.catalog[op.name].traits
    return type(op) in (Test, Jump) or (type(op) is MemoryOp and not op.write)

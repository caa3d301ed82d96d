"""The part of `stale-check` about a flag that says whether a channel has been closed."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from rules import grounds
from rules.checks.analysis import Analysis
from rules.checks.stale_check_uses import Gap
from rules.concurrency.flags import Flag, atomic_call
from rules.concurrency.happens_before import Point
from rules.ir.builder import NO_VALUE
from rules.ir.ops import Body, Call, ChannelOp, MemoryOp, Op, Select, communications
from rules.pointers.identity import is_field
from rules.races.accesses import Location
from rules.report import Step
from rules.verdicts import Citation


def sends_after_the_hold(analysis: Analysis) -> Iterator[tuple[Body, Gap, list[Citation]]]:
    """A sender finds the flag down and unlocks. Whoever raises that flag closes the channel."""
    closers: dict[str, list[Point]] = {}
    sends: list[tuple[Body, Op, ChannelOp]] = []
    for body, flow in analysis.flows.items():
        for op in dict.fromkeys(e.op for e in flow.events if communications(e.op)):
            for case in (case for case in communications(op) if _is_on_a_field(case)):
                if case.action == "close":
                    closers.setdefault(case.channel.path[-1], []).append(Point(body, op))
                elif case.action == "send":
                    sends.append((body, op, case))
    for body, op, send in sends:
        for closer in closers.get(send.channel.path[-1], ()):
            if gap := _gap(analysis, Point(body, op), send, closer):
                yield body, gap, list(_against(analysis, Point(body, op), closer))
                break


def closes_a_channel(analysis: Analysis, body: Body, claim: Op) -> bool:
    """Having set the flag, it closes one of its object's channels with no further test."""
    start, _ = analysis.effects.control(body).place[claim]
    arms = {to for b in body.blocks if Select in map(type, b.ops[-1:]) for to, _, _ in b.exits}
    replaced = {op.path for op in body.ops() if type(op) is MemoryOp and op.write}
    return any(
        type(op) is ChannelOp
        and op.action == "close"
        and _is_on_a_field(op)
        and op.channel.path not in replaced
        for block in body.blocks
        if block is start
        or (block.tests == start.tests and not block.is_branch and block not in arms)
        for op in block.ops
    )


def _is_on_a_field(op: ChannelOp) -> bool:
    return len(op.channel.path) > 1 and is_field(op.channel.path[-1])


def _gap(analysis: Analysis, here: Point, send: ChannelOp, closer: Point) -> Gap | None:
    order, body = analysis.happens_before, here.body
    if closer.body.unit is body.unit or _may_be_locked(analysis, here) or _recovers(analysis, body):
        return None
    raised = {order.flags.set_by(closer.body, op) for op in closer.body.ops()}
    seen = order.flags_seen(here)
    for flag in sorted(seen):
        if flag.opposite in seen or flag.opposite not in raised or flag.is_of_closing:
            continue
        guard = analysis.guards.guard(Location(flag.field))
        if guard and order.flags.is_final(flag.opposite) and (line := _look(analysis, here, flag)):
            name = flag.field.rpartition(".")[2]
            return Gap(
                "send",
                guard.classes[0],
                send.channel.path[-1],
                send.line,
                send.text,
                Step(body.file, line, f"`{name}` is tested here, under the lock"),
                Step(closer.body.file, closer.op.line, f"`{closer.body.name}` closes the channel"),
                Step(body.file, send.line, "it is sent on here, with the lock free"),
                helpers=(closer.body,),
            )
    return None


def _look(analysis: Analysis, here: Point, flag: Flag) -> int | None:
    """The line on which the function itself tests the flag."""
    block, _ = analysis.effects.control(here.body).place[here.op]
    fields = analysis.happens_before.flags.tested_by
    return next((t.line for t, _ in block.tests if flag.field in fields(here.body, t)), None)


def _may_be_locked(analysis: Analysis, point: Point) -> bool:
    events = (event for event in analysis.flows[point.body].events if event.op is point.op)
    frames = analysis.graph.frames_of[point.body].values()
    return any(e.holds for e in events) or all(analysis.entry.must[frame] for frame in frames)


def _recovers(analysis: Analysis, body: Body) -> bool:
    """It does, or one of its callers."""
    calls = ((b, call) for b in (body, *analysis.effects.callers[body]) for call in b.calls)
    return any(call.mode == "defer" and analysis.effects.recovers(b, call) for b, call in calls)


def _counts_itself(analysis: Analysis, sender: Point) -> bool:
    """Before it sends, it joins a group or raises a count, itself or through a helper."""
    body, control = sender.body, analysis.effects.control(sender.body)
    earlier = [op for op in body.ops() if control.can_follow(op, sender.op)]
    calls = (op for op in earlier if type(op) is Call)
    helpers = (i.target.body for call in calls for i in analysis.effects.invocations(body, call))
    return any(
        (type(op) is MemoryOp and op.write and op.value is NO_VALUE)
        or (type(op) is Call and op.name == "sync:WaitGroup.Add")
        or atomic_call(op, "Add")
        for op in chain(earlier, *(helper.ops() for helper in helpers))
    )


def _waits(analysis: Analysis, closer: Body) -> bool:
    waiting, frames = analysis.waiting, analysis.graph.frames_of[closer].values()
    calls = (edge for frame in frames for edge in frame.calls)
    return any(map(waiting.own.get, frames)) or any(waiting.through(e, "", 0) for e in calls)


def _against(analysis: Analysis, here: Point, closer: Point) -> Iterator[Citation]:
    place = here.body, here.op.line
    if root := analysis.contexts.sole_goroutine((here.body, closer.body)):
        yield grounds.ONE_GOROUTINE.at(*place, root=root.name)
    if _counts_itself(analysis, here) or _waits(analysis, closer.body):
        yield grounds.SENDERS_AWAITED.at(closer.body, closer.op.line)
    if not analysis.witnesses.can_meet(here.body, [closer.body]):
        yield grounds.NO_WITNESS.at(*place)

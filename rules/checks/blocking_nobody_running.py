"""The part of `blocking-under-lock` that knows a wait whose goroutine is not running."""

from __future__ import annotations

from collections.abc import Iterator

from rules import grounds
from rules.blocking.standoffs import Standoff
from rules.blocking.waits import Wait
from rules.checks.analysis import Analysis
from rules.concurrency.contexts import is_group_wait
from rules.concurrency.flags import Flag
from rules.ir.ops import Block, Body, Call, ChannelOp, Op, Path
from rules.locksets.call_graph import Edge
from rules.locksets.reach import Route
from rules.locksets.state import Event
from rules.pointers.identity import is_field
from rules.verdicts import Citation


def against_a_standoff(
    analysis: Analysis, wait: Wait, standoff: Standoff, route: Route
) -> Iterator[Citation]:
    if len(wait.on) != 1 or wait.kind not in ("group", "receive"):
        return
    roots = analysis.contexts.all_roots(standoff.route.first[0].body)
    starts = [go for root in roots for go in root.started_by]
    are_all_seen = bool(roots) and all(root.started_by for root in roots)
    stops = zip(route.stops, _awaited_at_each_stop(analysis, wait, route), strict=True)
    for position, ((body, event), awaited) in enumerate(stops):
        if are_all_seen and _has_failed_to_start(analysis, body, event, awaited, starts):
            yield grounds.NOT_STARTED.at(body, event.op.line)
        is_same = awaited and _names_one_thing(analysis, body, awaited)
        earlier = _earlier_wait(analysis, route, position, awaited) if is_same else None
        if earlier and _ends_for_good(analysis, wait, body):
            yield grounds.ALREADY_AWAITED.at(body, earlier.line)


def _awaited_at_each_stop(analysis: Analysis, wait: Wait, route: Route) -> list[Path]:
    paths = [wait.on[0][1].path]
    for edge in reversed(route.edges):
        paths.append(paths[-1] and analysis.identity.to_caller(paths[-1], edge.invocation))
    return paths[::-1]


def _has_failed_to_start(
    analysis: Analysis, body: Body, event: Event, awaited: Path, starts: list[Edge]
) -> bool:
    """It cleans up after an error, in the one call that would have gone on to start them."""
    failure, is_set = event.block.tests[-1] if event.block.tests else (None, False)
    if not (failure and failure.nil_check and is_set):
        return False
    is_new = bool(awaited) and analysis.ownership.is_new(body, awaited[0])
    if not (is_new or _starts_only_once(analysis, body, event.block)):
        return False
    control = analysis.effects.control(body)
    failed = analysis.sections.tested(analysis.flows[body], [failure])

    def is_still_to_come(go: Edge) -> bool:
        starter = go.caller.body
        if starter is body:
            return control.leads_to(failure, go.call) and not control.can_follow(go.call, event.op)
        leads_to = analysis.effects.control(starter).leads_to
        ends = (end for end in starter.returns if leads_to(go.call, end))
        is_last_step = all(end.values and end.values[-1].truth is False for end in ends)
        calls = {edge.call for edge in go.caller.callers_past_forwarders()}
        is_only_call = len(calls) == 1 and calls <= failed and not event.block.loop
        return is_only_call and is_last_step

    return any(type(op) is Call for op in failed) and all(map(is_still_to_come, starts))


def _starts_only_once(analysis: Analysis, body: Body, cleanup: Block) -> bool:
    """It has found a flag down that it raises for good, and not merely if it fails."""
    flags = analysis.happens_before.flags
    down = (test for test, truth in cleanup.tests if not truth and test.key[:2] != "( ")
    tested = {Flag(field, True) for test in down for field in flags.tested_by(body, test)}
    usual = (block for block in body.blocks if cleanup.tests[-1] not in block.tests)
    return any(flags.set_by(body, op) in tested for block in usual for op in block.ops)


def _names_one_thing(analysis: Analysis, body: Body, path: Path) -> bool:
    """Nothing replaces it, or an object on the way to it."""
    steps = path[1:]
    is_fixed = all(is_field(step) and not analysis.registries.assignments(step) for step in steps)
    return is_fixed and path[0] not in body.unit.reassigned


def _earlier_wait(analysis: Analysis, route: Route, position: int, awaited: Path) -> Op | None:
    """One for the same thing on every way there: the function's own, or its helper's."""
    body, event = route.stops[position]
    control = analysis.effects.control(body)
    waits = [op for op in control.place if _awaited_by(op) == awaited]
    frame = route.edges[position].caller if position < len(route.edges) else route.frame
    waits += (edge.call for edge in frame.calls if awaited in _awaited_within(analysis, edge))
    return next((op for op in waits if control.always_passes(op, event.op)), None)


def _awaited_within(analysis: Analysis, edge: Edge) -> list[Path]:
    """What the callee always waits for, in its caller's terms."""
    helper, identity = edge.callee.body, analysis.identity
    if edge.doubt or edge.call.mode != "now":
        return []
    if identity.forwarders.worker(helper) is not helper:
        paths = [path for inner in edge.callee.calls for path in _awaited_within(analysis, inner)]
    else:
        passes = analysis.effects.control(helper).always_passes
        waits = filter(_awaited_by, helper.ops())
        paths = [_awaited_by(op) for op in waits if all(passes(op, end) for end in helper.returns)]
    return [identity.to_caller(path, edge.invocation) for path in paths if path]


def _awaited_by(op: Op) -> Path:
    if type(op) is ChannelOp and op.action == "receive":
        return op.channel.path
    return op.args[0].path if type(op) is Call and op.mode == "now" and is_group_wait(op) else ()


def _ends_for_good(analysis: Analysis, wait: Wait, waiter: Body) -> bool:
    """The channel is only ever closed, or only the constructor of the group's object adds to it."""
    awaited, signals = wait.on[0][1], analysis.signals
    if len(awaited.path) < 2 or wait.kind == "receive":
        return len(awaited.path) > 1 and signals.is_latch(wait)
    adds = [
        (add.frame.body, add.event.op.args[0].path)
        for add in signals.enders(wait, "admission", awaited)
        if add.event and type(add.event.op) is Call
    ]
    is_by_hand = all(member.event for member in signals.enders(wait, "group", awaited))
    is_by_maker = (
        path and maker is not waiter and analysis.ownership.is_new(maker, path[0])
        for maker, path in adds
    )
    return bool(adds) and is_by_hand and all(is_by_maker)

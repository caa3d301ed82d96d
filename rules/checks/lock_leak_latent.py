"""The part of `lock-leak` that knows a leak which harms nobody yet."""

from __future__ import annotations

from rules.checks.analysis import Analysis
from rules.ir.control_flow import is_deferred
from rules.ir.ops import Assign, Body, Call, LockOp, Return, Value, values_given
from rules.locksets.state import Flow, Hold
from rules.thresholds import CALLS_TO_A_SIGNAL

_LOSSES = {("sync:Map.LoadOrStore", True), ("sync/atomic:Pointer.CompareAndSwap", False)}


def call_that_cannot_fail(analysis: Analysis, flow: Flow, line: int) -> Call | None:
    """The return on this line is only for that call's error."""
    control = analysis.effects.control(flow.body)
    ends = (end for end in flow.body.returns if end.line == line)
    for block in (control.place[end][0] for end in ends):
        for test, is_set in block.tests:
            is_on_failure = test.nil_check and is_set and control.requires(block, test, True)
            error = control.sure_value(test.key, test) if is_on_failure else None
            call = _source(flow.body, error)
            if call and _never_fails(analysis, call, CALLS_TO_A_SIGNAL):
                return call
    return None


def is_a_lost_candidate(analysis: Analysis, flow: Flow, hold: Hold, line: int) -> bool:
    """It has locked a new object and offered it to a shared place, which had one already."""
    body, made = flow.body, hold.lock.path[:1]
    blocks = (block for block in body.blocks if any(op.line == line for op in block.ops[-1:]))
    outcomes = (
        (op.name, truth)
        for block in (blocks if _is_only_offered(analysis, body, hold, line) else ())
        for test, truth in block.tests
        if analysis.effects.control(body).requires(block, test, truth) and test.key[:2] != "( "
        for op in analysis.sections.tested(flow, [test])
        if type(op) is Call and op.args and op.args[-1].path == made
    )
    return not _LOSSES.isdisjoint(outcomes)


def _is_only_offered(analysis: Analysis, body: Body, hold: Hold, line: int) -> bool:
    """The mutex is part of a new object, which leaves the function in no other way by that line."""
    made = hold.lock.path[:1]
    written = hold.op.lock.path if type(hold.op) is LockOp else ()
    is_by_value = len(written) > 1 and analysis.types.declared_type(written[-1]).kind == "named"
    if made[0] not in body.unit.made or not is_by_value:
        return False
    control, offers = analysis.effects.control(body), {name for name, _ in _LOSSES}
    ends = [end for end in body.returns if end.line == line]
    ops = (op for op in body.ops() if any(op is end or control.leads_to(op, end) for end in ends))
    others = (op for op in ops if type(op) is not Assign and getattr(op, "name", "") not in offers)
    return all(value.path != made for op in others for value in values_given(op))


def _source(body: Body, error: Value | None) -> Call | None:
    is_error = error is not None and error.type.name == "error"
    return body.unit.results.get(error.variable, (None, 0))[0] if error and is_error else None


def _never_fails(analysis: Analysis, call: Call, depth: int) -> bool:
    callees = [target.body for target in analysis.identity.targets(call)]
    is_open = call.dispatch == "value" or any(_may_set_a_result_later(analysis, b) for b in callees)
    if call.dispatch == "method":
        is_open |= any(map(analysis.witnesses.is_in_a_library, callees))
        is_open |= any(analysis.values.foreign_methods(call))
    if is_open or not (depth and callees):
        return False
    return all(_succeeds(analysis, body, end, depth) for body in callees for end in body.returns)


def _succeeds(analysis: Analysis, body: Body, end: Return, depth: int) -> bool:
    errors = [n for n, type_ in enumerate(body.result_types) if type_.name == "error"]
    error = end.values[errors[0]] if len(errors) == 1 and errors[0] < len(end.values) else None
    inner = _source(body, error)
    if inner is None:
        return error is not None and error.truth is False
    is_forwarder = analysis.identity.forwarders.worker(body) is not body
    return _never_fails(analysis, inner, depth - (not is_forwarder))


def _may_set_a_result_later(analysis: Analysis, body: Body) -> bool:
    """A deferred call can reach a variable, through a closure or its address."""
    is_addressed = any(type(op) is Assign and not op.rebinds for op in body.ops())
    is_reachable = is_addressed or bool(analysis.effects.assigned_by_closures(body))
    return is_reachable and any(map(is_deferred, body.calls))

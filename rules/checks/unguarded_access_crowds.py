"""The part of `unguarded-access` about state that many goroutines change, and nobody locks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from rules import grounds
from rules.checks import wording
from rules.checks.analysis import Analysis
from rules.checks.fault import Fault
from rules.concurrency.contexts import is_handler, is_inside
from rules.ir.builder import NO_VALUE
from rules.ir.ops import (
    Assign,
    Block,
    Body,
    Call,
    LockOp,
    MemoryOp,
    Op,
    Path,
    Value,
    communications,
)
from rules.locksets.call_graph import Edge, Frame
from rules.locksets.state import Hold
from rules.pointers.forwarders import is_forwarder
from rules.pointers.identity import is_field
from rules.races.lapses import is_for_one_turn
from rules.report import Finding, Step
from rules.rule import Rule
from rules.thresholds import CALLS_BELOW_A_GUARD
from rules.verdicts import decide

_GATES = (".Lock", ".TryLock", ".Acquire", ".TryAcquire", ".Swap", "Group.Wait")

_SET_LIMIT = "golang.org/x/sync/errgroup:Group.SetLimit"


class Crowding(NamedTuple):
    go: Edge
    text: str
    is_map: bool
    calls: tuple[Edge, ...] = ()
    own_lock: Hold | None = None
    """A mutex that each turn of the loop makes for itself."""


def with_no_lock(analysis: Analysis, rule: Rule) -> Iterator[Fault[Crowding]]:
    for frame in (frame for frame in analysis.graph.frames if frame.started_by):
        found = chain(_by_workers(analysis, frame), _by_requests(analysis, frame))
        for body, op, target, crowding in found:
            ground = grounds.EVERY_REQUEST if is_handler(crowding.go) else grounds.FAN_OUT
            against = [grounds.TEST_DOUBLE.at(body, op.line)] * body.is_test_support
            yield Fault(
                rule=rule,
                cls="",
                body=body,
                line=op.line,
                kind="unlocked",
                target=target,
                verdict=decide(ground.at(body, op.line), against),
                evidence=crowding,
                describe=_describe,
            )


Found = Iterator[tuple[Body, Op, str, Crowding]]


def _by_workers(analysis: Analysis, worker: Frame) -> Found:
    """The closures that one loop starts all add to a variable of their starter."""
    body, unit = worker.body, worker.body.unit
    starts = (go for go in worker.started_by if go.caller.body is body.parent)
    go = next((go for go in starts if go.event.block.loop and not go.doubt), None)
    if go is None or is_handler(go) or _may_start_one_at_a_time(analysis, go):
        return
    holds_at = {event.op: event.holds for event in reversed(worker.events)}
    is_lock_free = not any(holds_at.values())
    for op in _unordered(analysis, body):
        root, is_map = _local_added_to(body, op)
        name, holds = unit.names.get((root,), root), holds_at.get(op, ())
        if not (root and body.receives(root) and analysis.contexts.shares_local(go, name)):
            continue
        is_told = not holds and analysis.accesses.locate(unit, (root,))
        are_own = (is_lock_free or op in holds_at) and all(_is_made_each_turn(go, h) for h in holds)
        block, _ = analysis.effects.control(body).place[op]
        if are_own and not (is_told or is_for_one_turn(body, block) or _is_a_case(block)):
            crowding = Crowding(go, unit.spell((root,)), is_map, (), *holds[:1])
            yield body, op, f"{unit.key}|{name}", crowding


def _may_start_one_at_a_time(analysis: Analysis, go: Edge) -> bool:
    starter, loop = go.caller.body, go.event.block.loop
    limits = (call for call in starter.calls if call.name == _SET_LIMIT)
    blocks = (block for block in starter.blocks if loop and is_inside(block.loop, loop))
    ops = (op for block in blocks for op in block.ops if op is not go.call)
    return (
        _is_a_case(go.event.block)
        or any(call.args[-1].constant == 1 for call in limits)
        or any(
            type(op) is LockOp or (type(op) is Call and _may_be_a_gate(analysis, op)) for op in ops
        )
    )


def _is_a_case(block: Block) -> bool:
    """Of a `switch`, which may pick it on one turn only."""
    return any(not test.key for test, _ in block.tests)


def _local_added_to(body: Body, op: Op) -> tuple[str, bool]:
    """The variable of `m[k] = v`, `list = append(list, v)` or `n++`, and whether it is a map."""
    if type(op) is Assign and op.rebinds:
        is_update = op.value is NO_VALUE or op.value.backed_by == (op.variable,)
        return op.variable * (is_update and op.variable in op.uses), False
    if type(op) is MemoryOp and op.value and len(op.path) == 1:
        return op.path[0] * (op.value is NO_VALUE or op.value.backed_by == op.path), False
    if type(op) is MemoryOp and op.write and len(op.path) == 2 and op.path[1][0] == "[":
        return op.path[0] * (op.path[0] in body.unit.maps), True
    return "", False


def _is_made_each_turn(go: Edge, hold: Hold) -> bool:
    loop, starter = go.event.block.loop, go.caller.body
    if not (loop and type(hold.op) is LockOp and len(hold.lock.path) == 1):
        return False
    [root] = hold.lock.path
    ops = (op for block in starter.blocks if is_inside(block.loop, loop) for op in block.ops)
    is_declared = any(type(op) is Assign and op.variable == root and not op.uses for op in ops)
    return is_declared and root in starter.unit.made and hold.op.lock.type.kind == "named"


def _by_requests(analysis: Analysis, handler: Frame) -> Found:
    """Each run of a handler changes one map."""
    routes = (go for go in handler.started_by if analysis.contexts.is_route(go) and not go.doubt)
    go = next(routes, None) if analysis.contexts.serves_requests(handler.body) else None
    if go and (analysis.entry.by_middleware or analysis.contexts.serves_requests(go.caller.body)):
        return  # A handler that is made for one request has an object of its own.
    ways: list[tuple[Frame, tuple[Edge, ...]]] = [(handler, ())] if go else []
    for frame, calls in ways:
        unordered = set(_unordered(analysis, frame.body))
        bare = [event for event in frame.events if event.op in unordered and not event.holds]
        for op in (event.op for event in bare):
            is_change = type(op) is MemoryOp and op.write and _is_in_a_map(analysis, op.path)
            if not (go and is_change and type(op) is MemoryOp):
                continue
            is_lock_free = _has_no_guard(analysis, frame.body, op.path)
            if (
                is_lock_free
                and not _sets(frame.body, op.path[:-1])
                and _is_kept(analysis, handler.body, calls, op.path[:-1])
            ):
                crowding = Crowding(go, frame.body.unit.spell(op.path[:-1]), True, calls)
                yield frame.body, op, op.path[-2], crowding
        plain = (e for e in frame.calls if e.event in bare and e.call.dispatch == "static")
        if sum(not is_forwarder(edge.caller.body) for edge in calls) < CALLS_BELOW_A_GUARD:
            ways += ((edge.callee, (*calls, edge)) for edge in plain)


def _is_in_a_map(analysis: Analysis, path: Path) -> bool:
    is_entry = len(path) > 1 and not is_field(path[-1]) and all(map(is_field, path[:-1]))
    return is_entry and analysis.types.shape(analysis.types.declared_type(path[-2])) == "map"


def _sets(body: Body, field: Path) -> bool:
    """It gives a struct that it has by value a map of its own."""
    is_copy = (
        field[0] in body.params and body.param_types[body.params.index(field[0])].kind == "named"
    )
    return is_copy and any(
        type(op) is MemoryOp and op.write and op.path == field for op in body.ops()
    )


def _has_no_guard(analysis: Analysis, body: Body, path: Path) -> bool:
    """If any use of it holds a lock, the rest of the rule tells of those that don't."""
    found = analysis.accesses.locate(body.unit, path)
    return not (found and analysis.guards.guard(found[0]))


def _is_kept(analysis: Analysis, handler: Body, calls: Sequence[Edge], state: Path) -> bool:
    """It is a package's, or belongs to the handler's receiver or to what that has captured."""
    for edge in reversed(calls):
        state = state and analysis.identity.to_caller(state, edge.invocation)
    if not state or not all(map(is_field, state)) or state[0] in handler.unit.reassigned:
        return False
    return analysis.crowds.is_kept_between_requests(handler, state)


def _unordered(analysis: Analysis, body: Body) -> Iterator[Op]:
    """What it does before anything that may make its runs take turns."""
    control = analysis.effects.control(body)
    gates = [op for op in body.ops() if _may_be_a_gate(analysis, op)]
    return (op for op in body.ops() if not any(control.can_follow(gate, op) for gate in gates))


def _may_be_a_gate(analysis: Analysis, op: Op) -> bool:
    """A token from a channel or a semaphore, an election, or a lock that is not known as one."""
    if type(op) is not Call:
        channels = (case.channel for case in communications(op) if case.action != "close")
        return any(_may_have_one_slot(analysis, channel) for channel in channels)
    helper = analysis.values.bodies.get(op.callee.source[2:] if op.callee else op.name)
    inner = [*helper.ops()] if helper and op.mode != "go" else []
    calls = (call for call in (op, *inner) if type(call) is Call)
    names = [call.name for call in calls if not analysis.identity.targets(call)]  # A library's.
    return any(map(communications, inner)) or any(
        name.endswith(_GATES) or ".CompareAndSwap" in name.replace(":", ".") for name in names
    )


def _may_have_one_slot(analysis: Analysis, channel: Value) -> bool:
    is_cancellation = channel.type.name == "context:Context.Done"
    return not is_cancellation and (analysis.values.capacity(channel) or 0) <= 1


def _describe(faults: Sequence[Fault[Crowding]]) -> Finding:
    fault, (go, text, is_map, calls, own_lock) = faults[0], faults[0].evidence
    starter, message = go.caller.body, f"`{text}` is changed with no lock."
    if fault.verdict.reasons[0].code == grounds.FAN_OUT.code:
        start = "a loop starts the goroutines here"
        detail = f"`{starter.name}` starts goroutines in a loop, and they all change it at once."
        advice = "Guard it with a mutex that is declared before the loop."
    else:
        start = "the handler is registered here"
        detail = f"Requests run {wording.function(go.callee.body)} at once, and share this map."
        advice = "Guard all its uses with one mutex."
    if own_lock:
        lock = wording.lock_text(fault.body, own_lock)
        message = f"`{lock}` does not protect `{text}`, as each turn has a mutex of its own."
        advice = f"Declare `{lock}` before the loop."
    others = [other.evidence.text for other in faults if other.evidence.text != text]
    detail += " Concurrent writes to a map stop the process." * is_map
    detail += f" The same goes for {wording.names(others)}." * bool(others)
    trace = [
        Step(starter.file, go.call.line, start),
        *wording.calls(calls),
        Step(fault.body.file, fault.line, f"`{text}` is changed here"),
    ]
    return fault.finding(message, trace, detail=detail, advice=advice)

"""The part of `lock-leak` about a lock that seems to be left for other code to release."""

from __future__ import annotations

from rules.checks.analysis import Analysis
from rules.ir.ops import Assign, Body, LockOp, MemoryOp, Op, Return, Select, Value, communications
from rules.locksets.pairing import never_taken
from rules.locksets.state import Flow, Hold


def is_left_for_another(analysis: Analysis, flow: Flow, hold: Hold, line: int) -> bool:
    return (
        _is_kept_on_record(analysis, flow, hold)
        or _is_stored_for_release(analysis, flow, hold)
        or _has_given_its_unlock_away(analysis, flow, hold, line)
        or _is_sent_on(flow, hold)
        or _is_listed_for_release(analysis, flow, hold)
        or _is_released_on_a_flag(analysis, flow, hold, line)
        or _is_told_by_its_result(analysis, flow, hold, line)
        or _is_set_aside(analysis, flow, hold, line)
    )


def _is_told_by_its_result(analysis: Analysis, flow: Flow, hold: Hold, line: int) -> bool:
    """A caller takes the lock over, and results that aren't followed may tell it when to."""
    kept = [way for way in flow.exits if way.op.line == line and hold in way.holds]
    free = [way for way in flow.exits if not way.holds]
    is_failure = [type_.name for type_ in flow.body.result_types[-1:]] == ["error"]
    return (
        bool(kept and flow.body.result_types)
        and not (is_failure and any(way.results[-1:] == (True,) for way in kept))
        and all(_may_differ(flow.body, one.op, other.op) for one in kept for other in free)
        and analysis.effects.is_taken_over(flow.body, hold.lock.cls)
    )


def _may_differ(body: Body, one: Return, other: Return) -> bool:
    """In something other than a plain yes or no, which the flow analysis would have followed."""
    pairs = list(zip(one.values, other.values, strict=False))
    if any(a.type.name == "bool" and None not in (a.truth, b.truth) for a, b in pairs):
        return False
    return any(
        (a.path, a.constant, a.truth) != (b.path, b.constant, b.truth) or not _is_named(body, a)
        for a, b in pairs
    )


def _is_named(body: Body, value: Value) -> bool:
    if value.variable in body.unit.reassigned:
        return False
    return bool(value.path) or value.constant is not None or value.truth is not None


def _is_set_aside(analysis: Analysis, flow: Flow, hold: Hold, line: int) -> bool:
    """The locked object goes into a local or a channel, and is unlocked when it comes out."""
    lock = hold.op.lock if type(hold.op) is LockOp else hold.lock
    body, holder = flow.body, analysis.types.holder_of(lock.path)
    between = analysis.effects.control(body).between
    steps = (op for op in body.ops() if type(op) is Assign or communications(op))
    earlier = [op for op in steps if any(later.line == line for later in between(op, [hold.op]))]
    sent = (case.value for op in earlier for case in communications(op) if case.value)
    if any(value.path == holder for value in sent):
        return any(
            release.lock.cls == hold.lock.cls
            for other in analysis.flows.values()
            for release in never_taken(analysis.effects, other)
        )
    keepers = {path[0] for path, value in body.unit.stores if value.path == holder}
    keepers.update(name for name, paths in body.unit.assigned.items() if holder in paths)
    ops = (op for inner in body.unit.bodies for op in inner.ops() if type(op) is LockOp)
    later = (op for op in ops if op.action == "unlock" and op.lock.path[-1] == hold.lock.cls)
    keepers &= {op.variable for op in earlier if type(op) is Assign} - {*holder[:1]}
    return any(op.lock.path[0] in keepers for op in later)


def _is_kept_on_record(analysis: Analysis, flow: Flow, hold: Hold) -> bool:
    """It puts the locked object into a list or a result, and some release has no acquisition."""
    unit, (root, *_) = flow.body.unit, hold.lock.path
    holder = hold.op.lock.path if isinstance(hold.op, LockOp) else hold.lock.path
    spellings = holder, *(unit.assigned.get(holder[0], ()) if len(holder) == 1 else ())
    objects = {path[:end] for path in spellings for end in range(1, len(path))}
    objects -= {(name,) for name in flow.body.params}
    is_stored = any(value.path in objects and path[0] in unit.made for path, value in unit.stores)
    is_returned = any(
        v.path in objects for way in flow.exits if hold in way.holds for v in way.op.values
    )
    if not (is_stored or is_returned) or (root in flow.body.params and len(holder) < 3):
        return False
    fronts = analysis.identity.forwarders.fronts(flow.body)
    callers = (
        [c for f in fronts for c in analysis.effects.callers[f]] if is_returned else [flow.body]
    )
    return any(_releases_unpaired(analysis, body) for body in callers)


def _is_stored_for_release(analysis: Analysis, flow: Flow, hold: Hold) -> bool:
    """It puts the lock or its owner into a new object, by whose field other code unlocks it."""
    spelt = hold.op.lock.path if isinstance(hold.op, LockOp) else hold.lock.path
    stored = (item for fields in flow.body.unit.made.values() for item in fields.items())
    ways = {
        (field, *spelt[len(path) :])
        for field, path in stored
        if path and path == spelt[: len(path)]
    }
    return bool(ways) and any(
        type(op) is LockOp
        and op.action == "unlock"
        and any(op.lock.path[-len(way) :] == way for way in ways)
        and op not in paired
        for body, other in analysis.flows.items()
        if body.has_locks
        for paired in [_paired_releases(other)]
        for op in body.ops()
    )


def _has_given_its_unlock_away(analysis: Analysis, flow: Flow, hold: Hold, line: int) -> bool:
    """On every way to this return, a closure that unlocks is put into what is returned."""
    values, control = analysis.values, analysis.effects.control(flow.body)

    def unlocks(stored: Value) -> bool:
        closures = (target.body for target in values.functions(values.tokens(stored.source)))
        own = (closure for closure in closures if closure.parent is flow.body)
        return any(hold.lock.cls in analysis.flows[closure].expects for closure in own)

    ops = flow.body.ops()
    stores = [op for op in ops if type(op) is MemoryOp and op.value and unlocks(op.value)]
    return any(
        value.path == store.path[:1] and control.always_passes(store, end)
        for store in stores
        for end in flow.body.returns
        if end.line == line
        for value in end.values
    )


def _is_listed_for_release(analysis: Analysis, flow: Flow, hold: Hold) -> bool:
    """A loop locks one object after another, and makes a function that releases each."""
    loop = next((event.block.loop for event in flow.events if event.op is hold.op), None)
    closures = (body for body in flow.body.unit.bodies if body.parent is flow.body)
    made = (body for body in closures if loop and loop.line <= body.line <= loop.end)
    is_called_later = any(
        call.dispatch == "value" and loop and call.line > loop.end for call in flow.body.calls
    )
    return is_called_later and any(hold.lock.cls in analysis.flows[b].expects for b in made)


def _is_released_on_a_flag(analysis: Analysis, flow: Flow, hold: Hold, line: int) -> bool:
    """A deferred helper releases it unless a flag, as of a transaction, says that it is done."""
    deferred = (call for call in flow.body.calls if call.mode == "defer" and call.line < line)
    helpers = (i.target.body for c in deferred for i in analysis.effects.invocations(flow.body, c))
    for helper in (analysis.flows[analysis.identity.forwarders.worker(h)] for h in helpers):
        release = helper.expects.get(hold.lock.cls)
        blocks = (event.block for event in helper.events if release and event.op is release.op)
        tests = (test for block in blocks for test, _ in block.tests if test.key[:1] != "(")
        if any(type(use) is MemoryOp for test in tests for use in test.uses):
            return True
    return False


def _is_sent_on(flow: Flow, hold: Hold) -> bool:
    """A closure takes the lock for the function around it, and tells that over a channel."""
    selects = (event.op for event in flow.events if hold in event.holds)
    cases = (case for op in selects if type(op) is Select for case in op.cases)
    own = flow.body.unit.capacities if flow.body.parent else {}
    return any(case.action == "send" and own.get(case.channel.source) == 0 for case in cases)


def _paired_releases(flow: Flow) -> set[Op]:
    return {op for taken, ops in flow.releases.items() if taken in flow.acquires for op in ops}


def _releases_unpaired(analysis: Analysis, body: Body) -> bool:
    paired = _paired_releases(analysis.flows[body])
    return any(
        type(op) is LockOp and op.action == "unlock" and op not in paired for op in body.ops()
    )

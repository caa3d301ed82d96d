"""The acquisitions and releases that have no counterpart in their own function."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from rules.ir.ops import ADDRESS_TOKEN, READER_TOKEN, Assign, Call, LockOp, Op, Test, Unit
from rules.locksets.effects import Effects
from rules.locksets.state import Flow, Hold


def never_released(flow: Flow) -> Iterator[Hold]:
    """It is still held when the function ends, or when a loop comes round."""
    left: set[Op] = {hold.op for way in flow.exits for hold in way.holds}
    left.update(step.op for step in flow.missteps if step.kind == "carried")
    for op, hold in flow.acquires.items():
        if op.mode == "now" and op in left and op not in flow.releases:
            yield hold


def never_taken(effects: Effects, flow: Flow) -> Iterator[Hold]:
    """Its own unlocks, and the calls that release its caller's lock."""
    paired = {op for releases in flow.releases.values() for op in releases}
    for op in flow.body.ops() if flow.body.has_locks else ():
        if type(op) is LockOp and op.action == "unlock" and op not in paired:
            yield effects.hold(flow.body, op)
    yield from (release for release in flow.expects.values() if type(release.op) is Call)


def kept_classes(flows: Iterable[Flow]) -> set[str]:
    """The locks that some function ends with, or takes and does not release."""
    found: set[str] = set()
    for flow in flows:
        found.update(hold.lock.cls for way in flow.exits for hold in way.holds)
        taken = (hold.lock.cls for op, hold in flow.acquires.items() if op not in flow.releases)
        found.update(cls for cls in taken if cls not in flow.expects)
    return found


def count_regions(effects: Effects, unit: Unit, cls: str) -> int:
    flows = (effects.flows[body] for body in unit.bodies)
    return sum(hold.lock.cls == cls for flow in flows for hold in flow.acquires.values())


def count_unpaired(effects: Effects, unit: Unit, cls: str) -> tuple[int, int]:
    """Those never released and those never taken, in a function and its closures."""
    flows = [effects.flows[body] for body in unit.bodies]
    return (
        sum(hold.lock.cls == cls for flow in flows for hold in never_released(flow)),
        sum(hold.lock.cls == cls for flow in flows for hold in never_taken(effects, flow)),
    )


def is_held_by_the_batch(effects: Effects, flow: Flow, cls: str) -> bool:
    """One turn of a loop locks and a later one unlocks, by two tests of what it counts."""
    body = flow.body
    own = [
        (op.action, block)
        for block in body.blocks
        for op in block.ops
        if type(op) is LockOp and block.loop and block.is_branch
        if effects.hold(body, op).lock.cls == cls
    ]
    for start in (block for action, block in own if action == "lock" and block.tests):
        first = start.tests[-1][0]
        looped = [op for block in body.blocks if block.loop is start.loop for op in block.ops]
        counted = {op.variable for op in looped if type(op) is Assign} & {*first.key.split()[1:]}
        later = (op for op in looped if type(op) is Test and op.line > first.line)
        ends = (b for action, b in own if action == "unlock" and b.loop is start.loop)
        is_apart = any(end.index > start.index and start.tests[-1] not in end.tests for end in ends)
        if is_apart and any(t.key != first.key and counted & {*t.key.split()} for t in later):
            return True
    return False


def has_untyped_call(unit: Unit, methods: tuple[str, ...]) -> bool:
    """A receiver whose type is not known can be any lock."""
    calls = (call for body in unit.bodies for call in body.calls if call.name[:1] == ".")
    return any(call.name[1:] in methods and len(call.args) == 1 for call in calls)


def passes_its_address(unit: Unit, cls: str) -> bool:
    """Whoever is given the lock can take or release it under another name."""
    calls = (call for body in unit.bodies for call in body.calls)
    ends = (end for body in unit.bodies for end in body.returns)
    values = (*(a for call in calls for a in call.args), *(v for end in ends for v in end.values))
    aliases = {unit.node((name,)) for body in unit.bodies for name in body.locals}
    aliases -= {unit.node((name,)) for name in (*unit.reassigned, *unit.assigned, *unit.made)}
    aliases = {node for node in aliases if "|%" not in node}
    stored = (source for source, node in unit.flows if node not in aliases)
    sources = {*(value.source for value in values), *stored}
    return not sources.isdisjoint((ADDRESS_TOKEN + cls, READER_TOKEN + cls))

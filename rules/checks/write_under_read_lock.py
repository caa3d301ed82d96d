from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from rules import grounds
from rules.checks import wording
from rules.checks.advice.holding import can_write_lock, may_wait_under, on_write_lock
from rules.checks.analysis import Analysis
from rules.checks.fault import Check, Fault
from rules.ir.ops import Body, MemoryOp, Path
from rules.locksets.call_graph import Edge, Frame
from rules.locksets.traversal import reachable
from rules.pointers.identity import is_field
from rules.races.accesses import Access, Location
from rules.races.protection import Chain
from rules.races.protocols import are_elected
from rules.report import Finding, Step
from rules.rule import Rule
from rules.symbols.types import owner
from rules.verdicts import Verdict, decide

RULE = Rule(
    id="write-under-read-lock",
    severity="warning",
    summary="Shared state is changed while its lock is held only for reading.",
    harm="""Many goroutines can hold a read lock at once, so the write races with all of them. It
often hides in a helper, or in a lookup that also inserts or reorders.""",
    bad="""func (s *Store) Remove(key string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	delete(s.items, key)
}""",
    good="""func (s *Store) Remove(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.items, key)
}""",
    limits="""Nothing is reported while another lock is held for writing, or if no other holder of
the read lock can meet the write. An element of a slice, which goroutines can own one each, draws a
note. So does a default for a nil field that the constructor sets, and an older write that a change
only gives another caller.""",
)


class Write(NamedTuple):
    access: Access
    chain: Chain


def find(analysis: Analysis) -> Iterator[Fault[Write]]:
    guards = analysis.guards
    holds = (hold for flow in analysis.flows.values() for hold in flow.acquires.values())
    lifted = (each.hold for each in analysis.graph.lifted_holds)
    read_locked = {hold.lock.cls for hold in (*holds, *lifted) if hold.read}
    for location, accesses in analysis.accesses.at.items():
        for access in (access for access in accesses if access.write and not access.is_atomic):
            classes = guards.protections.may_cover(access, guards.candidates(location))
            for cls in filter(read_locked.__contains__, classes):
                for chain in guards.protection(access, cls).locked:
                    if chain.hold and chain.hold.read and _is_unprotected(analysis, access, chain):
                        edge = _blamed_call(chain)
                        yield Fault(
                            rule=RULE,
                            cls=cls,
                            body=edge.caller.body if edge else access.body,
                            line=edge.call.line if edge else access.line,
                            kind="write",
                            target=location.anchor,
                            verdict=_judge(analysis, access, chain, cls),
                            evidence=Write(access, chain),
                            describe=partial(_describe, analysis),
                            lines=((access.body, access.line),),
                            through=_parties(analysis, access, chain),
                        )


def _parties(analysis: Analysis, access: Access, chain: Chain) -> tuple[Body, ...]:
    """The functions from the hold down to the write."""
    above = tuple(edge.caller.body for edge in chain.edges)
    if not access.through:
        return above
    below, callers = analysis.contexts.called_from(access.body), analysis.effects.callers
    between = reachable([access.through.body], lambda body: below.intersection(callers[body]))
    return *above, *sorted(between, key=lambda body: body.key)


def _blamed_call(chain: Chain) -> Edge | None:
    """A helper that runs what it is given under the read lock is not at fault; that function is."""
    return next(iter(chain.edges[_calls_to_a_given_function(chain) :]), None)


def _calls_to_a_given_function(chain: Chain) -> int:
    """How many it takes for the lock's holder to run one of its own arguments; 0 if it does not."""
    for count, edge in enumerate(chain.edges, 1):
        call, params = edge.call, edge.caller.body.params
        if call.callee and call.callee.variable in params:
            return count
        if not any(arg.type.kind == "func" and arg.variable in params for arg in call.args):
            break
    return 0


def _are_one_for_a_caller(analysis: Analysis, frame: Frame, paths: tuple[Path, Path]) -> bool:
    """The given function has captured the very object whose helper runs it."""
    worker = analysis.identity.forwarders.worker
    for edge in frame.callers:
        one, other = (analysis.identity.to_caller(path, edge.invocation) for path in paths)
        is_passed_on = one and other and worker(edge.caller.body) is not edge.caller.body
        if (one and one == other) or (
            is_passed_on and _are_one_for_a_caller(analysis, edge.caller, (one, other))
        ):
            return True
    return False


def _judge(analysis: Analysis, access: Access, chain: Chain, cls: str) -> Verdict:
    """The rivals are the other readers, and other runs of the write itself."""
    guards, location, through = analysis.guards, access.location, access.through
    top = chain.top(access.body)
    rivals, proof = analysis.conflicts.of(access, chain, guards.read_locked(location, cls))
    if not rivals:
        return decide(proof)
    is_interface = analysis.types.shape(analysis.types.field_type(location.anchor)) == "interface"
    is_foreign = through and through.body.unit.source.package != access.body.unit.source.package
    # A write of a whole element also counts at each field of it.
    is_in_a_slice = guards.is_slice(location if location.elements else Location(location.anchor))
    is_element = is_in_a_slice and access.path[-1][0] == "[" and access.path[-1] != "[]"
    beside = (
        a for a in analysis.accesses.in_body[access.body] if a.write and a.line == access.line
    )
    is_element &= len({a.path for a in beside if a.location == location}) < 2  # Else it is a swap.
    # A container's lock need not guard what its elements keep inside.
    is_inside_element = through and any(step[0] == "[" for step in access.path[:-1])
    # Nor need the lock of an object that many others embed by pointer.
    is_borrowed = bool(access.holder) and owner(cls) != owner(location.anchor)
    is_borrowed &= not chain.hold or len(analysis.types.holder_of(chain.hold.lock.path)) != len(
        access.holder
    )
    is_never_locked = (is_inside_element or is_borrowed) and not any(
        guards.is_write_locked(write, cls) for write in guards.live_writes(location)
    )
    signs = (
        (grounds.MAY_BE_THREAD_SAFE, is_interface and is_foreign),
        (grounds.GUESSED_TARGET, any(edge.doubt for edge in chain.edges)),
        (grounds.OWN_ELEMENT, is_element or is_never_locked),
        (grounds.SET_AT_BIRTH, _is_only_a_default(analysis, access)),
        (grounds.ELECTED, are_elected(access, chain, rivals)),
        (grounds.TEST_DOUBLE, top.is_test_support),
        (grounds.UNUSED, analysis.contexts.is_unused(top)),
    )
    others = [rival for rival in rivals if rival.body is not access.body]
    rival = (others or rivals)[0]
    against = (sign.at(access.body, access.line) for sign, holds in signs if holds)
    return decide(grounds.READERS_WRITE.at(rival.body, rival.line, rival=rival.body.name), against)


def _is_only_a_default(analysis: Analysis, access: Access) -> bool:
    """It fills in a field that it finds nil, which its object is made with and never loses."""
    body, line = (access.through or access).body, (access.through or access).line
    for event in analysis.flows[body].events:
        op = event.op
        if type(op) is MemoryOp and op.write and op.line == line and is_field(op.path[-1]):
            tests = (test for test, is_set in event.block.tests if test.nil_check and not is_set)
            is_missing = any(getattr(u, "path", ()) == op.path for t in tests for u in t.uses)
            return is_missing and op.path[-1] in analysis.fields_set_at_birth
    return False


def _is_unprotected(analysis: Analysis, access: Access, chain: Chain) -> bool:
    assert chain.hold is not None
    events = [*access.events, *(edge.event for edge in chain.edges)]
    if any(not hold.read for event in events for hold in event.holds):
        return False
    if any(edge.call.name == "sync:Once.Do" for edge in chain.edges):
        return False
    entry = analysis.entry
    outer = chain.top(access.body)
    beside = analysis.guards.candidates(access.location)
    for frame in analysis.graph.frames_of[outer].values():
        if any(entry.must[frame] & entry.bit(cls, write=True) for cls in beside):
            return False
    path = access.holder
    for edge in reversed(chain.edges):
        path = path and analysis.identity.to_caller(path, edge.invocation)
    held = chain.hold.lock.path[:-1]
    if not access.holder:
        guard = analysis.guards.guard(access.location)
        return guard is not None and chain.hold.lock.cls in guard.classes
    is_given = path and held and _calls_to_a_given_function(chain)
    if is_given and _are_one_for_a_caller(analysis, chain.edges[0].caller, (held, path)):
        return True
    return bool(path) and held[: len(path)] == analysis.identity.canonical(outer.unit, path)


def _describe(analysis: Analysis, faults: Sequence[Fault[Write]]) -> Finding:
    writes = [fault.evidence for fault in faults]
    access, chain = writes[0]
    assert chain.hold is not None
    lock = wording.lock_text(faults[0].body, chain.hold)
    trace: list[Step] = []
    for write in writes[:4]:
        body = write.access.body
        trace += wording.chain(write.chain, body)
        trace.append(Step(body.file, write.access.line, f"`{write.access.text}` is changed here"))
        if deeper := write.access.through:
            trace.append(Step(deeper.body.file, deeper.line, "the write is here"))
    writer = access.through.body if access.through else access.body
    line = access.through.line if access.through else access.line
    is_given = _calls_to_a_given_function(chain)
    taken = f"by `{chain.top(writer).name}`" if is_given else f"on line {chain.hold.op.line}"
    holder = chain.top(access.body)
    advice = on_write_lock(analysis, holder, chain.hold)
    advice = "Run it under the write lock." if is_given else advice
    is_safe = can_write_lock(analysis, holder, chain.hold)
    is_safe &= not may_wait_under(analysis, holder, chain.hold)
    detail = (
        f"The read lock is taken {taken}, and the write is "
        f"{wording.where(writer, line, faults[0].body)}. Other readers run at the same time."
    )
    if more := [
        w.access.text for w in writes if w.access.location.anchor != access.location.anchor
    ]:
        detail += f" The same goes for {wording.names(more)}."
    return faults[0].finding(
        f"`{access.text}` is changed while `{lock}` is held only for reading.",
        trace,
        detail=detail,
        advice=advice * is_safe,
        acquired=trace[0],
    )


CHECK = Check(RULE, find)

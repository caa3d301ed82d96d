from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rules.checks import wording
from rules.checks.analysis import Analysis
from rules.checks.fault import Check, Fault
from rules.races.accesses import Access
from rules.races.protection import Chain
from rules.report import Finding, Step
from rules.rule import Rule

RULE = Rule(
    id="write-under-read-lock",
    severity="error",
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
    limits="""Nothing is reported while another lock is held for writing, or for an element of a
slice, which goroutines can own one each.""",
)


class Write(NamedTuple):
    access: Access
    chain: Chain


def find(analysis: Analysis) -> Iterator[Fault]:
    guards = analysis.guards
    holds = (hold for flow in analysis.flows.values() for hold in flow.acquires.values())
    read_locked = {hold.lock.cls for hold in holds if hold.read}
    for location, accesses in analysis.accesses.at.items():
        for access in (access for access in accesses if access.write):
            for cls in filter(read_locked.__contains__, guards.candidates(location)):
                for chain in guards.cover(access, cls).locked:
                    if chain.hold and chain.hold.read and _is_unprotected(analysis, access, chain):
                        edge = chain.edges[0] if chain.edges else None
                        body = edge.caller.body if edge else access.body
                        yield Fault(
                            RULE,
                            cls,
                            body,
                            edge.call.line if edge else access.line,
                            "write",
                            location.anchor,
                            (body.unit.key, cls),
                            _describe,
                            "note" if _is_doubtful(analysis, access, chain) else "error",
                            evidence=Write(access, chain),
                            lines=((access.body, access.line),),
                        )


def _is_doubtful(analysis: Analysis, access: Access, chain: Chain) -> bool:
    location, through = access.location, access.through
    is_interface = analysis.types.shape(analysis.types.field_type(location.anchor)) == "interface"
    # Another package's implementation may be safe for concurrent use by other means.
    if (
        is_interface
        and through
        and through.body.unit.source.package != access.body.unit.source.package
    ):
        return True
    if analysis.goroutines.owns(access.body, (use.body for use in analysis.accesses.at[location])):
        return True
    is_element = location.elements and analysis.guards.is_slice(location)
    return any(edge.doubt for edge in chain.edges) or (is_element and access.path[-1] != "[]")


def _is_unprotected(analysis: Analysis, access: Access, chain: Chain) -> bool:
    assert chain.hold is not None
    events = [*access.events, *(edge.event for edge in chain.edges)]
    if any(not hold.read for event in events for hold in event.holds):
        return False
    if any(edge.call.name == "sync:Once.Do" for edge in chain.edges):
        return False
    entry = analysis.entry
    outer = chain.edges[0].caller.body if chain.edges else access.body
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
    return bool(path) and held[: len(path)] == analysis.identity.canonical(outer.unit, path)


def _describe(faults: Sequence[Fault]) -> Finding:
    writes = [fault.evidence for fault in faults if isinstance(fault.evidence, Write)]
    access, chain = writes[0]
    assert chain.hold is not None
    lock = wording.lock_text(faults[0].body, chain.hold)
    trace: list[Step] = []
    for write in writes[:8]:
        body = write.access.body
        trace += wording.chain(write.chain, body)
        trace.append(Step(body.file, write.access.line, f"`{write.access.text}` is changed here"))
        if deeper := write.access.through:
            trace.append(Step(deeper.body.file, deeper.line, "the write is here"))
    writer = access.through.body if access.through else access.body
    line = access.through.line if access.through else access.line
    detail = (
        f"The read lock is taken on line {chain.hold.op.line}, and the write is "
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
        advice="Take the write lock.",
        acquired=trace[0],
    )


CHECK = Check(RULE, find)

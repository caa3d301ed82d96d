from __future__ import annotations

from collections.abc import Iterator, Sequence

from rules.checks import wording
from rules.checks.analysis import Analysis
from rules.checks.fault import Check, Fault
from rules.pointers.identity import class_name
from rules.races.races import Exposure
from rules.report import Finding, Step
from rules.rule import Rule

RULE = Rule(
    id="unguarded-access",
    severity="warning",
    summary="State that is written under a lock elsewhere is touched without it.",
    harm="""It is a data race: the reader can see a torn or stale value, an update can be lost, and
on a map the runtime stops the process.""",
    bad="""func (s *Store) Add(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.items[key] = true
}

func (s *Store) Has(key string) bool {
	return s.items[key]
}""",
    good="""func (s *Store) Has(key string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.items[key]
}""",
    limits="""A guard is a lock in the same struct (or package, for a variable) that writes hold.
Construction, state that one goroutine owns, and reads behind a closed marker are left out. State
that is often used without the lock draws only a note, and so does a use at start-up, a callback
that is only ever registered, a nil check that only spares the lock, a goroutine's read of what is
written before its start or after its answer, or code whose name or comment says why it is safe or
who may call it. Local variables, and what a method with a pointer receiver reads in an object that
has no lock of its own, are not followed.""",
)


def find(analysis: Analysis) -> Iterator[Fault]:
    for exposure in analysis.exposures:
        access, cls = exposure.access, exposure.cls
        base, cause = analysis.base, (exposure.body.unit.key, cls)
        # A change that adds the first locked write exposes every old reader at once.
        if base and access.location.anchor in base.guardable and access.location not in base.guards:
            cause = (access.location.anchor, cls)
        yield Fault(
            RULE,
            cls,
            exposure.body,
            exposure.line,
            "write" if access.write else "read",
            access.location.anchor,
            cause,
            _describe,
            "warning" if exposure.is_clear else "note",
            evidence=exposure,
            lines=((access.body, access.line),),
        )


def _steps(exposure: Exposure) -> list[Step]:
    access, lock = exposure.access, class_name(exposure.cls)
    verb = "written" if access.write else "read"
    trace = wording.chain(exposure.chain, access.body)
    trace.append(Step(access.body.file, access.line, f"`{access.text}` is {verb} without `{lock}`"))
    if access.through:
        trace.append(Step(access.through.body.file, access.through.line, "the write is here"))
    return trace


def _describe(faults: Sequence[Fault]) -> Finding:
    exposures = [fault.evidence for fault in faults if isinstance(fault.evidence, Exposure)]
    first = exposures[0]
    access, lock, evidence = first.access, class_name(first.cls), first.guard.evidence
    trace = [step for exposure in exposures[:12] for step in _steps(exposure)]
    if evidence:
        trace.append(Step(evidence.body.file, evidence.line, f"here it is written under `{lock}`"))
    fields = [
        e.access.text for e in exposures if e.access.location.anchor != access.location.anchor
    ]
    functions = [e.body.name for e in exposures if e.body.unit is not first.body.unit]
    held = [hold for event in access.events for hold in event.holds if hold.lock.cls != first.cls]
    detail = (
        _how_reached(first),
        _evidence(first),
        fields and f"The same goes for {wording.names(fields)}.",
        functions and f"The lock is also missing in {wording.names(functions)}.",
        held and f"`{wording.lock_text(access.body, held[0])}` is held here, but is not its guard.",
    )
    verb = "written" if access.write else "read"
    advice = f"Hold `{lock}` here{'' if access.write else ', or use a copy taken under it'}."
    if first.chain.started and first.is_crowded and first.chain.started.event.holding(first.cls):
        advice = "Collect the goroutines' results, and write them after all have finished."
    return faults[0].finding(
        f"`{access.text}` is {verb} without `{lock}`, which guards it.",
        trace,
        detail=" ".join(part for part in detail if isinstance(part, str) and part),
        advice=advice,
    )


def _how_reached(exposure: Exposure) -> str:
    access, go = exposure.access, exposure.chain.started
    if go and exposure.is_crowded:
        told = f"`{go.caller.body.name}` starts goroutines in a loop, and they all write it at once"
        is_held = go.event.holding(exposure.cls)
        return (
            f"{told}; its own hold of the lock does not keep them apart." if is_held else f"{told}."
        )
    if access.body is not exposure.body:
        verb = "writes" if access.write else "reads"
        return f"This call reaches `{access.body.name}`, which {verb} it and takes no lock."
    if go and not exposure.chain.edges:
        return "This runs on a goroutine of its own, which does not hold the lock."
    return ""


def _evidence(exposure: Exposure) -> str:
    write = exposure.guard.evidence
    if write is None:
        declared = "An annotation declares that lock as its guard."
        return declared if exposure.guard.declared else "Before this change that lock covered it."
    verb = "changes" if write.location.is_inside else "writes"
    told = f"`{write.body.name}` {verb} it under that lock"
    if write is exposure.access:
        told = "Its other callers hold that lock"
    if 2 < exposure.uses > exposure.locked:
        told += f", and {exposure.locked} of its {exposure.uses} uses hold it"
    return f"{told}."


CHECK = Check(RULE, find, asks_base=True)

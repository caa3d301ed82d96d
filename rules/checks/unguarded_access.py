from __future__ import annotations

from collections.abc import Iterator, Sequence

from rules.checks import wording
from rules.checks.fault import Check, Fault
from rules.locks.analysis import Analysis
from rules.locks.exposure import Exposure
from rules.locks.identity import class_name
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
that is mostly used without the lock draws only a note.""",
)


def find(analysis: Analysis) -> Iterator[Fault]:
    for exposure in analysis.exposures:
        touch, cls = exposure.touch, exposure.cls
        yield Fault(
            RULE,
            cls,
            exposure.body,
            exposure.line,
            "write" if touch.write else "read",
            touch.location.anchor,
            (exposure.body.unit.key, cls),
            _describe,
            "warning" if exposure.is_clear else "note",
            evidence=exposure,
            lines=((touch.body, touch.line),),
        )


def steps(exposure: Exposure) -> list[Step]:
    touch, lock = exposure.touch, class_name(exposure.cls)
    verb = "written" if touch.write else "read"
    trace = wording.chain(exposure.chain, touch.body)
    trace.append(Step(touch.body.file, touch.line, f"`{touch.text}` is {verb} without `{lock}`"))
    if touch.through:
        trace.append(Step(touch.through.body.file, touch.through.line, "the write is here"))
    return trace


def _describe(faults: Sequence[Fault]) -> Finding:
    exposures = [fault.evidence for fault in faults if isinstance(fault.evidence, Exposure)]
    first = exposures[0]
    touch, lock, evidence = first.touch, class_name(first.cls), first.guard.evidence
    trace = [step for exposure in exposures[:12] for step in steps(exposure)]
    detail = []
    if touch.body is not first.body:
        verb = "writes" if touch.write else "reads"
        detail.append(
            f"This call reaches `{touch.body.name}`, which {verb} it and relies on its caller for the lock."
        )
    elif first.chain.started:
        detail.append("This runs on a goroutine of its own, which holds no lock.")
    if evidence:
        verb = "changes" if touch.location.elements or touch.location.inner else "writes"
        detail.append(f"`{evidence.body.name}` {verb} it under that lock")
        detail[-1] += (
            f", and {first.locked} of its {first.uses} uses hold it." if first.uses > 2 else "."
        )
        trace.append(Step(evidence.body.file, evidence.line, f"here it is written under `{lock}`"))
    elif first.guard.declared:
        detail.append("An annotation declares that lock as its guard.")
    else:
        detail.append("Before this change it was written under that lock.")
    if more := [
        e.touch.text for e in exposures if e.touch.location.anchor != touch.location.anchor
    ]:
        detail.append(f"The same goes for {wording.names(more)}.")
    others = [hold for event in touch.events for hold in event.holds if hold.lock.cls != first.cls]
    if others:
        detail.append(
            f"`{wording.lock_text(touch.body, others[0])}` is held here, but is not its guard."
        )
    return faults[0].finding(
        f"`{touch.text}` is {'written' if touch.write else 'read'} without `{lock}`, which guards it.",
        trace,
        detail=" ".join(detail),
        advice=f"Hold `{lock}` here{'' if touch.write else ', or use a copy taken under it'}.",
    )


CHECK = Check(RULE, find)

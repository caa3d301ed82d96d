from __future__ import annotations

from collections.abc import Iterator, Sequence

from rules.checks.analysis import Analysis
from rules.checks.fault import Check, Fault
from rules.ir.ops import Call, Test
from rules.locksets.call_graph import Frame
from rules.locksets.state import Event
from rules.pointers.identity import class_name
from rules.report import Finding, Step
from rules.rule import Rule

RULE = Rule(
    id="cond-misuse",
    severity="error",
    summary="`Cond.Wait` is called without its lock, or the condition is not checked again.",
    harm="""`Wait` unlocks first, which is fatal if the lock is not held. And between the signal
and the wake-up another goroutine can make the condition false again.""",
    bad="""func (s *Store) Take() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.count == 0 {
		s.ready.Wait()
	}
	s.count--
}""",
    good="""func (s *Store) Take() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.count == 0 {
		s.ready.Wait()
	}
	s.count--
}""",
    limits="Any loop around the wait, in the function or in a caller, counts as a second look.",
)


def find(analysis: Analysis) -> Iterator[Fault]:
    for frame, waits in analysis.waiting.own.items():
        for op, wait in {event.op: wait for event, wait in waits if wait.frees}.items():
            events = [event for event, _ in waits if event.op is op]
            cls, body = wait.frees or "", frame.body
            if _is_unlocked(analysis, frame, events, cls):
                yield Fault(RULE, cls, body, op.line, "unlocked", "", op, _describe, "error", 0, op)
            elif _is_unchecked(frame, events[0]):
                yield Fault(RULE, cls, body, op.line, "unchecked", "", op, _describe, evidence=op)


def _is_unlocked(analysis: Analysis, frame: Frame, events: list[Event], cls: str) -> bool:
    if any(event.holds for event in events) or analysis.entry.may[frame]:
        return False
    callers = [frame]
    for caller in callers:
        takes_it = any(hold.lock.cls == cls for hold in caller.flow.acquires.values())
        is_exported = caller.body.name.rpartition(".")[2][:1].isupper() and not caller.body.parent
        if takes_it or caller.started_by or is_exported or caller.body.name == "main":
            return True
        callers += dict.fromkeys(e.caller for e in caller.callers if e.caller not in callers)
    return False


def _is_unchecked(frame: Frame, wait: Event) -> bool:
    if wait.block.loop or not wait.block.tests:
        return False
    if any(edge.event.block.loop for edge in frame.callers):
        return False
    later = (op for block in frame.body.blocks for op in block.ops if op.line > wait.op.line)
    ruled_out = {event.op for event in frame.flow.events} - {event.op for event in frame.events}
    return not any(isinstance(op, Test) and op not in ruled_out for op in later)


def _describe(faults: Sequence[Fault]) -> Finding:
    fault, call = faults[0], faults[0].evidence
    assert isinstance(call, Call)
    trace = [Step(fault.body.file, fault.line, "the wait is here")]
    if fault.kind == "unlocked":
        lock = class_name(fault.cls)
        message = f"`{call.text}` is called without `{lock}`, which is a fatal error."
        return fault.finding(message, trace, advice=f"Hold `{lock}` around the wait.")
    return fault.finding(
        f"The condition is not checked again after `{call.text}`.",
        trace,
        detail="Another goroutine can change it between the signal and the wake-up.",
        advice="Wait in a `for` loop instead of an `if`.",
    )


CHECK = Check(RULE, find)

"""Faults as plain data, which can be compared, cached, and passed between processes."""

from __future__ import annotations

from typing import Any, NamedTuple

from rules.checks.blocking_stall import Stall
from rules.checks.fault import Fault
from rules.report import Severity

WaitLength = tuple[str, float | None]
"""The kind of a wait, and its seconds if they are known."""


class FaultRecord(NamedTuple):
    """`number` is the fault's position among those that its rule finds in its tree."""

    number: int
    rule: str
    cls: str
    unit: str
    kind: str
    target: str
    hook: str
    function: str
    body: str
    path: str
    line: int
    severity: Severity
    codes: tuple[str, ...]
    """Those of its reasons."""
    parties: tuple[str, ...]
    """The functions that take part in it."""
    bound: float
    markers: tuple[int, ...]
    """The positions of the ignore markers that cover it."""
    wait: WaitLength | None = None
    is_doubtful: bool = False
    only_if_new: bool = False
    victim: str = ""
    is_deadlock: bool = False
    objection: str = ""
    """The code of what the comparison with the base has to say against it."""
    evidence: str = ""
    """The code of what the comparison shows, which stands in for the fault's own verdict."""
    spelling: str | None = None
    """In a changed file, what the line does."""
    neighbours: tuple[str, ...] = ()
    """What each line of its function does."""
    earlier: tuple[WaitLength, ...] = ()
    """What the function already waited for under this lock, in the base."""
    tests: int = 0
    """How many tests decide whether a wait is reached."""
    is_bystander: bool = False
    """It is the party to a new cycle or re-entry that the change leaves alone."""

    @staticmethod
    def of(number: int, fault: Fault[Any], markers: tuple[int, ...]) -> FaultRecord:
        body, stall = fault.body, fault.evidence
        parties = body, *(other for other, _ in fault.lines), *fault.through
        found = FaultRecord(
            number=number,
            rule=fault.rule.id,
            cls=fault.cls,
            unit=body.unit.key,
            kind=fault.kind,
            target=fault.target,
            hook=fault.hook,
            codes=tuple(reason.code for reason in fault.verdict.reasons),
            parties=tuple(dict.fromkeys(party.unit.key for party in parties)),
            only_if_new=fault.verdict.only_if_new,
            function=body.stored_name,
            body=body.key,
            path=body.file,
            line=fault.line,
            severity=fault.severity,
            bound=fault.bound,
            markers=markers,
        )
        if not isinstance(stall, Stall):
            return found
        return found._replace(
            wait=(stall.wait.kind, stall.seconds),
            is_doubtful=bool(stall.doubt),
            victim=stall.victim.body.unit.key if stall.victim else "",
            is_deadlock=bool(stall.standoff),
            tests=len(stall.event.block.tests),
        )

    @property
    def key(self) -> tuple[object, ...]:
        return self.rule, self.cls, self.unit, self.kind, self.target, self.hook

    @property
    def waiting_place(self) -> tuple[str, ...]:
        return self.rule, self.cls, self.kind, self.target or self.unit, self.hook

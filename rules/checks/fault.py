"""What a rule produces: elementary faults, which are worded only if they turn out to matter."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from rules.checks.analysis import Analysis
from rules.ir.ops import Body
from rules.pointers.identity import class_name
from rules.report import Finding, Severity, Step
from rules.rule import Rule
from rules.verdicts import Verdict

Evidence = TypeVar("Evidence")


@dataclass(eq=False, slots=True, kw_only=True)
class Fault(Generic[Evidence]):
    """Base and head are compared by rule, lock class, function, kind and target."""

    rule: Rule
    cls: str
    body: Body
    line: int
    kind: str
    verdict: Verdict
    evidence: Evidence
    describe: Callable[[Sequence[Fault[Evidence]]], Finding]
    """Words the comment for a group of faults, of which this is the first."""
    target: str = ""
    """The field, function or lock at the other end."""
    hook: str = ""
    """Where a dispatcher has several callbacks, the one that leads to the fault."""
    cause: Hashable = None
    """Faults of one rule with the same cause share a comment. By default: function and lock."""
    bound: float = 0
    """A fault that the base has too is new if this has grown."""
    lines: tuple[tuple[Body, int], ...] = ()
    """More places where an ignore marker silences it."""
    through: Sequence[Body] = ()
    """The functions on the way from one end of it to the other."""
    is_bystander: bool = False
    """The change only completes it, so a comment leads with another fault of its group."""

    @property
    def severity(self) -> Severity:
        assert self.verdict.severity is not None, "a cleared fault is never reported"
        return self.verdict.severity

    @property
    def key(self) -> tuple[str, ...]:
        return self.rule.id, self.cls, self.body.unit.key, self.kind, self.target, self.hook

    def finding(self, message: str, trace: Iterable[Step], **more: object) -> Finding:
        return Finding(
            self.rule.id,
            self.severity,
            self.body.file,
            self.line,
            self.body.stored_name,
            class_name(self.cls),
            message,
            "",
            trace=tuple(dict.fromkeys(trace)),
            reasons=self.verdict.reasons,
            **more,  # type: ignore[arg-type]
        )


@dataclass(frozen=True)
class Check:
    rule: Rule
    find: Callable[[Analysis], Iterable[Fault[Any]]]
    asks_base: bool = False

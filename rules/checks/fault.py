"""What a rule produces: elementary faults, which are worded only if they turn out to matter."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

from rules.checks.analysis import Analysis
from rules.checks.mends import Mend
from rules.ir.ops import Body
from rules.pointers.identity import class_name
from rules.report import Finding, Severity, Step
from rules.rule import Rule


@dataclass(eq=False, slots=True)
class Fault:
    """Base and head are compared by rule, lock class, function, kind and target."""

    rule: Rule
    cls: str
    body: Body
    line: int
    kind: str
    target: str
    cause: Hashable
    """Faults of one rule with the same cause share a comment."""
    describe: Callable[[Sequence[Fault]], Finding]
    """Words the comment for a group of faults, of which this is the first."""
    severity: Severity = "warning"
    bound: float = 0
    """A fault that the base has too is new if this has grown."""
    evidence: object = None
    lines: tuple[tuple[Body, int], ...] = ()
    """More places where an ignore marker silences it."""
    mend: Mend | None = None

    @property
    def key(self) -> tuple[str, str, str, str, str]:
        return self.rule.id, self.cls, self.body.unit.key, self.kind, self.target

    def finding(self, message: str, trace: Iterable[Step], **more: object) -> Finding:
        return Finding(
            self.rule.id,
            self.severity,
            self.body.file,
            self.line,
            self.body.name,
            class_name(self.cls),
            message,
            "",
            trace=tuple(dict.fromkeys(trace)),
            **more,  # type: ignore[arg-type]
        )


@dataclass(frozen=True)
class Check:
    rule: Rule
    find: Callable[[Analysis], Iterable[Fault]]
    asks_base: bool = False

"""The one way in which a fault is hidden, demoted or promoted.

A rule cites the evidence for a fault, then everything that speaks against it. The fault gets the
lowest severity that any of them allows. `grounds.py` lists what can be cited.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from rules.report import SEVERITY_RANK, Reason, ReasonKind, Severity


class Place(Protocol):
    @property
    def file(self) -> str: ...


@dataclass(frozen=True)
class Ground:
    code: str
    kind: ReasonKind
    allows: Severity | None
    """None hides the fault, which only a proof may do."""
    text: str
    only_if_new: bool = False
    """In code that has lived for a while, such faults are mostly meant or harmless."""

    def __post_init__(self) -> None:
        if self.allows is None and self.kind != "proof":
            raise ValueError(f"{self.code} hides a fault without proving anything")

    def at(self, place: Place, line: int, /, **words: object) -> Citation:
        reason = Reason(self.code, self.kind, self.text.format(**words), place.file, line)
        return Citation(self.allows, reason, self.only_if_new)


class Citation(NamedTuple):
    allows: Severity | None
    reason: Reason
    only_if_new: bool = False


class Verdict(NamedTuple):
    severity: Severity | None
    """None if the fault is cleared."""
    reasons: tuple[Reason, ...]
    """The evidence comes first. A cleared fault has only the proof that clears it."""
    only_if_new: bool = False
    """It is a note, except in the review of a change that makes older code worse."""

    @property
    def is_comment(self) -> bool:
        return self.severity in ("error", "warning")

    def citing(self, more: Iterable[Citation]) -> Verdict:
        severity, reasons, only_if_new = self.severity, list(self.reasons), self.only_if_new
        if severity is None:
            return self
        for allows, reason, needs_a_change in more:
            if allows is None:
                return Verdict(None, (reason,))
            severity = max(severity, allows, key=SEVERITY_RANK.__getitem__)
            reasons.append(reason)
            only_if_new |= needs_a_change
        return Verdict(severity, tuple(dict.fromkeys(reasons)), only_if_new)


def decide(evidence: Citation, objections: Iterable[Citation] = ()) -> Verdict:
    return Verdict(evidence.allows, (evidence.reason,), evidence.only_if_new).citing(objections)

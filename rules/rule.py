"""A rule's identity and its explanation."""

from __future__ import annotations

from dataclasses import dataclass

from rules.report import Severity


@dataclass(frozen=True)
class Rule:
    id: str
    severity: Severity
    summary: str
    """One line."""
    harm: str
    bad: str
    """Go source that draws this rule."""
    good: str
    """The same source, mended."""
    limits: str

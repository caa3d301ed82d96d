"""A report with all that its renderers need beside it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote

from bot.review.baseline import Comparison
from rules import Finding, Report


@dataclass(frozen=True)
class IssueLink:
    key: str
    url: str
    reason: str
    title: str = ""
    status: str = ""
    """Like the title, empty where the tracker was not read."""

    @property
    def caption(self) -> str:
        """As plain text, which holds other people's words."""
        note = "; ".join(filter(None, (self.status, self.reason)))
        return " ".join(filter(None, (self.key, self.title, f"({note})")))


@dataclass(frozen=True)
class Permalinks:
    """Addresses of lines at one commit."""

    repository_url: str
    commit: str

    def to(self, path: str, line: int) -> str:
        return f"{self.repository_url}/blob/{self.commit}/{quote(os.fsencode(path))}#L{line}"


@dataclass(frozen=True)
class Result:
    report: Report
    issues: Mapping[str, tuple[IssueLink, ...]] = field(default_factory=dict)
    """By fingerprint, best first."""
    permalinks: Permalinks | None = None
    tracker_trouble: str | None = None
    """Why links may be bare or lacking, worded to follow "Jira"."""
    baseline: Comparison | None = None
    """In a scan with a baseline: what became of its entries."""

    @property
    def faults(self) -> list[Finding]:
        """The errors and warnings: what becomes a comment and fails a command."""
        return [finding for finding in self.report.findings if finding.severity != "note"]

    def issues_of(self, finding: Finding) -> tuple[IssueLink, ...]:
        return self.issues.get(finding.fingerprint, ())

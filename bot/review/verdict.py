"""What a result means for a pull request, given its config and what people have dismissed."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bot.config import Config
from bot.review.comments.threads import pair
from bot.review.result import Result
from bot.review.text.marker import Marker
from rules import Finding, Suppressed

NOT_ANALYSED = "not-analysed"


@dataclass(frozen=True)
class Dismissal:
    marker: Marker
    actor: str
    reason: str


@dataclass(frozen=True)
class Verdict:
    result: Result
    config: Config
    dismissals: Mapping[str, Dismissal]
    """By the fingerprint that each finding has now."""

    @classmethod
    def of(cls, result: Result, config: Config, dismissals: Sequence[Dismissal] = ()) -> Verdict:
        # Notes take part, so that one keeps its dismissal from a fault that only resembles it.
        paired = pair(every_finding(result), dismissals).standing
        return cls(result, config, {finding.fingerprint: by for finding, by in paired})

    @property
    def open(self) -> list[Finding]:
        """Worst first."""
        return [fault for fault in self.result.faults if fault.fingerprint not in self.dismissals]

    @property
    def hidden(self) -> list[Suppressed]:
        """Faults that the change hides with ignores of its own, and that nobody has dismissed."""
        return [
            each
            for each in self.result.report.suppressed
            if each.by.added
            and each.finding.severity != "note"
            and each.finding.fingerprint not in self.dismissals
        ]

    @property
    def unchecked(self) -> list[Finding]:
        """Files that were not analysed must not slip through a gate, so each needs a dismissal."""
        gaps = _gaps(self.result) if self.config.is_gate else []
        return [
            g for g in gaps if self.config.paths(g.path) and g.fingerprint not in self.dismissals
        ]

    @property
    def dismissed(self) -> list[tuple[Finding, Dismissal]]:
        found = (f for f in every_finding(self.result) if f.fingerprint in self.dismissals)
        return [(finding, self.dismissals[finding.fingerprint]) for finding in found]

    @property
    def undecided(self) -> list[Finding]:
        return [*self.open, *(each.finding for each in self.hidden), *self.unchecked]

    @property
    def blocking(self) -> list[Finding]:
        return [finding for finding in self.undecided if self.config.gates(finding)]

    @property
    def worth_a_comment(self) -> list[Finding]:
        """Those with a thread count too, or each repeat of a job would post the next batch."""
        return self.open[: self.config.max_comments] if self.config.comments else []


def every_finding(result: Result) -> list[Finding]:
    """All that can be dismissed."""
    report = result.report
    return [*report.findings, *(each.finding for each in report.suppressed), *_gaps(result)]


def _gaps(result: Result) -> list[Finding]:
    message = "This file was not fully analysed."
    return [
        Finding(NOT_ANALYSED, "error", path, 1, "", "", message, _digest(path))
        for path in dict.fromkeys(each.path for each in result.report.skipped)
    ]


def _digest(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]

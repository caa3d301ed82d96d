"""What a result means for a pull request, given its config and what people have dismissed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bot.config import Config
from bot.review.result import Result
from bot.review.text.marker import Marker
from bot.review.threads import pair
from rules.report import Finding, Suppressed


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
    def dismissed(self) -> list[tuple[Finding, Dismissal]]:
        found = (f for f in every_finding(self.result) if f.fingerprint in self.dismissals)
        return [(finding, self.dismissals[finding.fingerprint]) for finding in found]

    @property
    def undecided(self) -> list[Finding]:
        return [*self.open, *(each.finding for each in self.hidden)]

    @property
    def blocking(self) -> list[Finding]:
        return [finding for finding in self.undecided if self.config.gates(finding)]

    @property
    def worth_a_comment(self) -> list[Finding]:
        """Those with a thread count too, or each repeat of a job would post the next batch."""
        return self.open[: self.config.max_comments] if self.config.comments else []


def every_finding(result: Result) -> list[Finding]:
    return [*result.report.findings, *(each.finding for each in result.report.suppressed)]

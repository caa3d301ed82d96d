"""The bodies that go to GitHub: a thread's first comment, and a review's summary."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from bot.review.comments.anchors import Anchor
from bot.review.result import Result
from bot.review.text.comment import render_finding
from bot.review.text.marker import with_markers
from bot.review.text.summary import render_skipped, tally
from rules import Finding


def short_id(finding: Finding) -> str:
    """What `/locksight ignore` takes for a finding that has no thread."""
    return finding.fingerprint[:8]


@dataclass(frozen=True)
class Bodies:
    result: Result
    base: str
    takes_commands: bool = True
    """False where no App is listening."""
    held_back: int = 0

    def thread(self, finding: Finding, anchor: Anchor) -> str:
        text = render_finding(
            finding,
            self.result,
            say_where=anchor != Anchor(finding.path, finding.line),
            suggest=anchor == Anchor.of_mend(finding),
            command="/locksight ignore REASON" if self.takes_commands else "",
        )
        return with_markers(text, [finding], self.base)

    def review(self, inline: Sequence[Finding], unanchored: Sequence[Finding]) -> str:
        """Counts the findings of one review, and spells out those with no place in the diff."""
        more = f" {self.held_back} more in the check." if self.held_back else ""
        sections = [
            f"Lock safety: {tally([*inline, *unanchored])}.{more}",
            *map(self._without_thread, unanchored),
            render_skipped(self.result.report.skipped),
        ]
        return with_markers("\n\n---\n\n".join(filter(None, sections)), unanchored, self.base)

    def _without_thread(self, finding: Finding) -> str:
        command = f"/locksight ignore {short_id(finding)} REASON" if self.takes_commands else ""
        return render_finding(finding, self.result, command=command)

"""The bodies that go to GitHub: a thread's first comment, and a review's summary."""

from __future__ import annotations

from collections.abc import Sequence

from bot.review.anchors import Anchor
from bot.review.result import Result
from bot.review.text.comment import render_finding
from bot.review.text.marker import with_markers
from bot.review.text.summary import render_skipped, tally
from rules.report import Finding


def thread_body(finding: Finding, result: Result, anchor: Anchor) -> str:
    mend = finding.suggestion
    text = render_finding(
        finding,
        result,
        say_where=anchor != Anchor(finding.path, finding.line),
        suggest=mend is not None and anchor == Anchor(mend.path, mend.line),
    )
    return with_markers(text, [finding])


def review_body(inline: Sequence[Finding], unanchored: Sequence[Finding], result: Result) -> str:
    """Counts the findings of one review, and spells out those that have no place in the diff."""
    sections = [
        f"Lock safety: {tally([*inline, *unanchored])}.",
        *(render_finding(finding, result) for finding in unanchored),
        render_skipped(result.report.skipped),
    ]
    return with_markers("\n\n---\n\n".join(filter(None, sections)), unanchored)

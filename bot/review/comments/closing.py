"""Decides whether a thread is open, and words the line that says why not."""

from __future__ import annotations

from dataclasses import replace

from bot.github.pulls import PullRequest
from bot.review.text.escape import code, link, plain, prose
from bot.review.text.marker import Marker
from bot.review.verdict import NOT_ANALYSED, Verdict
from rules import Finding


def wanted_marker(
    old: Marker, finding: Finding | None, verdict: Verdict, pull: PullRequest
) -> Marker:
    """`finding` is what the thread is about now, if that is still found."""
    dismissal = verdict.dismissals.get(finding.fingerprint) if finding else None
    now = Marker.of(finding, pull.base.ref) if finding else old
    if dismissal:
        banner = f"**Dismissed by {plain(dismissal.actor)}:** {prose(dismissal.reason)}"
        return replace(now, state="dismissed", banner=banner)
    if old.state == "dismissed":
        return old
    if finding in verdict.result.faults or (finding and finding.rule == NOT_ANALYSED):
        return now
    state, words = _why_closed(old, finding, verdict, pull)
    if state in ("open", old.state) or (old.state == "fixed" and state == "withdrawn"):
        return old
    permalinks = verdict.result.permalinks
    commit = pull.head.sha[:7]
    if permalinks:
        commit = link(commit, f"{permalinks.repository_url}/commit/{pull.head.sha}")
    return replace(now, state=state, banner=f"**{words.format(commit)}**")


def naming_its_finding(marker: Marker) -> Marker:
    """For a review's summary, where several findings share one body."""
    place = f" ({code(f'{marker.path}:{marker.line}')})"
    is_named = not marker.banner or marker.banner.endswith(place)
    return marker if is_named else replace(marker, banner=marker.banner + place)


def _why_closed(
    old: Marker, finding: Finding | None, verdict: Verdict, pull: PullRequest
) -> tuple[str, str]:
    report, config = verdict.result.report, verdict.config
    if finding in report.findings:
        return "withdrawn", "Only a note since {}."
    if finding:
        return "ignored", "Ignored in the source since {}."
    if any(skipped.path == old.path for skipped in report.skipped):
        return "open", ""  # Nobody knows whether it is fixed.
    is_unwanted_test = old.path.endswith("_test.go") and not config.tests
    if config.rules.get(old.rule) == "off" or not config.paths(old.path) or is_unwanted_test:
        return "withdrawn", "Switched off in the configuration."
    if old.base not in ("", pull.base.ref):
        return "withdrawn", "No longer part of this change, whose base is now another branch."
    return "fixed", "Fixed in {}."

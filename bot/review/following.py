"""Tells which of a review's findings continues which life in the audit log."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from bot.review.comments.threads import pair
from bot.review.result import Result
from bot.review.text.marker import Marker
from bot.review.verdict import Dismissal, every_finding
from bot.store.audit_lives import Life
from rules import Finding

_MARKED = ("rule", "path", "line", "base")


@dataclass(frozen=True)
class _Known:
    marker: Marker
    life: Life


def marker_of(life: Life) -> Marker:
    """What a thread's marker would say of it."""
    place = {name: life.facts[name] for name in _MARKED if name in life.facts}
    return Marker(life.fingerprint, tuple(life.facts.get("aliases", ())), **place, state=life.state)


def continued(lives: Sequence[Life], result: Result) -> dict[Life, Finding]:
    """Findings that resemble each other are paired in the order in which they stand."""
    findings = every_finding(result)
    known = [_Known(marker_of(life), life) for life in lives]
    known.sort(key=lambda k: (k.life.in_code != "open", k.marker.path, k.marker.line))
    paired = pair(findings, known)
    if any(each.life.state == "open" for each in paired.gone):
        # It is unclear which of them went, and a dismissal must not pass to another finding.
        paired = pair(findings, sorted(known, key=lambda each: each.life.state != "open"))
    return {each.life: finding for finding, each in paired.standing}


def dismissals_in(result: Result, lives: Sequence[Life]) -> list[Dismissal]:
    """Each under the fingerprint that its finding has now."""
    # In a merge group, two pull requests may both know a finding that only one has dismissed.
    dismissed = {life.fingerprint for life in lives if life.dismissal}
    rivals = [life for life in lives if life.dismissal or life.fingerprint not in dismissed]
    return [
        Dismissal(Marker(finding.fingerprint, ()), entry["actor"], entry["details"]["reason"])
        for life, finding in continued(rivals, result).items()
        if (entry := life.dismissal)
    ]

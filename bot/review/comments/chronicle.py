"""Records each turn in a finding's life, whether or not the finding has a thread."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bot.github.pulls import PullRequest
from bot.review.auditing import Audit
from bot.review.comments.closing import wanted_marker
from bot.review.comments.threads import Pairing, Thread, pair
from bot.review.following import continued, marker_of
from bot.review.text.marker import Marker
from bot.review.verdict import Verdict, every_finding
from bot.store.audit_lives import FOUND, POSTED, RENAMED, TURNS, UPDATED, Life, named
from rules import Finding


@dataclass(frozen=True)
class _Trace:
    """What is left of a finding from earlier reviews: a life in the log, a thread, or both."""

    marker: Marker
    life: Life | None
    thread: Thread | None


class Chronicle:
    """For one review. `lives` is None where no log is kept."""

    def __init__(
        self, audit: Audit, lives: Sequence[Life] | None, verdict: Verdict, pull: PullRequest
    ) -> None:
        self._audit = audit
        self._lives = lives
        self._verdict = verdict
        self._pull = pull
        self._life_of: dict[int, Life | None] = {}
        self._threadless: list[tuple[Finding | None, Life]] = []

    def follow(self, threads: Sequence[Thread]) -> Pairing[Thread]:
        """Findings that have no thread take part, or they would take over that of a fixed one."""
        paired = pair(every_finding(self._verdict.result), self._traces(threads))
        for finding, trace in (*paired.standing, *((None, gone) for gone in paired.gone)):
            if finding and trace.life and finding.fingerprint != trace.life.fingerprint:
                self._audit.record(RENAMED, **self._facts(finding), was=trace.life.fingerprint)
            if trace.thread:
                self._life_of[id(trace.thread)] = trace.life
            elif trace.life:
                self._threadless.append((finding, trace.life))
        return Pairing(
            [(finding, trace.thread) for finding, trace in paired.standing if trace.thread],
            [trace.thread for trace in paired.gone if trace.thread],
        )

    def wanted_marker(self, thread: Thread, finding: Finding | None) -> Marker:
        old, life = thread.marker, self._life_of[id(thread)]
        if old.state == "dismissed" and life and not life.dismissal:
            old = replace(old, state="open", banner="")
        return wanted_marker(old, finding, self._verdict, self._pull)

    def note_thread(
        self, thread: Thread, marker: Marker, finding: Finding | None, is_edited: bool
    ) -> None:
        old, life, url = thread.marker, self._life_of[id(thread)], thread.post.html_url
        if finding and not life and marker.fingerprint != old.fingerprint:
            self._audit.record(RENAMED, **self._facts(finding), was=old.fingerprint)
        if marker.state in TURNS and marker.state != (life.in_code if life else old.state):
            late = {"late": True} if marker.state == old.state else {}
            facts = self._facts(finding) if finding else self._facts_of_gone(marker, life)
            self._audit.record(TURNS[marker.state], **facts, url=url, **late)
        elif is_edited and finding and marker.state == old.state == "open":
            self._audit.record(UPDATED, **self._facts(finding), url=url)

    def note_threadless(self, with_thread: Collection[str]) -> None:
        """`with_thread` holds the fingerprints of those that have a thread by now."""
        if self._lives is None:
            return
        for finding, life in self._threadless:
            if not (finding and finding.fingerprint in with_thread):
                self._note_turn(life, finding)
        known = {*with_thread, *(each.fingerprint for each, _ in self._threadless if each)}
        hidden = [each.finding for each in self._verdict.hidden]
        for action, findings in ((FOUND, self._verdict.open), (TURNS["ignored"], hidden)):
            for finding in findings:
                if finding.fingerprint not in known:
                    self._audit.record(action, **self._facts(finding))

    def note_posted(self, finding: Finding, **details: Any) -> None:
        self._audit.record(POSTED, **self._facts(finding), **details)

    def _traces(self, threads: Sequence[Thread]) -> list[_Trace]:
        lives = self._lives or ()
        posted = [life for life in lives if life.is_posted]
        thread_of: dict[Life, Thread] = {}
        unlogged = []
        for thread in threads:
            name = thread.marker.fingerprint
            life = named(posted, name) or next((x for x in lives if x.fingerprint == name), None)
            if life is None or thread_of.setdefault(life, thread) is not thread:
                unlogged.append(_Trace(thread.marker, None, thread))
        traces, findings = [], continued(lives, self._verdict.result)
        for life in sorted(lives, key=lambda life: life.state != "open"):
            own = thread_of.get(life)
            # The log decides, as it did for the dismissals. Its older entries hold no aliases.
            aliases = own.marker.aliases if own and "aliases" not in life.facts else ()
            name = findings[life].fingerprint if life in findings else ""
            traces.append(_Trace(Marker(name, aliases), life, own))
        return [*traces, *unlogged]

    def _note_turn(self, life: Life, finding: Finding | None) -> None:
        old = marker_of(life)
        marker = wanted_marker(old, finding, self._verdict, self._pull)
        # If it was renamed, that entry has said all.
        is_changed = marker != old and marker.fingerprint == old.fingerprint
        if marker.state in TURNS and marker.state != life.in_code:
            facts = self._facts(finding) if finding else self._facts_of_gone(marker, life)
            self._audit.record(TURNS[marker.state], **facts)
        elif finding and marker.state == "open" and is_changed:
            self._audit.record(UPDATED, **self._facts(finding))

    def _facts(self, finding: Finding) -> dict[str, Any]:
        names = ("fingerprint", "aliases", "rule", "severity", "path", "line", "function", "lock")
        where = {"head": self._pull.head.sha, "base": self._pull.base.ref}
        return where | {name: getattr(finding, name) for name in names}

    def _facts_of_gone(self, marker: Marker, life: Life | None) -> dict[str, Any]:
        place = {name: getattr(marker, name) for name in ("rule", "path", "line")}
        return place | {"fingerprint": (life or marker).fingerprint, "head": self._pull.head.sha}

"""All that the log and the excerpts hold on one pull request, as its pages tell it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from bot.store.audit_lives import Entry, Life, lives_of, named

Facts = dict[str, Any]
_NO_LONGER_FOUND = "no longer found"


@dataclass(frozen=True)
class FindingStory:
    finding: Facts
    entries: list[Entry]
    """Oldest first."""
    excerpt: Facts | None
    """None once it has expired."""
    tracker_trouble: str | None
    """Why the excerpt's issues may be lacking, worded to follow "Jira"."""


class PullStory:
    def __init__(self, repo: str, entries: Iterable[Entry]) -> None:
        self.repo = repo
        self.title: str | None = None
        self.head: str | None = None
        """Of the last review that came to its end."""
        self._skipped: dict[str, list[Facts]] = {}
        self._tracker_trouble: dict[str, str] = {}
        self.lives = lives_of(entry for entry in entries if self._note(entry))

    @property
    def skipped(self) -> list[Facts]:
        """What the last review could not analyse."""
        return self._skipped.get(self.head or "", [])

    def findings(self, excerpts: dict[str, Facts]) -> list[Facts]:
        logged = {name for life in self.lives for name in life.names}
        unlogged = (self._unlogged(n, each) for n, each in excerpts.items() if n not in logged)
        return [*map(_facts, self.lives), *unlogged]

    def life(self, fingerprint: str, entry_id: int | None) -> Life | None:
        """Another finding may have had the fingerprint before; an entry tells which is meant."""
        holders = [life for life in self.lives if fingerprint in life.names]
        meant = (life for life in holders if any(e["id"] == entry_id for e in life.entries))
        return next(meant, None) or named(holders, fingerprint)

    def names_of_excerpts(self, life: Life) -> list[str]:
        """Newest first."""
        return [name for name in reversed(life.names) if named(self.lives, name) is life]

    def finding(
        self, fingerprint: str, life: Life | None, excerpt: Facts | None
    ) -> FindingStory | None:
        trouble = self._tracker_trouble.get(excerpt["head"]) if excerpt else None
        if life:
            return FindingStory(_facts(life), life.entries, excerpt, trouble)
        if excerpt:
            return FindingStory(self._unlogged(fingerprint, excerpt), [], excerpt, trouble)
        return None

    def _note(self, entry: Entry) -> bool:
        """Whether it is about a finding."""
        action, details = entry["action"], entry["details"]
        head = str(details.get("head"))
        if action == "review.started":
            self.title = details.get("title") or self.title
        elif action == "review.analysed":
            self._skipped[head] = details.get("skipped") or []
            self._tracker_trouble.pop(head, None)
        elif action == "tracker.unavailable":
            self._tracker_trouble[head] = details.get("cause", "was unavailable")
        elif action == "review.finished" and "merge_group" not in details:
            self.head = head
        return bool(action.startswith("finding."))

    def _unlogged(self, fingerprint: str, excerpt: Facts) -> Facts:
        """Earlier releases kept no entry for a finding without a comment, so not why it went."""
        facts = {name: excerpt[name] for name in ("rule", "path", "line", "head")}
        state = "open" if self.head in (None, excerpt["head"]) else _NO_LONGER_FOUND
        return facts | _standing(fingerprint, state)


def _facts(life: Life) -> Facts:
    facts = {name: value for name, value in life.facts.items() if name != "aliases"}
    facts |= _standing(life.fingerprint, life.state)
    facts |= {"former": [name for name in dict.fromkeys(life.names) if name != life.fingerprint]}
    if by := life.dismissal:
        reason = by["details"].get("reason", "")
        facts["dismissal"] = {"actor": by["actor"], "reason": reason, "time": by["time"]}
    return facts | {"posted": life.is_posted}


def _standing(fingerprint: str, state: str) -> Facts:
    plain: Facts = {"posted": False, "dismissal": None, "former": []}
    return plain | {"fingerprint": fingerprint, "state": state}

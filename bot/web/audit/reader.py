"""Answers one request's questions, within what its viewer may see. Pages and API share it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from flask import abort, request, url_for

from bot.store import audit_search, excerpts
from bot.store.audit_search import LARGEST_PULL, Entry, Filter, Page, parse_time
from bot.store.audit_tally import RuleTally, tally_by_rule
from bot.store.database import Database
from bot.store.sessions import Viewer

PULL_ROUTE = f"/<owner>/<name>/pull/<int(min=1, max={LARGEST_PULL}):number>"
FINDING_ROUTE = f"{PULL_ROUTE}/finding/<path:fingerprint>"
FILTERS = ("q", "repo", "pull", "actor", "action", "delivery", "since", "until")
OVERVIEW_SINCE = "90d"
_LONGEST_TIMELINE = 500
# One answer for what is absent and what is hidden, so that neither can be told from the other.
_NOT_FOUND = "The log holds nothing on this, in the repositories that you can access."


@dataclass(frozen=True)
class FindingStory:
    entries: list[Entry]
    """Oldest first."""
    excerpt: dict[str, Any] | None
    """None once it has expired."""


@dataclass(frozen=True)
class Reader:
    database: Database
    viewer: Viewer

    def log(self) -> Page:
        return self._page(self._asked_for(), _number("limit", 1000) or 50)

    def export(self) -> Iterator[Entry]:
        return audit_search.stream(self.database, self._asked_for())

    def actions(self) -> list[str]:
        with self.database.reading() as connection:
            return audit_search.known_actions(connection)

    def overview(self) -> list[RuleTally]:
        wanted = self._asked_for()
        since = wanted.since or parse_time(OVERVIEW_SINCE)
        return tally_by_rule(self.database, replace(wanted, since=since))

    def timeline(self, repo: str, number: int) -> Page:
        found = self._page(self._of_pull(repo, number), _LONGEST_TIMELINE)
        return found if found.entries else abort(404, _NOT_FOUND)

    def finding_entries(self, repo: str, number: int) -> list[Entry]:
        """Oldest first."""
        wanted = replace(self._of_pull(repo, number), action="finding")
        return list(audit_search.stream(self.database, wanted))

    def unposted(self, timeline: Page, logged: list[Entry]) -> list[dict[str, Any]]:
        """The findings that only a check run showed: past the comment cap, or in a quiet trial."""
        newest, names = timeline.entries[0], ("rule", "path", "line", "head")
        with self.database.reading() as connection:
            kept = excerpts.of_pull(connection, newest["repo_id"], newest["pull"])
        posted = {entry["details"].get("fingerprint") for entry in logged}
        return [
            {"fingerprint": fingerprint} | {name: excerpt[name] for name in names}
            for fingerprint, excerpt in kept.items()
            if fingerprint not in posted
        ]

    def finding(self, repo: str, number: int, fingerprint: str) -> FindingStory:
        wanted = self._of_pull(repo, number)
        entries: list[Entry] = []
        names = {fingerprint}
        for entry in reversed(self.finding_entries(repo, number)):
            if entry["details"].get("fingerprint") in names:
                entries.insert(0, entry)
                names.add(entry["details"].get("was", fingerprint))
        with self.database.reading() as connection:
            # A finding that only the check run shows has an excerpt but no entry.
            visible = entries or audit_search.page(connection, wanted, 1).entries
            excerpt = None
            if visible and fingerprint.isprintable():
                excerpt = excerpts.find(connection, visible[-1]["repo_id"], number, fingerprint)
        return FindingStory(entries, excerpt) if entries or excerpt else abort(404, _NOT_FOUND)

    def _page(self, wanted: Filter, size: int) -> Page:
        with self.database.reading() as connection:
            return audit_search.page(connection, wanted, size, _number("before", 2**63 - 1))

    def _of_pull(self, repo: str, number: int) -> Filter:
        """By the id of the repository that last had this name: names change, and are reused."""
        named = Filter(repo=repo, pull=number, visible_repo_ids=self.viewer.repo_ids)
        (latest,) = audit_search.newest(self.database, named, 1) or abort(404, _NOT_FOUND)
        return Filter(pull=number, visible_repo_ids=frozenset({latest["repo_id"]}))

    def _asked_for(self) -> Filter:
        asked = asked_filters()
        return Filter(
            repo=asked.get("repo"),
            pull=_number("pull", LARGEST_PULL),
            actor=asked.get("actor"),
            action=asked.get("action"),
            delivery=asked.get("delivery"),
            since=parse_time(asked["since"]) if "since" in asked else None,
            until=parse_time(asked["until"], end_of_day=True) if "until" in asked else None,
            text=asked.get("q"),
            visible_repo_ids=self.viewer.repo_ids,
        )


def asked_filters() -> dict[str, Any]:
    return {name: value for name in FILTERS if (value := request.args.get(name, "").strip())}


def older_address(page: Page) -> str | None:
    if page.before is None:
        return None
    kept = asked_filters()
    kept.update(request.view_args or {}, limit=request.args.get("limit"))
    return url_for(str(request.endpoint), **kept, before=page.before)


def _number(name: str, largest: int) -> int | None:
    text = request.args.get(name, "").strip().removeprefix("#")
    if text and not (text.isdecimal() and len(text) < 20 and 1 <= int(text) <= largest):
        abort(400, f"The {name} must be a whole number from 1 to {largest}.")
    return int(text) if text else None

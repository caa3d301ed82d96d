"""Answers one request's questions, within what its viewer may see. Pages and API share it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from flask import abort, request, url_for

from bot.store import audit_search, excerpts
from bot.store.audit_search import LARGEST_PULL, BadFilter, Entry, Filter, Page, parse_time
from bot.store.audit_tally import RuleTally, tally_by_rule
from bot.store.database import Database
from bot.store.sessions import Viewer
from bot.web.audit.pull_story import Facts, FindingStory, PullStory

PULL_ROUTE = f"/<owner>/<name>/pull/<int(min=1, max={LARGEST_PULL}):number>"
FINDING_ROUTE = f"{PULL_ROUTE}/finding/<path:fingerprint>"
FILTERS = ("q", "repo", "repo_id", "pull", "actor", "action", "delivery", "since", "until")
OVERVIEW_SINCE = "90d"
_LONGEST_TIMELINE = 500
_LARGEST_ID = 2**63 - 1
# One answer for what is absent and what is hidden, so that neither can be told from the other.
_NOT_FOUND = "The log holds nothing on this, in the repositories that you can access."


@dataclass(frozen=True)
class Timeline:
    repo_id: int
    story: PullStory
    findings: list[Facts]
    page: Page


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

    def timeline(self, repo: str, number: int) -> Timeline:
        repo_id, story = self._story(repo, number)
        page = self._page(Filter(repo_id=repo_id, pull=number), _LONGEST_TIMELINE)
        if not page.entries:
            abort(404, _NOT_FOUND)
        with self.database.reading() as connection:
            kept = excerpts.of_pull(connection, repo_id, number)
        return Timeline(repo_id, story, story.findings(kept), page)

    def finding(self, repo: str, number: int, fingerprint: str) -> tuple[PullStory, FindingStory]:
        repo_id, story = self._story(repo, number)
        life = story.life(fingerprint, _number("entry", _LARGEST_ID))
        names = filter(str.isprintable, story.names_of_excerpts(life) if life else [fingerprint])
        with self.database.reading() as connection:
            kept = (excerpts.find(connection, repo_id, number, name) for name in names)
            excerpt = next(filter(None, kept), None)
        return story, story.finding(fingerprint, life, excerpt) or abort(404, _NOT_FOUND)

    def _page(self, wanted: Filter, size: int) -> Page:
        with self.database.reading() as connection:
            return audit_search.page(connection, wanted, size, _number("before", _LARGEST_ID))

    def _story(self, repo: str, number: int) -> tuple[int, PullStory]:
        """Of the repository that last had this name: names change, and are reused."""
        named = Filter(repo=repo, visible_repo_ids=self.viewer.repo_ids)
        repo_id = (self._newest(named) or abort(404, _NOT_FOUND))["repo_id"]
        if not self._newest(replace(named, repo_id=repo_id, pull=number)):
            earlier = self._newest(replace(named, pull=number)) or abort(404, _NOT_FOUND)
            repo_id = earlier["repo_id"]
        latest = self._newest(Filter(repo_id=repo_id)) if repo_id else None
        present_name = (latest or abort(404, _NOT_FOUND))["repo"]
        entries = audit_search.stream(self.database, Filter(repo_id=repo_id, pull=number))
        return repo_id, PullStory(present_name, entries)

    def _newest(self, wanted: Filter) -> Entry | None:
        return next(iter(audit_search.newest(self.database, wanted, 1)), None)

    def _asked_for(self) -> Filter:
        asked = asked_filters()
        return Filter(
            repo=asked.get("repo"),
            repo_id=_number("repo_id", _LARGEST_ID),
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
        raise BadFilter(f"The {name} must be a whole number from 1 to {largest}.")
    return int(text) if text else None

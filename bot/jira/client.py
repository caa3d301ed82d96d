"""Reads issues from Jira Data Center or Jira Cloud. Trouble gives fewer answers, never an error."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import urlencode, urlsplit

from bot.jira import jql
from bot.jira.issue import FIELDS, Issue, read_issue
from bot.jira.tracker import Tracker
from bot.jira.transport import Answer, Transport

_DAY_SECONDS = 86400
_PAGE_SIZE = 50
_MAX_MATCHES = 100
_MAX_PAGES = 5
_EPIC_LINK = "com.pyxis.greenhopper.jira:gh-epic-link"

_Page = dict[str, str | int]


class Jira:
    def __init__(self, tracker: Tracker, transport: Transport) -> None:
        self.tracker = tracker
        self._transport = transport
        self._read: dict[str, Issue] = {}
        self._not_found: set[str] = set()
        self._refusal: str | None = None

    @property
    def trouble(self) -> str | None:
        return self._transport.trouble or self._refusal

    def issues(self, keys: Iterable[str]) -> dict[str, Issue]:
        """By the key asked for. One request each: a bulk search cannot follow a moved issue."""
        keys = list(dict.fromkeys(keys))
        unread = [key for key in keys if key not in self._read]
        paths = [f"{self._api}/issue/{key}?{urlencode({'fields': self._fields})}" for key in unread]
        for key, answer in zip(unread, self._transport.get_all(paths), strict=True):
            if answer is None:
                continue
            if issue := read_issue(answer.body, self._epic_field):
                self._read[key] = issue
            elif answer.status == 404:
                self._not_found.add(key)
            else:
                self._refusal = self._refusal or f"does not show {key} ({answer.status})"
        return {key: self._read[key] for key in keys if key in self._read}

    def lacks(self, key: str) -> bool:
        """Whether `issues` found no such issue, in a project that it can read."""
        if key not in self._not_found or self.tracker.token_withheld:
            return False
        return self.shows_project(key.rpartition("-")[0])

    def shows_project(self, project: str) -> bool:
        if any(issue.key.startswith(f"{project}-") for issue in self._read.values()):
            return True
        sample = self._transport.get(self._search_path(jql.within([project]), {"maxResults": 1}))
        if sample and not _rows(sample):
            self._refusal = self._refusal or f"shows no issue of {project}"
        return bool(sample and _rows(sample))

    def search(self, clauses: Sequence[str]) -> dict[str, list[Issue]]:
        """For each clause, its latest matches in the configured projects."""
        found: dict[str, list[Issue]] = {clause: [] for clause in clauses}
        pages: dict[str, _Page] = {clause: {} for clause in clauses}
        for _ in range(_MAX_PAGES):
            paths = [
                self._search_path(jql.within(self.tracker.projects, clause), page)
                for clause, page in pages.items()
            ]
            asked, pages = pages, {}
            for clause, answer in zip(asked, self._transport.get_all(paths), strict=True):
                if answer is None:
                    continue
                if answer.status != 200:
                    self._refusal = self._refusal or f"refused a search ({answer.status})"
                issues = (read_issue(row, self._epic_field) for row in _rows(answer))
                found[clause] += filter(None, issues)
                following = self._page_after(asked[clause], answer)
                if following and len(found[clause]) < _MAX_MATCHES:
                    pages[clause] = following
        self._read |= {issue.key: issue for issues in found.values() for issue in issues}
        return found

    def accepts_token(self) -> bool:
        if self.is_cloud:
            # There `/myself` needs the scope read:jira-user. A bad token is flagged on any answer.
            probe = self._search_path("created >= -1d", {"maxResults": 1})
            return self._transport.get(probe) is not None
        answer = self._transport.get("/rest/api/2/myself")
        return answer is not None and answer.status == 200

    @cached_property
    def is_cloud(self) -> bool:
        host = urlsplit(self.tracker.api_url or self.tracker.url).hostname or ""
        if host.endswith(".atlassian.net") or host == "api.atlassian.com":
            return True
        answer = self._transport.get("/rest/api/2/serverInfo", fresh_for=_DAY_SECONDS)
        about = answer.body if answer else None
        return isinstance(about, dict) and about.get("deploymentType") == "Cloud"

    @property
    def _api(self) -> str:
        return "/rest/api/3" if self.is_cloud else "/rest/api/2"

    @cached_property
    def _epic_field(self) -> str | None:
        """Data Center keeps the epic in a custom field whose id differs from site to site."""
        if self.is_cloud:
            return None
        answer = self._transport.get("/rest/api/2/field", fresh_for=_DAY_SECONDS)
        for field in answer.body if answer and isinstance(answer.body, list) else ():
            match field:
                case {"id": str(name), "schema": {"custom": kind}} if kind == _EPIC_LINK:
                    return name
        return None

    @property
    def _fields(self) -> str:
        return ",".join(filter(None, (*FIELDS, self._epic_field)))

    def _search_path(self, query: str, page: _Page) -> str:
        parameters = {"jql": query, "fields": self._fields, "maxResults": _PAGE_SIZE} | page
        if self.is_cloud:
            return f"{self._api}/search/jql?{urlencode(parameters)}"
        # One project that this reader cannot see would otherwise fail the search in all.
        return f"{self._api}/search?{urlencode(parameters | {'validateQuery': 'false'})}"

    def _page_after(self, page: _Page, answer: Answer) -> _Page | None:
        if not (rows := _rows(answer)):
            return None
        if self.is_cloud:
            token = answer.body.get("nextPageToken")
            return {"nextPageToken": token} if token and isinstance(token, str) else None
        # The site may send fewer than were asked for.
        start, total = int(page.get("startAt", 0)) + len(rows), answer.body.get("total")
        return {"startAt": start} if isinstance(total, int) and start < total else None


def _rows(answer: Answer) -> list[Any]:
    rows = answer.body.get("issues") if isinstance(answer.body, dict) else None
    return rows if isinstance(rows, list) else []

"""A local stand-in for Jira Data Center, or for Jira Cloud."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from flask import Response, abort, g, jsonify, request

from bot.demo.jira_query import QueryError, compile_query
from bot.demo.loopback import LoopbackServer

_CONTEXT = "/jira"
_EPIC_FIELD = "customfield_10700"
_LINK_TYPES = (
    {"name": "Problem/Incident", "inward": "is caused by", "outward": "causes"},
    {"name": "Duplicate", "inward": "is duplicated by", "outward": "duplicates"},
    {"name": "Relates", "inward": "relates to", "outward": "relates to"},
)
_DONE = ("Resolved", "Closed", "Done")


@dataclass
class StoredIssue:
    key: str
    summary: str
    status: str = "Open"
    description: str | None = None
    """Wiki markup, of which Cloud's tree keeps the paragraphs and `{{code}}`."""
    comments: list[str] = field(default_factory=list)
    parent: str | None = None
    epic: str | None = None
    links: list[tuple[str, str]] = field(default_factory=list)
    """Such as `("is caused by", "SHIP-1")`."""
    needs_token: bool = False
    security_level: str | None = None


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    authorization: str | None


class JiraStandIn(LoopbackServer):
    user = "bot@example.invalid"
    token = "stand-in-token"

    def __init__(self, project: str, *, cloud: bool = False) -> None:
        super().__init__()
        self.url += _CONTEXT
        self.project = project
        self.cloud = cloud
        self.page_limit = 50
        self.scopes: tuple[str, ...] | None = None
        """Of a scoped Cloud token."""
        self.issues: dict[str, StoredIssue] = {}
        """By key, and by the former key of one that was moved."""
        self.requests: list[Request] = []
        self.interference: Callable[[], Response | None] | None = None
        """Runs before each request, and may answer in Jira's place."""
        self.flask.before_request(self._admit)
        self.flask.after_request(self._flag_bad_token)
        api = f"{_CONTEXT}/rest/api/<int(min=2,max={3 if cloud else 2}):version>"
        self.flask.get(f"{_CONTEXT}/browse/<key>")(self._browse)
        self.flask.get(f"{api}/serverInfo")(self._server_info)
        self.flask.get(f"{api}/myself")(self._myself)
        self.flask.get(f"{api}/field")(self._field)
        self.flask.get(f"{api}/issue/<key>")(self._issue)
        self.flask.get(f"{api}/search")(self._search_by_offset)
        if cloud:
            self.flask.get(f"{api}/search/jql")(self._search_by_token)

    def add(self, key: str, summary: str, **fields: Any) -> StoredIssue:
        self.issues[key] = StoredIssue(key, summary, **fields)
        return self.issues[key]

    def environment(self, *, signed_in: bool = False) -> dict[str, str]:
        """The settings that point Locksight here."""
        settings = {"LOCKSIGHT_JIRA_URL": self.url, "LOCKSIGHT_JIRA_PROJECTS": self.project}
        if signed_in:
            settings["LOCKSIGHT_JIRA_TOKEN"] = self.token
            settings["LOCKSIGHT_JIRA_USER"] = self.user if self.cloud else ""
        return settings

    def _admit(self) -> Response | None:
        given = request.headers.get("Authorization")
        self.requests.append(Request(request.method, request.full_path, given))
        basic = base64.b64encode(f"{self.user}:{self.token}".encode()).decode()
        g.signed_in = given == (f"Basic {basic}" if self.cloud else f"Bearer {self.token}")
        if given and not g.signed_in and not self.cloud:
            _refuse(401, "You are not authenticated.")
        return self.interference() if self.interference else None

    def _flag_bad_token(self, response: Response) -> Response:
        if request.headers.get("Authorization") and not g.signed_in:
            response.headers["X-Seraph-LoginReason"] = "AUTHENTICATED_FAILED"
        return response

    def _browse(self, key: str) -> Response:
        issue = self._find(key)
        text = f"{issue.key} [{issue.status}] {issue.summary}\n\n{issue.description or ''}\n"
        return Response(text, mimetype="text/plain")

    def _server_info(self, version: int) -> Response:
        return jsonify(baseUrl=self.url, deploymentType="Cloud" if self.cloud else "Server")

    def _myself(self, version: int) -> Response:
        if not g.signed_in:
            _refuse(401, "You are not authenticated.")
        if self.scopes is not None and "read:jira-user" not in self.scopes:
            _refuse(401, "Unauthorized; scope does not match")
        return jsonify(emailAddress=self.user, active=True)

    def _field(self, version: int) -> Response:
        schema = {"type": "any", "custom": "com.pyxis.greenhopper.jira:gh-epic-link"}
        epic = {"id": _EPIC_FIELD, "name": "Epic Link", "schema": schema}
        return jsonify([{"id": "issuekey", "name": "Key"}, epic])

    def _issue(self, version: int, key: str) -> Response:
        return jsonify(self._as_json(self._find(key), version))

    def _search_by_offset(self, version: int) -> Response:
        if self.cloud:
            _refuse(410, "The requested API has been removed.")
        start = request.args.get("startAt", 0, int)
        rows, total = self._page(start, version)
        return jsonify(startAt=start, maxResults=self.page_limit, total=total, issues=rows)

    def _search_by_token(self, version: int) -> Response:
        start = int(request.args.get("nextPageToken", "page0").removeprefix("page"))
        rows, total = self._page(start, version)
        if start + len(rows) >= total:
            return jsonify(issues=rows, isLast=True)
        return jsonify(issues=rows, isLast=False, nextPageToken=f"page{start + len(rows)}")

    def _page(self, start: int, version: int) -> tuple[list[dict[str, Any]], int]:
        try:
            test = compile_query(request.args.get("jql", ""))
        except QueryError as error:
            _refuse(400, str(error))
        found = [
            issue
            for key, issue in reversed(self.issues.items())
            if key == issue.key and _is_visible(issue) and test(_searchable(issue))
        ]
        size = min(request.args.get("maxResults", 50, int), self.page_limit)
        return [self._as_json(issue, version) for issue in found[start : start + size]], len(found)

    def _find(self, key: str) -> StoredIssue:
        issue = self.issues.get(key.upper())
        if issue and not _is_visible(issue) and not self.cloud:
            _refuse(401, "You do not have the permission to see the specified issue.")
        if issue is None or not _is_visible(issue):
            _refuse(404, "Issue does not exist or you do not have permission to see it.")
        return issue

    def _as_json(self, issue: StoredIssue, version: int) -> dict[str, Any]:
        formatted: Callable[[str], Any] = _as_document if version == 3 else str
        is_done = issue.status in _DONE
        fields: dict[str, Any] = {
            "summary": issue.summary,
            "status": {
                "name": issue.status,
                "statusCategory": {"key": "done" if is_done else "new"},
            },
            "resolution": {"name": "Fixed"} if is_done else None,
            "description": issue.description and formatted(issue.description),
            "comment": {"comments": [{"body": formatted(text)} for text in issue.comments]},
            "issuelinks": [_as_link(words, key) for words, key in issue.links],
            "security": issue.security_level and {"name": issue.security_level},
        }
        if parent := issue.parent or (self.cloud and issue.epic):
            kind = {"name": "Task" if issue.parent else "Epic"}
            fields["parent"] = {"key": parent, "fields": {"issuetype": kind}}
        if not self.cloud:
            fields[_EPIC_FIELD] = issue.epic
        wanted = request.args.get("fields", "").split(",")
        return {"key": issue.key, "fields": {n: v for n, v in fields.items() if n in wanted}}


def _is_visible(issue: StoredIssue) -> bool:
    return bool(g.signed_in) or not (issue.needs_token or issue.security_level)


def _searchable(issue: StoredIssue) -> dict[str, str]:
    text = "\n".join([issue.summary, issue.description or "", *issue.comments])
    return {"project": issue.key.rpartition("-")[0], "summary": issue.summary, "text": text}


def _as_link(words: str, key: str) -> dict[str, Any]:
    kind = next(kind for kind in _LINK_TYPES if words in kind.values())
    return {
        "type": kind,
        "outwardIssue" if kind["outward"] == words else "inwardIssue": {"key": key},
    }


def _as_document(wiki: str) -> dict[str, Any]:
    def nodes(paragraph: str) -> list[dict[str, Any]]:
        return [
            {"type": "text", "text": text} | ({"marks": [{"type": "code"}]} if index % 2 else {})
            for index, text in enumerate(re.split(r"\{\{(.*?)\}\}", paragraph))
            if text
        ]

    paragraphs = [{"type": "paragraph", "content": nodes(text)} for text in wiki.split("\n\n")]
    return {"type": "doc", "version": 1, "content": paragraphs}


def _refuse(status: int, message: str) -> NoReturn:
    response = jsonify(errorMessages=[message], errors={})
    response.status_code = status
    abort(response)

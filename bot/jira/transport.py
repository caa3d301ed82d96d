"""GET requests to Jira: cached, few at a time, within a deadline, and none while it asks for rest.

Nothing else in Locksight talks to the tracker, so nothing can write to it.
"""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

import requests

from bot.deadline import Deadline
from bot.jira.tracker import Tracker
from rules import Cache

FRESH_SECONDS = 600
_STALE_SECONDS = 7 * 86400
_AT_ONCE = 4
_MAX_REQUESTS = 200
_MAX_REPLY_BYTES = 16 * 2**20
_RATE_LIMIT_REST_SECONDS = 120
_LONGEST_REST_SECONDS = 86400
_OUTAGE_REST_SECONDS = 60
# They answer one request and say nothing of the site. Data Center gives 401 for a hidden issue.
_REFUSALS = frozenset({400, 401, 403, 404, 410})


@dataclass(frozen=True)
class Answer:
    status: int
    body: Any = None


class _Unavailable(Exception):
    """No more requests should be sent: in this run, and by anyone for `rest` seconds."""

    def __init__(self, cause: str, rest: float = 0, *, is_rate_limit: bool = False) -> None:
        super().__init__(cause)
        self.rest = rest
        self.is_rate_limit = is_rate_limit


class Transport:
    def __init__(
        self, tracker: Tracker, cache: Cache, deadline: Deadline, *, refresh: bool = False
    ) -> None:
        """`refresh` passes over what is cached, except that a rate limit still holds."""
        self._root = tracker.api_url or tracker.url
        self._authorization = tracker.authorization()
        self._cache = cache
        self._deadline = deadline
        self._refresh = refresh
        self._answers: dict[str, Answer] = {}
        self._sent = 0
        self.trouble: str | None = None
        """Why some answers are old or lacking, worded to follow "Jira"."""

    def get(self, path: str, *, fresh_for: float = FRESH_SECONDS) -> Answer | None:
        return self.get_all([path], fresh_for=fresh_for)[0]

    def get_all(
        self, paths: Sequence[str], *, fresh_for: float = FRESH_SECONDS
    ) -> list[Answer | None]:
        """Where Jira does not answer, an old answer serves; without one, None."""
        wanted = []
        for path in dict.fromkeys(paths):
            if path in self._answers:
                continue
            age, cached = self._recall(path)
            if cached and age < _STALE_SECONDS:
                self._answers[path] = cached
            if age >= fresh_for:
                wanted.append(path)
        for start in range(0, len(wanted), _AT_ONCE):
            if self._may_ask():
                self._ask(wanted[start : start + _AT_ONCE])
        return [self._answers.get(path) for path in paths]

    def _may_ask(self) -> bool:
        for is_rate_limit in (True,) if self._refresh else (True, False):
            if note := self._cache.get(self._rest_key(is_rate_limit)):
                until, cause = json.loads(note)
                if time.time() < until:
                    self.trouble = self.trouble or cause
        if not self._deadline.seconds_left:
            self.trouble = self.trouble or "did not answer in time"
        if self._sent >= _MAX_REQUESTS:
            self.trouble = self.trouble or f"is asked at most {_MAX_REQUESTS} questions a run"
        return self.trouble is None

    def _ask(self, paths: Sequence[str]) -> None:
        is_first = not self._sent
        self._sent += len(paths)
        outcomes = self._deadline.gather([partial(self._send, path) for path in paths])
        for path, outcome in zip(paths, outcomes, strict=True):
            if isinstance(outcome, Answer):
                self._answers[path] = outcome
                entry = json.dumps([time.time(), outcome.status, outcome.body])
                self._cache.put(self._answer_key(path), entry.encode())
                continue
            problem = _as_unavailable(outcome, is_first)
            self.trouble = self.trouble or str(problem)
            if problem.rest:
                note = json.dumps([time.time() + problem.rest, str(problem)])
                self._cache.put(self._rest_key(problem.is_rate_limit), note.encode())

    def _send(self, path: str) -> Answer:
        with requests.get(
            self._root + path,
            headers={"Accept": "application/json", "User-Agent": "Locksight"},
            auth=self._sign,
            # A redirect could lead to any host, and mostly leads to a sign-in page.
            allow_redirects=False,
            timeout=self._deadline.seconds_left + 1,
            stream=True,
        ) as reply:
            self._check(reply.status_code, reply.headers)
            if reply.status_code in _REFUSALS:
                return Answer(reply.status_code)
            content = bytearray()
            for chunk in reply.iter_content(2**16):
                content += chunk
                if not self._deadline.seconds_left:
                    raise TimeoutError
                if len(content) > _MAX_REPLY_BYTES:
                    raise _Unavailable(f"sent more than {_MAX_REPLY_BYTES // 2**20} MiB at once")
        try:
            return Answer(200, json.loads(content))
        except (ValueError, RecursionError):
            cause = "answered with a page instead of JSON, perhaps to sign in"
            raise _Unavailable(cause, _OUTAGE_REST_SECONDS) from None

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """Given even when anonymous, or Requests would take credentials from `~/.netrc`."""
        if self._authorization:
            request.headers["Authorization"] = self._authorization
        return request

    def _check(self, status: int, headers: Mapping[str, str]) -> None:
        if status == 429 or (status == 503 and "Retry-After" in headers):
            rest = _seconds_to_rest(headers.get("Retry-After", ""))
            raise _Unavailable(f"asked for a pause ({status})", rest, is_rate_limit=True)
        # Cloud may serve a bad token as an anonymous reader, to whom no issue exists.
        login = headers.get("X-Seraph-LoginReason", "")
        failed = "AUTHENTICATED_FAILED" in login or "AUTHENTICATION_DENIED" in login
        if self._authorization and (status == 401 or failed):
            raise _Unavailable("refused the token", _OUTAGE_REST_SECONDS)
        if 300 <= status < 400:
            raise _Unavailable(f"redirects elsewhere ({status})", _OUTAGE_REST_SECONDS)
        if status != 200 and status not in _REFUSALS:
            raise _Unavailable(f"answered {status}", _OUTAGE_REST_SECONDS)

    def _recall(self, path: str) -> tuple[float, Answer | None]:
        entry = None if self._refresh else self._cache.get(self._answer_key(path))
        if entry is None:
            return float("inf"), None
        written, status, body = json.loads(entry)
        return time.time() - written, Answer(status, body)

    def _answer_key(self, path: str) -> str:
        """What one token has read is never served to another, or to an anonymous reader."""
        return _digest("answer", self._root, self._authorization or "", path)

    def _rest_key(self, is_rate_limit: bool) -> str:
        """A rate limit may be on the address, so it holds for every reader."""
        if is_rate_limit:
            return _digest("limit", self._root)
        return _digest("outage", self._root, self._authorization or "")


def _as_unavailable(error: Exception, is_first: bool) -> _Unavailable:
    if isinstance(error, _Unavailable):
        return error
    if isinstance(error, TimeoutError | requests.Timeout):
        # Only silence from the start is an outage: a run with many questions just ran out of time.
        return _Unavailable("did not answer in time", _OUTAGE_REST_SECONDS if is_first else 0)
    return _Unavailable(f"cannot be reached ({type(error).__name__})", _OUTAGE_REST_SECONDS)


def _seconds_to_rest(retry_after: str) -> float:
    seconds: float = _RATE_LIMIT_REST_SECONDS
    with suppress(ValueError, OverflowError):
        if retry_after.strip().isdecimal():
            seconds = int(retry_after)
        else:
            seconds = parsedate_to_datetime(retry_after).timestamp() - time.time()
    return min(max(seconds, 1), _LONGEST_REST_SECONDS)


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()

"""Requests to GitHub: each sent once, with failures sorted into final and temporary."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Mapping
from typing import Any, Self, TypeVar

import requests
from github import Auth, Github, GithubException, RateLimitExceededException
from pydantic import BaseModel, ConfigDict, ValidationError

from bot.errors import LocksightError, TemporaryError
from bot.github import fence

_API_VERSION = "2022-11-28"
# GitHub also says these with 422, which otherwise means that the request is wrong.
_THROTTLED = re.compile(r"submitted too quickly|'code': 'abuse'|rate limit", re.IGNORECASE)
_HICCUP = re.compile(r"internal error occurred", re.IGNORECASE)
_NOT_YET = re.compile(r"No commit found|not part of the pull request|one pending review")


class GitHubError(LocksightError):
    """GitHub refused, and would refuse again unless it lags."""

    def __init__(self, message: str, status: int, *, may_be_lag: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.may_be_lag = may_be_lag


class TokenRefused(TemporaryError):
    """The App's next attempt takes a new token, which cures this for one that expired."""


class Resource(BaseModel):
    """The fields of a GitHub object that Locksight uses."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)


class Account(Resource):
    login: str
    id: int | None = None


R = TypeVar("R", bound=Resource)


class Api:
    """Not thread-safe, as PyGithub is not: make one for each job."""

    def __init__(self, url: str, auth: Auth.Auth | None) -> None:
        # By default PyGithub repeats a POST that timed out, and so posts a review twice.
        self._client = Github(
            base_url=url,
            auth=auth,
            retry=None,
            user_agent="Locksight",
            seconds_between_requests=None,
            seconds_between_writes=None,
        )

    def get(self, kind: type[R], path: str) -> R:
        return self.send(kind, "GET", path)

    def send(self, kind: type[R], verb: str, path: str, body: Any = None) -> R:
        return _parse(kind, self._request(verb, path, body)[1], path)

    def request(self, verb: str, path: str, body: Any = None) -> Any:
        """For a reply that is not one resource."""
        return self._request(verb, path, body)[1]

    def graphql(self, query: str, **variables: Any) -> Any:
        """GraphQL reports its failures, a rate limit among them, with status 200."""
        document = {"query": query, "variables": variables}
        headers, reply = self._request("POST", self._client.requester.graphql_url, document)
        if not isinstance(reply, dict):
            raise TemporaryError("GitHub's reply to a GraphQL query is not an object.")
        if not (errors := reply.get("errors")):
            return reply["data"]
        kinds = {error.get("type") for error in errors}
        message = f"GitHub refused a GraphQL query: {str(errors[0].get('message'))[:300]}"
        is_throttled = kinds & {"RATE_LIMITED", "RATE_LIMIT"} or _THROTTLED.search(message)
        if is_throttled or _asks_for_a_pause(headers):
            raise TemporaryError(message, retry_after=_rate_limit_wait(headers))
        raise GitHubError(message, 403 if "FORBIDDEN" in kinds else 400)

    def pages(self, kind: type[R], path: str) -> Iterator[R]:
        following: str | None = f"{path}{'&' if '?' in path else '?'}per_page=100"
        while following:
            headers, items = self._request("GET", following)
            if not isinstance(items, list):
                raise TemporaryError(f"GitHub's reply for {path} is not a list.")
            yield from (_parse(kind, item, path) for item in items)
            link = re.search(r'<([^>]+)>;\s*rel="next"', headers.get("link", ""))
            following = link[1] if link else None

    def close(self) -> None:
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _request(self, verb: str, path: str, body: Any = None) -> tuple[dict[str, Any], Any]:
        fence.check_before(verb)
        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": _API_VERSION}
        try:
            return self._client.requester.requestJsonAndCheck(verb, path, None, headers, body)
        except GithubException as error:
            raise _translate(error, f"{verb} {path}") from None
        except (requests.RequestException, ValueError) as error:
            cause = type(error).__name__
            raise TemporaryError(f"GitHub did not answer {verb} {path} ({cause}).") from None
        except (RuntimeError, AssertionError):  # How PyGithub refuses a foreign redirect or link.
            raise LocksightError(
                f"GitHub points to another address for {verb} {path}. "
                "Set LOCKSIGHT_GITHUB_API_URL to the one by which it knows itself."
            ) from None


def _parse(kind: type[R], data: Any, path: str) -> R:
    try:
        return kind.model_validate(data)
    except ValidationError:
        raise TemporaryError(f"GitHub's reply for {path} is not a {kind.__name__}.") from None


def _translate(error: GithubException, request: str) -> LocksightError:
    data = error.data if isinstance(error.data, dict) else {}
    reasons = "; ".join(str(data[key])[:300] for key in ("message", "errors") if data.get(key))
    message = f"GitHub answered {error.status} to {request}: {reasons or 'no reason given'}"
    headers = error.headers or {}
    if error.status == 429 or isinstance(error, RateLimitExceededException):
        return TemporaryError(message, retry_after=_rate_limit_wait(headers))
    # PyGithub knows a rate limit only by its wording, which GitHub changes.
    is_throttled = error.status in (403, 422) and _THROTTLED.search(reasons)
    if (
        is_throttled
        or "retry-after" in headers
        or (error.status == 403 and _asks_for_a_pause(headers))
    ):
        return TemporaryError(message, retry_after=_rate_limit_wait(headers))
    if error.status == 401:
        return TokenRefused(message)
    if error.status >= 500 or _HICCUP.search(reasons):
        return TemporaryError(message)
    is_unknown = error.status == 404 and "/repos" in request
    return GitHubError(
        message, error.status, may_be_lag=is_unknown or bool(_NOT_YET.search(reasons))
    )


def _asks_for_a_pause(headers: Mapping[str, str]) -> bool:
    return "retry-after" in headers or headers.get("x-ratelimit-remaining") == "0"


def _rate_limit_wait(headers: Mapping[str, str]) -> float:
    if (seconds := headers.get("retry-after", "")).isdigit():
        return float(seconds)
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdigit():
        return max(float(reset) - time.time(), 0) + 1
    return 60

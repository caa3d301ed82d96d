"""Records the stand-in's requests, and lets a test step in before or after one."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable

from flask import Flask, Response, jsonify, request

Action = Callable[[], Response | None]
"""A response replaces the stand-in's own; None leaves it."""


class Traffic:
    """Patterns are searched for in lines such as `POST /api/v3/repos/o/r/pulls/1/reviews`."""

    def __init__(self, app: Flask) -> None:
        self.requests: list[str] = []
        self._before: list[tuple[str, Action]] = []
        self._after: list[tuple[str, Action]] = []
        self._lock = threading.Lock()
        app.before_request(self._on_request)
        app.after_request(lambda response: self._step_in(self._after) or response)

    def matching(self, pattern: str) -> list[str]:
        return [line for line in self.requests if re.search(pattern, line)]

    def before_next(self, pattern: str, action: Action) -> None:
        self._before.append((pattern, action))

    def after_next(self, pattern: str, action: Action) -> None:
        """The request takes effect first, so a failure here is a reply that was lost."""
        self._after.append((pattern, action))

    def _on_request(self) -> Response | None:
        self.requests.append(f"{request.method} {request.path}")
        return self._step_in(self._before)

    def _step_in(self, waiting: list[tuple[str, Action]]) -> Response | None:
        line = f"{request.method} {request.path}"
        with self._lock:
            due = next((entry for entry in waiting if re.search(entry[0], line)), None)
            if due is None:
                return None
            waiting.remove(due)
        return due[1]()


def failure(status: int, message: str = "Failed", headers: dict[str, str] | None = None) -> Action:
    def respond() -> Response:
        response = jsonify(message=message)
        response.status_code = status
        response.headers.update(headers or {})
        return response

    return respond


def submitted_too_quickly(headers: dict[str, str] | None = None) -> Action:
    """The limit on creating content, which comes with the status of a mistake in the request."""

    def respond() -> Response:
        response = jsonify(message="Unprocessable Entity", errors=["was submitted too quickly"])
        response.status_code = 422
        response.headers.update(headers or {})
        return response

    return respond

"""Turns webhook events into jobs. Handlers only parse: GitHub wants its answer within seconds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bot.jobs.job import Job
from bot.web.events import pull_request

Handler = Callable[[Mapping[str, Any], str], Sequence[Job]]
"""Takes the payload and the delivery's id."""

HANDLERS: dict[str, Handler] = {
    "pull_request": pull_request.handle,
}

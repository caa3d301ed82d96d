"""Turns webhook events into jobs. Handlers only parse: GitHub wants its answer within seconds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bot.jobs.installed import InstallationJob
from bot.web.events import checks, comments, installation, pull_request

Handler = Callable[[Mapping[str, Any], str], Sequence[InstallationJob]]
"""Takes the payload and the delivery's id."""

HANDLERS: dict[str, Handler] = {
    "check_run": checks.handle_run,
    "check_suite": checks.handle_suite,
    "installation": installation.handle,
    "installation_repositories": installation.handle_repositories,
    "issue_comment": comments.handle_conversation,
    "merge_group": checks.handle_merge_group,
    "pull_request": pull_request.handle,
    "pull_request_review_comment": comments.handle_thread,
}

"""The `pull_request` event."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic import AwareDatetime, Field

from bot.github.api import Resource
from bot.github.lag import Expected
from bot.github.pulls import CommitId, Stack
from bot.github.webhooks import RepositoryEvent
from bot.jira.tracker import possible_keys
from bot.jobs.installed import PullJob
from bot.jobs.review import ReviewPull
from bot.jobs.shared_commits import LeaveCommit

_NEW_CODE = ("opened", "reopened", "synchronize", "ready_for_review", "stacked")


class _End(Resource):
    ref: str | None = None
    sha: CommitId | None = None


class _Pull(Resource):
    number: int
    body: str | None = None
    state: str = "open"
    base: _End = _End()
    head: _End = _End()
    stack: Stack | None = None
    updated_at: AwareDatetime | None = None

    @property
    def governing_branch(self) -> str | None:
        return self.stack.base.ref if self.stack else self.base.ref


class _Former(Resource):
    text: str | None = Field(None, alias="from")


class _Changes(Resource):
    base: Any = None
    title: Any = None
    body: _Former | None = None


class _Event(RepositoryEvent):
    pull_request: _Pull
    changes: _Changes = _Changes()
    before: CommitId | None = None

    @property
    def expected(self) -> Expected | None:
        """The head, and whatever else this event is about."""
        pull = self.pull_request
        if pull.head.sha is None:
            return None
        return Expected(
            head=pull.head.sha,
            before=self.before,
            updated_at=pull.updated_at,
            state=pull.state if self.action in ("reopened", "closed") else None,
            draft=False if self.action == "ready_for_review" else None,
            base=pull.base.ref if self.changes.base is not None else None,
            governing_branch=pull.governing_branch if self.action == "stacked" else None,
        )

    @property
    def is_telling_edit(self) -> bool:
        """Another base changes the diff; another title, or other keys, the linked issues."""
        changes = self.changes
        if changes.base is not None or changes.title is not None:
            return True
        now = possible_keys(self.pull_request.body or "")
        return changes.body is not None and possible_keys(changes.body.text or "") != now


def handle(payload: Mapping[str, Any], delivery: str) -> list[PullJob]:
    if payload.get("action") not in (*_NEW_CODE, "edited", "closed"):
        return []
    event = _Event.model_validate(payload)
    if event.action == "edited" and not event.is_telling_edit:
        return []
    pull, expected = event.pull_request, event.expected
    about = event.origin(delivery) | {"number": pull.number, "expected": expected}
    jobs: list[PullJob] = []
    if event.action != "closed":
        if pull.state != "open":
            del about["expected"]  # Or a merged commit would be given a check.
        jobs.append(ReviewPull(**about, branch=pull.governing_branch))
    if expected and (left := expected.head if event.action == "closed" else expected.before):
        jobs.append(LeaveCommit(**about | {"expected": expected}, commit=left))
    return jobs

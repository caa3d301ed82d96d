"""Requests for a check: the two Re-run buttons, and a merge queue's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from bot.github.api import Resource
from bot.github.pulls import CommitId
from bot.github.webhooks import RepositoryEvent
from bot.jobs.installed import PullJob
from bot.jobs.review import RerunCommit, reviews_of


class _Checked(Resource):
    head_sha: CommitId
    external_id: str | None = None


class _Group(Resource):
    head_sha: CommitId
    head_ref: str


class _RunEvent(RepositoryEvent):
    check_run: _Checked


class _SuiteEvent(RepositoryEvent):
    check_suite: _Checked


class _GroupEvent(RepositoryEvent):
    merge_group: _Group


def handle_run(payload: Mapping[str, Any], delivery: str) -> list[PullJob]:
    if payload.get("action") != "rerequested":
        return []
    event = _RunEvent.model_validate(payload)
    run = event.check_run
    return reviews_of(run.external_id or "", run.head_sha, event.origin(delivery))


def handle_suite(payload: Mapping[str, Any], delivery: str) -> list[RerunCommit]:
    if payload.get("action") != "rerequested":
        return []
    event = _SuiteEvent.model_validate(payload)
    return [RerunCommit(**event.origin(delivery), head=event.check_suite.head_sha)]


def handle_merge_group(payload: Mapping[str, Any], delivery: str) -> list[PullJob]:
    if payload.get("action") != "checks_requested":
        return []
    event = _GroupEvent.model_validate(payload)
    group = event.merge_group
    return reviews_of(group.head_ref, group.head_sha, event.origin(delivery))

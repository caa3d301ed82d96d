"""Does what a workflow's event calls for.

A change is fetched into a clone of its own, so a checkout may be shallow, sparse or absent.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError

from bot.cli.action.changed_lines import changed_lines
from bot.cli.linking import warn_of_trouble
from bot.cli.pull_request import Unaudited, github_roots, local_reviewer, post_threads, token
from bot.cli.reporting import Reporting
from bot.cli.scan import Scanner
from bot.cli.scope import Scope
from bot.config import Config
from bot.errors import LocksightError
from bot.folders import cache_dir
from bot.github.api import GitHubError, Resource
from bot.github.app import RepositoryAccess
from bot.github.pulls import CommitId, PullRequest, list_files
from bot.github.with_token import token_access
from bot.review.app.merge_queue import MergeGroup
from bot.review.comments.anchors import Diff
from bot.review.comments.posting import Outdated
from bot.review.configuring import governing_config
from bot.review.result import Permalinks, Result
from bot.review.verdict import Verdict


class _Group(Resource):
    head_ref: str
    head_sha: CommitId


class _Event(Resource):
    pull_request: PullRequest | None = None
    merge_group: _Group | None = None


@dataclass(frozen=True)
class Examined:
    result: Result
    config: Config
    diff: Diff | None = None
    remarks: Sequence[str] = ()
    """What the job's reader should know about the threads."""


def examine_event(folder: Path, baseline: Path | None, *, comments: bool) -> Examined:
    try:
        event = _Event.model_validate_json(Path(_variable("GITHUB_EVENT_PATH")).read_bytes())
    except ValidationError:
        raise LocksightError("GITHUB_EVENT_PATH holds no event that can be read.") from None
    if event.pull_request:
        return _review_pull(event.pull_request, comments=comments)
    if event.merge_group:
        return _review_group(event.merge_group)
    return _scan_checkout(folder, baseline)


def _review_pull(pull: PullRequest, *, comments: bool) -> Examined:
    """The event's own account is used: the API may lag, or be closed to a read-only token."""
    reviewer = local_reviewer(cache_dir())
    with _repository(will_post=comments) as repository:
        config = _config(repository, pull.governing_branch, pull.head.sha)
        result = reviewer.examine(repository, pull, [], config, Unaudited())
        warn_of_trouble(result.tracker_trouble)
        findings = result.report.findings
        diff = changed_lines(reviewer.fetch(repository, pull), findings) if findings else None
        remarks = []
        if comments and pull.state == "open" and (config.drafts or not pull.draft):
            remarks = _post_if_allowed(repository, pull, Verdict.of(result, config))
    return Examined(result, config, diff, remarks)


def _post_if_allowed(
    repository: RepositoryAccess, pull: PullRequest, verdict: Verdict
) -> list[str]:
    """Nothing tells a workflow what its token may do, short of trying."""
    try:
        post_threads(repository, pull, list_files(repository, pull.number), verdict)
    except Outdated:
        return ["The pull request has moved on, so no thread was posted."]
    except LocksightError as error:
        if not (isinstance(error, GitHubError) and error.status in (403, 404)):
            return [f"The threads could not be brought up to date. {error}"]
        if verdict.worth_a_comment:
            return ["The token cannot write to this pull request, so no thread was posted."]
    return []


def _review_group(event: _Group) -> Examined:
    group, head = MergeGroup.named(event.head_ref), event.head_sha
    if group is None:
        raise LocksightError(f"{event.head_ref} is not the branch of a merge queue.")
    reviewer = local_reviewer(cache_dir())
    with _repository(will_post=False) as repository:
        config = _config(repository, group.base, head)
        change = reviewer.fetch_commit(repository, group.number, group.base, head)
        report = reviewer.analyse(change, config)
        result = Result(report, permalinks=Permalinks(repository.web_url, head))
    return Examined(result, config, changed_lines(change, report.findings))


def _scan_checkout(folder: Path, baseline: Path | None) -> Examined:
    if not any(Path().iterdir()):
        raise LocksightError("This event calls for a scan, which needs actions/checkout first.")
    scope = Scope.around(folder, None)
    with Scanner(scope, Reporting("github", (), (), None, no_cache=False), baseline) as scanner:
        result = scanner.result()
    if scope.repository and (commit := scope.repository.find_commit("HEAD")):
        address = f"{github_roots()[0]}/{_variable('GITHUB_REPOSITORY')}"
        result = replace(result, permalinks=Permalinks(address, commit))
    return Examined(result, scanner.config)


@contextmanager
def _repository(*, will_post: bool) -> Iterator[RepositoryAccess]:
    (web_url, api_url), name = github_roots(), _variable("GITHUB_REPOSITORY")
    will_post = will_post and bool(token())
    try:
        with token_access(api_url, web_url, name, token(), will_post=will_post) as repository:
            yield repository
    except GitHubError as error:
        if error.status not in (403, 404):
            raise
        raise LocksightError(f"{error}. The job needs the permission `contents: read`.") from None


def _config(repository: RepositoryAccess, branch: str, head: str) -> Config:
    config, trouble = governing_config(repository, branch, head)
    if error := trouble.proposed or trouble.standing:
        raise error
    return config


def _variable(name: str) -> str:
    if value := os.environ.get(name):
        return value
    raise LocksightError(f"{name} is not set. Outside GitHub Actions, use `locksight review`.")

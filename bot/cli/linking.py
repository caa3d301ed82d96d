"""Related issues for `review` and `scan`, from the tracker and the history of the clone."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from bot.cli.output import warn
from bot.config import Config
from bot.folders import cache_dir
from bot.git.process import GitError
from bot.git.repository import Repository
from bot.jira.tracker import Tracker
from bot.review.links import Checkout, Description, Forge, Subject, link
from bot.review.result import Result
from rules import Report

_REMOTE = re.compile(
    r"(?:\w+://)?(?:[^/]*@)?(?P<host>[\w.-]+)(?::\d+/|[:/])(?P<name>[\w.-]+/[\w.-]+?)(?:\.git)?/?"
)


def local_tracker() -> Tracker | None:
    """A terminal is its user's own, but a public repository's Actions logs are everyone's."""
    tracker = Tracker.named_by(os.environ)
    if tracker is None or os.environ.get("GITHUB_ACTIONS") != "true":
        return tracker
    is_private = False
    with suppress(OSError, ValueError, KeyError, TypeError):
        event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
        is_private = event["repository"]["private"] is True
    return tracker.shown_in(os.environ.get("GITHUB_REPOSITORY", ""), trusted=is_private)


def link_change(
    report: Report, config: Config, checkout: Checkout, head: str | None, *, refresh: bool
) -> Result:
    """`head` is as the user spelled it."""
    branch = ""
    with suppress(GitError):
        question = ("rev-parse", "--verify", "--symbolic-full-name", "--end-of-options")
        branch = checkout.repository.git(*question, head or "HEAD").decode(errors="replace")
    return _link(report, Subject(config, checkout, Description(branch=branch)), refresh)


def link_tree(
    report: Report, config: Config, folder: Path, revision: str | None, *, refresh: bool
) -> Result:
    checkout = None
    with suppress(GitError):
        repository = Repository.containing(folder)
        commit = repository.commit(revision or "HEAD")
        prefix = os.fsdecode(Repository(folder, repository.bare).git("rev-parse", "--show-prefix"))
        head = commit if revision or repository.bare else None
        checkout = Checkout(repository, commit, head, prefix.removesuffix("\n"))
    return _link(report, Subject(config, checkout), refresh)


def warn_of_trouble(trouble: str | None) -> None:
    if trouble:
        warn(f"Jira {trouble}, so links and tickets' statuses may be lacking.")


def _link(report: Report, subject: Subject, refresh: bool) -> Result:
    if subject.checkout and report.findings:
        subject = replace(subject, forge=_forge(subject.checkout.repository))
    result = link(report, subject, local_tracker(), cache_dir(), refresh=refresh)
    warn_of_trouble(result.tracker_trouble)
    return result


def _forge(repository: Repository) -> Forge | None:
    """In a fork, the numbers in commit messages are those of `upstream`."""
    github = os.environ.get("LOCKSIGHT_GITHUB_URL", "").rstrip("/") or "https://github.com"
    for remote in ("upstream", "origin"):
        with suppress(GitError, ValueError):
            url = repository.git("config", "--get", f"remote.{remote}.url").decode().strip()
            found = _REMOTE.fullmatch(url)
            if found and found["host"] == urlsplit(github).hostname:
                return Forge(f"{github}/{found['name']}")
    return None

"""The demo's pull request: two ways to get retries under a lock wrong, then the right one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bot.demo.github.webhooks import pull_request_event
from bot.demo.github.world import Comment, Pull, Review
from bot.demo.past import commit_history, file_issues
from bot.demo.stage import Stage
from bot.errors import LocksightError

JIRA_PROJECT = "SHIP"
TITLE = "[SHIP-42] Retry booking when the courier is down"
BASE = "0-base"
PUSHES = {
    "1-lock-removed": "Retry the booking, and let go of the lock meanwhile",
    "2-lock-around-retries": "Keep the lock, so that the order cannot change meanwhile",
    "3-repaired": "Copy under the lock, retry unlocked, then check the state before writing",
}


@dataclass(frozen=True)
class Scene:
    """One push, and what Locksight posted in answer."""

    pull: Pull
    commit: str
    message: str
    reviews: list[Review]
    comments: list[Comment]


def project_files(version: str) -> dict[str, bytes]:
    """The files that one version of the Go project writes over the one before."""
    root = Path(__file__).with_name("project") / version
    files = (file for file in sorted(root.rglob("*")) if file.is_file())
    return {file.relative_to(root).as_posix(): file.read_bytes() for file in files}


def play(stage: Stage) -> Iterator[Scene]:
    file_issues(stage.jira)
    repo = stage.github.world.create_repo("example/parcel")
    commit = commit_history(repo.git, project_files(BASE))
    repo.git.set_branch("main", commit)
    pull: Pull | None = None
    for version, message in PUSHES.items():
        commit = repo.git.commit(project_files(version), message, parent=commit)
        action = "synchronize" if pull else "opened"
        pull = pull or repo.open_pull(TITLE, commit)
        pull.push(commit)
        reviews, comments = len(pull.reviews), len(pull.comments)
        ending = stage.deliver(pull_request_event(pull, action))
        if ending["action"] != "review.finished":
            raise LocksightError(f"The review of {commit[:8]} failed: {ending['details']}")
        yield Scene(pull, commit, message, pull.reviews[reviews:], pull.comments[comments:])

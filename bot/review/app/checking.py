"""The life of one check run, which ends however its review does."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from bot.config import Config
from bot.errors import LocksightError, is_lag, is_temporary, public_cause
from bot.github import checks
from bot.github.api import GitHubError
from bot.github.app import RepositoryAccess
from bot.review.app.sharing import SharedCommit
from bot.review.text import check as text
from bot.store.audit import AuditTrail

_NOT_A_REVIEW = (None, "skipped", "action_required", "cancelled")


@dataclass
class Check:
    commit: SharedCommit
    run: checks.CheckRun | None
    """None where the installation has not granted Checks."""
    was_reviewed: bool
    """Whether this commit has had a review before."""
    is_shared: bool = False
    config: Config | None = None

    def require_turn(self) -> None:
        if self.run and self.is_shared:
            self.commit.require_turn(self.run)

    def complete(self, outcome: checks.Outcome) -> None:
        if self.run:
            self.commit.conclude(self.run, outcome)
            self.run = None


def show_queued(repository: RepositoryAccess, commit: str, subject: str, details_url: str) -> None:
    """A commit that has a check already keeps it, since a late event must not undo a result."""
    if not any(run.external_id == subject for run in checks.own_runs(repository, commit)):
        checks.start_run(repository, commit, subject, details_url, status="queued")


@contextmanager
def running_check(
    repository: RepositoryAccess, commit: str, subject: str, details_url: str, audit: AuditTrail
) -> Iterator[Check]:
    """`subject` comes back with a press of Re-run, which names no pull request for a fork."""
    check = _start(SharedCommit(repository, commit, audit), subject, details_url)
    try:
        yield check
    except Exception as error:
        # Waiting for GitHub is no failure. Then, or if this fails, the next attempt takes the run.
        if not (is_lag(error) or getattr(error, "retry_after", None)):
            cause, again = public_cause(error), is_temporary(error)
            with suppress(LocksightError):
                check.complete(text.failed(cause, check.config, is_temporary=again))
        raise


def end_abandoned(
    repository: RepositoryAccess,
    commits: Iterable[str],
    subject: str,
    outcome: checks.Outcome,
    audit: AuditTrail,
) -> None:
    """For the runs that never left the queue, or that a killed worker or an outage left."""
    for commit in commits:
        with suppress(GitHubError):
            if run := _unfinished(checks.own_runs(repository, commit), subject):
                SharedCommit(repository, commit, audit).conclude(run, outcome)


def _unfinished(runs: Iterable[checks.CheckRun], subject: str) -> checks.CheckRun | None:
    return next((r for r in runs if r.external_id == subject and r.status != "completed"), None)


def _start(shared: SharedCommit, subject: str, details_url: str) -> Check:
    repository, commit = shared.repository, shared.commit
    try:
        runs = checks.own_runs(repository, commit)
        # A completed run cannot be put back in progress.
        run = _unfinished(runs, subject) or checks.start_run(
            repository, commit, subject, details_url
        )
    except GitHubError as error:
        if error.status != 403:
            raise
        shared.audit.record("check.refused", head=commit, cause=str(error))
        return Check(shared, None, was_reviewed=False)
    if run.status == "queued":
        with suppress(GitHubError):
            checks.mark_in_progress(repository, run)
    earlier = [each.conclusion for each in runs if each.external_id == subject]
    was_reviewed = any(conclusion not in _NOT_A_REVIEW for conclusion in earlier)
    return Check(shared, run, was_reviewed, is_shared=len(earlier) < len(runs))

"""The life of one check run, which ends however its review does."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from bot.config import Config
from bot.errors import LocksightError, is_temporary, public_cause
from bot.github import checks
from bot.github.api import GitHubError
from bot.github.app import RepositoryAccess
from bot.review.auditing import Audit
from bot.review.text import check as text

_NOT_A_REVIEW = (None, "skipped", "action_required", "cancelled")


@dataclass
class Check:
    repository: RepositoryAccess
    run: checks.CheckRun | None
    """None where the installation has not granted Checks."""
    was_reviewed: bool
    """Whether this commit has had a review before."""
    config: Config | None = None

    def complete(self, outcome: checks.Outcome) -> None:
        if self.run:
            checks.complete_run(self.repository, self.run, outcome)
            self.run = None


@contextmanager
def running_check(
    repository: RepositoryAccess, commit: str, subject: str, details_url: str, audit: Audit
) -> Iterator[Check]:
    """`subject` comes back with a press of Re-run, which names no pull request for a fork."""
    check = _start(repository, commit, subject, details_url, audit)
    try:
        yield check
    except Exception as error:
        outcome = text.failed(public_cause(error), check.config, is_temporary=is_temporary(error))
        # If GitHub is what failed, the next attempt takes the run over.
        with suppress(LocksightError):
            check.complete(outcome)
        raise


def end_abandoned(
    repository: RepositoryAccess, commits: Iterable[str], subject: str, outcome: checks.Outcome
) -> None:
    """For the runs that a killed worker, or an outage, left in progress."""
    for commit in commits:
        with suppress(GitHubError):
            for run in checks.own_runs(repository, commit):
                if run.external_id == subject and run.status != "completed":
                    checks.complete_run(repository, run, outcome)


def _start(
    repository: RepositoryAccess, commit: str, subject: str, details_url: str, audit: Audit
) -> Check:
    try:
        earlier = [run for run in checks.own_runs(repository, commit) if run.external_id == subject]
        # A completed run cannot be put back in progress.
        unfinished = next((run for run in earlier if run.status != "completed"), None)
        run = unfinished or checks.start_run(repository, commit, subject, details_url)
    except GitHubError as error:
        if error.status != 403:
            raise
        audit.record("check.refused", head=commit, cause=str(error))
        return Check(repository, None, was_reviewed=False)
    return Check(repository, run, any(each.conclusion not in _NOT_A_REVIEW for each in earlier))

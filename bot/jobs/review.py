"""Review a pull request as it now stands, or a merge group."""

from __future__ import annotations

from contextlib import closing
from typing import Any, ClassVar

from bot.github.checks import own_runs
from bot.github.lag import Expected
from bot.jobs.installed import PullJob, RepositoryJob
from bot.jobs.queue import JobQueue
from bot.review.app.merge_queue import MergeGroup
from bot.services import Services
from bot.store.audit import AuditTrail


class ReviewPull(PullJob):
    kind: ClassVar[str] = "review-pull"
    may_step_aside: ClassVar[bool] = True

    asked: bool = False
    """By a person, so that even a draft is reviewed."""
    expected: Expected | None = None
    """What the event said, which the API may not know yet."""
    branch: str | None = None
    """The one that governed the pull request then."""

    def checked_commit(self) -> str | None:
        return self.expected.head if self.expected else None

    def governing_branch(self) -> str | None:
        return self.branch

    def serve(self, services: Services, audit: AuditTrail) -> None:
        with self.rounds(services, audit) as rounds:
            rounds.review_pull(self.number, asked=self.asked, expected=self.expected)


class ReviewGroup(PullJob):
    kind: ClassVar[str] = "review-group"
    may_step_aside: ClassVar[bool] = True

    ref: str
    base: str
    head: str

    def check_subject(self) -> str:
        return self.ref

    def checked_commit(self) -> str:
        return self.head

    def governing_branch(self) -> str:
        return self.base

    def serve(self, services: Services, audit: AuditTrail) -> None:
        with self.rounds(services, audit) as rounds:
            rounds.review_group(MergeGroup(self.ref, self.base, self.number), self.head)


class RerunCommit(RepositoryJob):
    """Re-run on a whole suite names only a commit. Its check runs say what they were about."""

    kind: ClassVar[str] = "rerun-commit"

    head: str

    def serve(self, services: Services, audit: AuditTrail) -> None:
        with self.access(services) as repository:
            subjects = {run.external_id or "" for run in own_runs(repository, self.head)}
        origin = self.origin()
        jobs = [job for each in sorted(subjects) for job in reviews_of(each, self.head, origin)]
        if not jobs:
            audit.record("review.skipped", head=self.head, reason="the commit has no check run")
            return
        # Queued, not run here: each must wait its turn behind its pull request's other jobs.
        with closing(JobQueue(services.database)) as queue:
            queue.accept(f"{self.delivery}.found", "check_suite.rerequested", jobs)


def reviews_of(subject: str, head: str, origin: dict[str, Any]) -> list[PullJob]:
    """`subject` is a check run's external id: a pull request's number, or a merge group's ref."""
    if subject.isascii() and subject.isdigit():
        return [ReviewPull(**origin, number=int(subject), asked=True)]
    if group := MergeGroup.named(subject):
        return [ReviewGroup(**origin, number=group.number, ref=subject, base=group.base, head=head)]
    return []

"""When a pull request leaves a commit that others share, their check must stop counting it."""

from __future__ import annotations

from contextlib import closing
from typing import ClassVar

from bot.github.lag import Expected
from bot.jobs.installed import PullJob
from bot.jobs.queue import JobQueue
from bot.jobs.review import ReviewPull
from bot.review.app.sharing import sharers
from bot.services import Services
from bot.store.audit import AuditTrail


class LeaveCommit(PullJob):
    kind: ClassVar[str] = "leave-commit"

    commit: str
    expected: Expected

    def is_needed(self, services: Services) -> bool:
        return bool(self._others(services))

    def serve(self, services: Services, audit: AuditTrail) -> None:
        with self.rounds(services, audit) as rounds:
            rounds.current_pull(self.number, self.expected)
        jobs = [ReviewPull(**self.origin(), number=other) for other in self._others(services)]
        with closing(JobQueue(services.database)) as queue:
            for job in jobs:
                queue.accept(f"{self.delivery}.{job.number}", "pull_request.unshared", [job])

    def give_up(self, services: Services, audit: AuditTrail, cause: str) -> None:
        """It has no check run of its own to end."""

    def _others(self, services: Services) -> list[int]:
        numbers = sharers(services.database, self.repository.id, self.commit)
        return sorted(numbers - {self.number}) if self.number in numbers else []

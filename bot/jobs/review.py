"""Review a pull request as it now stands."""

from __future__ import annotations

from typing import ClassVar

from bot.github.app import RepositoryName
from bot.jobs.job import Job
from bot.review.isolated import Limits
from bot.review.pipeline import Reviewer
from bot.services import Services
from bot.store.audit import AuditTrail, Subject


class ReviewPull(Job):
    kind: ClassVar[str] = "review-pull"

    delivery: str
    actor: str
    installation: int
    repository: RepositoryName
    number: int

    def subject(self) -> Subject:
        return Subject(
            actor=self.actor,
            installation=self.installation,
            repo_id=self.repository.id,
            repo=self.repository.full_name,
            pull=self.number,
            delivery=self.delivery,
        )

    def run(self, services: Services, audit: AuditTrail) -> None:
        settings = services.settings
        limits = Limits(settings.analysis_seconds, settings.analysis_memory_mib)
        reviewer = Reviewer(services.clones, settings.cache_dir, limits, services.tracker)
        with services.github.access(self.installation, self.repository) as repository:
            reviewer.review(repository, self.number, audit)

"""What the jobs that come from an installation's events share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import structlog

from bot.github.app import RepositoryAccess, RepositoryName
from bot.jobs.attempts import FILE_LIST_ATTEMPTS, LAG_ATTEMPTS
from bot.jobs.job import Job
from bot.jobs.pausing import heeding_pauses
from bot.review.app.rounds import Rounds
from bot.review.isolated import Limits
from bot.review.pipeline import Reviewer
from bot.services import Services
from bot.store import audit as audit_log
from bot.store.audit import AuditTrail, Subject

_IGNORED = "installation.ignored"

log = structlog.get_logger(__name__)


class InstallationJob(Job):
    delivery: str
    actor: str
    installation: int
    owner_id: int | None = None

    @abstractmethod
    def owner(self) -> str: ...

    @abstractmethod
    def serve(self, services: Services, audit: AuditTrail) -> None: ...

    def is_allowed(self, services: Services) -> bool:
        return services.owners.includes(self.owner(), self.owner_id)

    def is_owed(self, services: Services) -> bool:
        """Whether it must be served even if its owner is no longer among the allowed."""
        return False

    def run(self, services: Services, audit: AuditTrail) -> None:
        # The webhook lets a job through when it cannot tell in time.
        if self.is_allowed(services) or self.is_owed(services):
            self.serve(services, audit)
        else:
            self.note_ignored(services)

    def note_ignored(self, services: Services) -> None:
        """Once for each installation, or a stranger could fill the log."""
        with services.database.reading() as connection:
            if [*audit_log.entries(connection, action=_IGNORED, installation=self.installation)]:
                return
        subject = Subject(self.actor, self.installation, delivery=self.delivery)
        AuditTrail(services.database, subject).record(_IGNORED, owner=self.owner())
        log.warning("installation ignored", owner=self.owner(), setting="LOCKSIGHT_ALLOWED_OWNERS")


class RepositoryJob(InstallationJob):
    repository: RepositoryName

    def owner(self) -> str:
        return self.repository.full_name.partition("/")[0]

    def pull_number(self) -> int | None:
        return None

    def subject(self) -> Subject:
        return Subject(
            actor=self.actor,
            installation=self.installation,
            repo_id=self.repository.id,
            repo=self.repository.full_name,
            pull=self.pull_number(),
            delivery=self.delivery,
        )

    def origin(self) -> dict[str, Any]:
        """The fields for a job that follows from this one."""
        return self.model_dump(include=set(RepositoryJob.model_fields))

    @contextmanager
    def access(self, services: Services) -> Iterator[RepositoryAccess]:
        with (
            heeding_pauses(services.database, self.installation),
            services.github.access(self.installation, self.repository) as repository,
        ):
            yield repository

    @contextmanager
    def rounds(self, services: Services, audit: AuditTrail) -> Iterator[Rounds]:
        settings = services.settings
        limits = Limits(settings.analysis_seconds, settings.analysis_memory_mib)
        reviewer = Reviewer(
            services.clones, settings.cache_dir, limits, services.tracker, audit.keep_excerpts
        )
        with self.access(services) as repository:
            yield Rounds(
                reviewer,
                repository,
                audit,
                settings.public_url,
                waits=self.attempt <= LAG_ATTEMPTS,
                waits_for_files=self.attempt <= FILE_LIST_ATTEMPTS,
            )


class PullJob(RepositoryJob):
    number: int

    def pull_number(self) -> int:
        return self.number

    def check_subject(self) -> str:
        return str(self.number)

    def governing_branch(self) -> str | None:
        return None

    def announce(self, services: Services, audit: AuditTrail) -> None:
        if (commit := self.checked_commit()) and self.is_allowed(services):
            with self.rounds(services, audit) as rounds:
                rounds.show_queued(self.number, self.check_subject(), commit)

    def give_up(self, services: Services, audit: AuditTrail, cause: str) -> None:
        commit, branch = self.checked_commit(), self.governing_branch()
        with self.rounds(services, audit) as rounds:
            rounds.give_up(self.number, self.check_subject(), cause, commit, branch)

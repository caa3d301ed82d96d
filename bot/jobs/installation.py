"""Follow a change to an installation, and delete what is kept of repositories that left it."""

from __future__ import annotations

from typing import ClassVar

from bot.github.app import RepositoryName
from bot.jobs.installed import InstallationJob
from bot.services import Services
from bot.store import audit as audit_log
from bot.store import excerpts
from bot.store.audit import AuditTrail, Subject

_MAX_NAMES_AUDITED = 100


class FollowInstallation(InstallationJob):
    kind: ClassVar[str] = "follow-installation"

    account: str
    change: str
    repositories: tuple[RepositoryName, ...]

    def owner(self) -> str:
        return self.account

    def subject(self) -> Subject:
        return Subject(self.actor, self.installation, delivery=self.delivery)

    def is_owed(self, services: Services) -> bool:
        is_removal = self.change in ("deleted", "repositories_removed")
        return is_removal and bool(self._ever_fetched(services))

    def serve(self, services: Services, audit: AuditTrail) -> None:
        named = {repository.id for repository in self.repositories}
        if self.change == "deleted":
            self._delete_clones(services, named | self._ever_fetched(services))
            excerpts.forget(services.database, self.installation)
        elif self.change == "repositories_removed":
            self._delete_clones(services, named)
            excerpts.forget(services.database, self.installation, named)
        names = [repository.full_name for repository in self.repositories[:_MAX_NAMES_AUDITED]]
        audit.record(
            f"installation.{self.change}",
            owner=self.account,
            repositories=names,
            repository_ids=sorted(named),
        )

    def _ever_fetched(self, services: Services) -> set[int]:
        """The event need not list them."""
        with services.database.reading() as connection:
            started = audit_log.entries(
                connection, action="review.started", installation=self.installation
            )
            return {entry["repo_id"] for entry in started}

    def _delete_clones(self, services: Services, repository_ids: set[int]) -> None:
        for repository_id in repository_ids:
            services.clones.remove(repository_id)

"""What every kind of job has."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from bot.services import Services
from bot.store.audit import AuditTrail, Subject


class Job(BaseModel):
    """Stored as JSON, and read back by later releases: new fields need defaults. No tokens."""

    model_config = ConfigDict(frozen=True)

    kinds: ClassVar[dict[str, type[Job]]] = {}
    kind: ClassVar[str]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "kind" in vars(cls):
            Job.kinds[cls.kind] = cls

    @abstractmethod
    def subject(self) -> Subject: ...

    @abstractmethod
    def run(self, services: Services, audit: AuditTrail) -> None:
        """Raise `TemporaryError` to be tried again later."""

    def give_up(self, services: Services, audit: AuditTrail, cause: str) -> None:
        """Called once there will be no more attempts, also when workers died in all of them."""

    def partition(self) -> str:
        """Jobs of one partition never run at the same time."""
        subject = self.subject()
        return f"{subject.installation}/{subject.repo_id}/{subject.pull}"

"""What every kind of job has."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field

from bot.services import Services
from bot.store.audit import AuditTrail, Subject


class Job(BaseModel):
    """Stored as JSON, and read back by later releases: new fields need defaults. No tokens."""

    model_config = ConfigDict(frozen=True)

    kinds: ClassVar[dict[str, type[Job]]] = {}
    kind: ClassVar[str]
    may_step_aside: ClassVar[bool] = False
    """For another installation's job, which may change the order among its own."""

    attempt: int = Field(1, exclude=True)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "kind" in vars(cls):
            Job.kinds[cls.kind] = cls

    @abstractmethod
    def subject(self) -> Subject: ...

    @abstractmethod
    def run(self, services: Services, audit: AuditTrail) -> None:
        """Raise `TemporaryError` to be tried again later."""

    def is_needed(self, services: Services) -> bool:
        """Asked before it is stored, so it must not take long."""
        return True

    def checked_commit(self) -> str | None:
        """The commit whose check it will conclude, if that is known beforehand."""
        return None

    def announce(self, services: Services, audit: AuditTrail) -> None:
        """Shows on `checked_commit` that the job is waiting. Tried once."""

    def give_up(self, services: Services, audit: AuditTrail, cause: str) -> None:
        """Called once there will be no more attempts, also when workers died in all of them."""

    def partition(self) -> str:
        """Jobs of one partition never run at the same time."""
        subject = self.subject()
        return f"{subject.installation}/{subject.repo_id}/{subject.pull}"

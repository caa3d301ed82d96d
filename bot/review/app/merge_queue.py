"""Merge groups, which GitHub describes only through the names of their branches."""

from __future__ import annotations

import re
from dataclasses import dataclass

from bot.git.clones import FetchedChange
from bot.github.app import RepositoryAccess
from bot.github.contents import branches_under

_QUEUE_REF = re.compile(r"(?:refs/heads/)?gh-readonly-queue/(.+)/pr-(\d{1,9})-[0-9a-f]+")


@dataclass(frozen=True)
class MergeGroup:
    ref: str
    base: str
    """The branch that the queue merges into."""
    number: int
    """The group's last pull request."""

    @classmethod
    def named(cls, ref: str) -> MergeGroup | None:
        found = _QUEUE_REF.fullmatch(ref)
        return cls(ref, found[1], int(found[2])) if found else None

    def pulls(self, repository: RepositoryAccess, change: FetchedChange) -> list[int]:
        """Its own, and those ahead of it in the queue, on whose groups it is built."""
        listing = change.repository.git("rev-list", f"{change.merge_base}..{change.head}")
        commits = set(listing.decode().split())
        queued = branches_under(repository, f"gh-readonly-queue/{self.base}/")
        ahead = (MergeGroup.named(each.ref) for each in queued if each.object.sha in commits)
        return sorted({self.number, *(group.number for group in ahead if group)})

    def exists(self, repository: RepositoryAccess) -> bool:
        return bool(branches_under(repository, self.ref.removeprefix("refs/heads/")))

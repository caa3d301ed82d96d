"""What the audit log remembers of a repository's pull requests.

Dismissals live nowhere else, so none can take effect without its entry.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from bot.review.following import dismissals_in
from bot.review.result import Result
from bot.review.verdict import Dismissal
from bot.store import audit
from bot.store.audit_lives import Life, lives_of
from bot.store.database import Database


@dataclass(frozen=True)
class Ledger:
    database: Database
    repository_id: int

    def entries(self, pull: int, *actions: str) -> list[dict[str, Any]]:
        """Oldest first."""
        with self.database.reading() as connection:
            found = audit.entries(connection, repo_id=self.repository_id, pull=pull)
            return [entry for entry in found if entry["action"] in actions]

    def lives(self, pull: int) -> list[Life]:
        with self.database.reading() as connection:
            return lives_of(audit.entries(connection, repo_id=self.repository_id, pull=pull))

    def dismissals(self, pulls: Iterable[int], result: Result) -> list[Dismissal]:
        return dismissals_in(result, [life for pull in pulls for life in self.lives(pull)])

    def interrupted_heads(self, pull: int) -> set[str]:
        """The commits whose reviews were started since one last came to its end."""
        heads: set[str] = set()
        for entry in self.entries(pull, "review.started", "review.finished", "review.skipped"):
            if entry["action"] == "review.started":
                heads.add(entry["details"]["head"])
            else:
                heads.clear()
        return heads

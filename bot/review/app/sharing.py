"""A check belongs to a commit, so pull requests with the same head share it: the strictest counts.

GitHub goes by a commit's newest run. That one waits for the older ones, and takes on the strictest
conclusion; the audit log keeps what its own would have been.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from bot.errors import Lagging
from bot.github import checks
from bot.github.app import RepositoryAccess
from bot.github.checks import CheckRun, Conclusion, Outcome
from bot.github.pulls import get_pull
from bot.review.text import check as text
from bot.store import audit
from bot.store.audit import AuditTrail
from bot.store.database import Database

_SHARED = "check.shared"
_STRICTNESS = {"skipped": 1, "success": 2, "neutral": 3, "action_required": 4, "failure": 5}


def sharers(database: Database, repository_id: int, commit: str) -> set[int]:
    """The pull requests that have had `commit` for their head at the same time as another."""
    entries = _entries(database, repository_id, commit)
    return {number for each in entries for number in (each["pull"], *each["details"]["others"])}


@dataclass(frozen=True)
class SharedCommit:
    repository: RepositoryAccess
    commit: str
    audit: AuditTrail

    def require_turn(self, run: CheckRun) -> None:
        """Or a lenient result would stand while a strict one is still being worked out."""
        runs = checks.own_runs(self.repository, self.commit)
        ahead = [each for each in runs if each.id < run.id and each.status != "completed"]
        if others := self._others(run, ahead):
            raise Lagging(f"#{others[0]} has the same head, and its review comes first.")

    def conclude(self, run: CheckRun, own: Outcome) -> None:
        repository = self.repository
        runs = checks.own_runs(repository, self.commit)
        others = self._others(run, runs)
        shown = self._strictest(own, runs, others) if others else own
        ending = [
            each
            for each in runs
            if each.id < run.id
            and each.external_id == run.external_id
            and each.status != "completed"
        ] + [run]
        if others and runs[0].id > run.id and runs[0].status == "completed":
            subject, url = run.external_id or "", run.details_url or ""
            ending.append(checks.start_run(repository, self.commit, subject, url))
        if others:
            self.audit.record(
                _SHARED,
                head=self.commit,
                runs=[each.id for each in ending],
                others=others,
                own=own.conclusion,
                conclusion=shown.conclusion,
            )
        for each in ending:
            checks.complete_run(repository, each, shown)

    def _others(self, run: CheckRun, runs: Sequence[CheckRun]) -> list[int]:
        """Of the pull requests that `runs` are about, those that are still open at this commit."""
        numbers = {each.pull_number for each in runs} - {run.pull_number}
        pulls = (get_pull(self.repository, number) for number in sorted(filter(None, numbers)))
        return [p.number for p in pulls if (p.state, p.head.sha) == ("open", self.commit)]

    def _strictest(self, own: Outcome, runs: Sequence[CheckRun], others: Sequence[int]) -> Outcome:
        entries = _entries(self.audit.database, self.repository.id, self.commit)
        before_sharing = {
            run: each["details"]["own"] for each in entries for run in each["details"]["runs"]
        }
        latest: dict[int, str] = {}
        for run in reversed(runs):
            conclusion = before_sharing.get(run.id, run.conclusion)
            if run.pull_number in others and run.conclusion and conclusion in _STRICTNESS:
                latest[run.pull_number] = conclusion
        number = max(latest, key=lambda other: _STRICTNESS[latest[other]], default=None)
        if number is None or _STRICTNESS[latest[number]] <= _STRICTNESS.get(own.conclusion, 0):
            return own
        url = f"{self.repository.web_url}/pull/{number}"
        return text.overruled(own, cast(Conclusion, latest[number]), number, url)


def _entries(database: Database, repository_id: int, commit: str) -> list[dict[str, Any]]:
    with database.reading() as connection:
        found = audit.entries(connection, action=_SHARED)
        return [e for e in found if (e["repo_id"], e["details"]["head"]) == (repository_id, commit)]

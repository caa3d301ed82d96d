"""Check runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import count
from typing import Literal

from bot.github.api import Resource
from bot.github.app import RepositoryAccess

NAME = "Locksight"
MAX_SUMMARY_BYTES = 65_535
MAX_ANNOTATIONS = 50

Conclusion = Literal["success", "neutral", "failure", "skipped", "cancelled", "action_required"]


class _App(Resource):
    id: int


class CheckRun(Resource):
    id: int
    status: str
    conclusion: str | None = None
    external_id: str | None = None
    details_url: str | None = None
    app: _App | None = None

    @property
    def pull_number(self) -> int:
        """0 for a merge group's."""
        subject = self.external_id or ""
        return int(subject) if subject.isascii() and subject.isdigit() else 0


class _Listing(Resource):
    total_count: int = 0
    check_runs: list[CheckRun]


@dataclass(frozen=True)
class Annotation:
    path: str
    start_line: int
    end_line: int
    annotation_level: Literal["notice", "warning", "failure"]
    title: str
    message: str


@dataclass(frozen=True)
class Outcome:
    conclusion: Conclusion
    title: str
    summary: str
    annotations: Sequence[Annotation] = ()


def own_runs(repository: RepositoryAccess, commit: str) -> list[CheckRun]:
    """Newest first. Another App may have a check of the same name."""
    path = f"commits/{commit}/check-runs?check_name={NAME}&filter=all&per_page=100"
    runs: list[CheckRun] = []
    for page in count(1):
        listing = repository.api.get(_Listing, repository.path(f"{path}&page={page}"))
        runs += listing.check_runs
        if not listing.check_runs or len(runs) >= listing.total_count:
            break
    own = (run for run in runs if run.app and run.app.id == repository.app_id)
    return sorted(own, key=lambda run: -run.id)


def start_run(
    repository: RepositoryAccess,
    commit: str,
    external_id: str,
    details_url: str,
    status: Literal["queued", "in_progress"] = "in_progress",
) -> CheckRun:
    run = {"name": NAME, "head_sha": commit, "status": status, "external_id": external_id}
    if details_url:
        run["details_url"] = details_url
    return repository.api.send(CheckRun, "POST", repository.path("check-runs"), run)


def mark_in_progress(repository: RepositoryAccess, run: CheckRun) -> None:
    path = repository.path(f"check-runs/{run.id}")
    repository.api.send(CheckRun, "PATCH", path, {"status": "in_progress"})


def complete_run(repository: RepositoryAccess, run: CheckRun, outcome: Outcome) -> None:
    output = {
        "title": outcome.title,
        "summary": outcome.summary,
        "annotations": [asdict(each) for each in outcome.annotations[:MAX_ANNOTATIONS]],
    }
    ending = {"status": "completed", "conclusion": outcome.conclusion, "output": output}
    repository.api.send(CheckRun, "PATCH", repository.path(f"check-runs/{run.id}"), ending)

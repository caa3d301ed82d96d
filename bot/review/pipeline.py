"""From a pull request to its findings and their links. Nothing here writes to GitHub."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from bot.config import Config
from bot.errors import Lagging, LocksightError
from bot.git.clones import Clones, FetchedChange, Remote
from bot.github.app import RepositoryAccess
from bot.github.comparing import head_changes
from bot.github.pulls import MAX_LISTED_FILES, PullFile, PullRequest
from bot.jira.tracker import Tracker
from bot.review.auditing import Audit
from bot.review.excerpts import excerpts_of
from bot.review.isolated import Limits, Task, review_fetched, run_isolated
from bot.review.links.pull import link_pull
from bot.review.result import Result
from bot.review.text.summary import one_per_file
from bot.store.cache import AnalysisCache
from rules import Mending, Report, is_source

T = TypeVar("T")

_MAX_SKIPPED_AUDITED = 50
_MAX_REPOSITORY_GIB = 10


@dataclass(frozen=True)
class Reviewer:
    clones: Clones
    cache_dir: Path
    limits: Limits | None
    """None analyses in this process, as the command line does: limits need a Unix."""
    tracker: Tracker | None
    keep_excerpts: Callable[[dict[str, dict[str, Any]]], None] | None = None
    lasting_cache_dir: Path | None = None
    """Where `cache_dir` is a scratch folder: Jira is asked afresh, but its rate limit must last."""
    mending: Mending = field(default_factory=Mending)

    def examine(
        self,
        repository: RepositoryAccess,
        pull: PullRequest,
        files: Sequence[PullFile],
        config: Config,
        audit: Audit,
        *,
        waits_for_files: bool = False,
    ) -> Result:
        """`files` may be an earlier head's, so they can only ever speak for a review."""
        if (
            not any(map(_may_hold_go, files))
            and head_changes(repository, pull, _may_hold_go) is False
        ):
            return Result(Report())
        change = self.fetch(repository, pull)
        if waits_for_files and not _describe(files, change):
            raise Lagging(f"GitHub does not yet list the files of {change.head[:8]}.")
        audit.record("review.fetched", head=change.head, merge_base=change.merge_base)
        report = self.analyse(change, config)
        audit.record(
            "review.analysed",
            head=change.head,
            findings=len(report.findings),
            skipped=[asdict(file) for file in one_per_file(report.skipped)[:_MAX_SKIPPED_AUDITED]],
        )
        folder, refresh = self.lasting_cache_dir or self.cache_dir, bool(self.lasting_cache_dir)
        result = link_pull(report, repository, pull, change, config, self.tracker, folder, refresh)
        if result.tracker_trouble:
            audit.record("tracker.unavailable", head=change.head, cause=result.tracker_trouble)
        if self.keep_excerpts:
            self.keep_excerpts(excerpts_of(change, result))
        return result

    def analyse(self, change: FetchedChange, config: Config) -> Report:
        return self.run(review_fetched, change, config)

    def run(self, task: Task[T], change: FetchedChange, config: Config) -> T:
        options = replace(config.options(), mending=self.mending)
        if self.limits:
            return run_isolated(task, change, options, self.cache_dir, self.limits)
        with AnalysisCache(self.cache_dir) as cache:
            return task(change, options, cache)

    def fetch(self, repository: RepositoryAccess, pull: PullRequest) -> FetchedChange:
        if pull.base.repo and pull.base.repo.size > _MAX_REPOSITORY_GIB * 2**20:
            raise LocksightError(f"The repository is larger than {_MAX_REPOSITORY_GIB} GiB.")
        change = self.fetch_commit(repository, pull.number, pull.base.ref, pull.head.sha)
        if pull.state == "open":
            return change
        # Once merged, the head may be in its base branch, and the change would seem empty.
        clone = change.repository
        base = clone.commit(pull.base.sha)
        return replace(change, base=base, merge_base=clone.merge_base(base, change.head))

    def fetch_commit(
        self, repository: RepositoryAccess, number: int, branch: str, head: str
    ) -> FetchedChange:
        remote = Remote(repository.id, f"{repository.web_url}.git", repository.git_token())
        return self.clones.fetch_pull(remote, number, branch, head)


def _may_hold_go(file: PullFile) -> bool:
    return file.is_submodule or any(map(is_source, file.paths))


def _describe(files: Sequence[PullFile], change: FetchedChange) -> bool:
    """Whether the patches, from which comments get their lines, are this head's."""
    listed = {file.filename: file.sha for file in files}
    return len(files) >= MAX_LISTED_FILES or all(
        listed.get(source.head_path, "") in (source.head_blob, None)
        for source in change.repository.changed_sources(change.merge_base, change.head)
        if source.head_path and source.head_path.isprintable()
    )

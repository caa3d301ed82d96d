"""A pull request's review from start to end: change, findings, links, threads."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

from bot.config import CONFIG_PATH, Config, load_config
from bot.git.clones import Clones, FetchedChange, Remote
from bot.github.app import RepositoryAccess
from bot.github.contents import read_file
from bot.github.pulls import MAX_LISTED_FILES, PullFile, PullRequest, get_pull, list_files
from bot.jira.tracker import Tracker
from bot.review.anchors import Diff
from bot.review.isolated import Limits, review_isolated
from bot.review.links.pull import link_pull
from bot.review.posting import Outdated
from bot.review.reconcile import Audit, reconcile
from bot.review.result import Result
from rules.inputs import is_source
from rules.report import Report

_MAX_SKIPPED_AUDITED = 50


@dataclass(frozen=True)
class Reviewer:
    clones: Clones
    cache_dir: Path
    limits: Limits
    tracker: Tracker | None

    def review(self, repository: RepositoryAccess, number: int, audit: Audit) -> None:
        started = time.monotonic()
        # Events arrive late and out of order, so only the pull request's present state counts.
        pull = get_pull(repository, number)
        head = pull.head.sha
        if pull.state != "open":
            audit.record("review.skipped", head=head, reason="the pull request is closed")
            return
        audit.record("review.started", head=head, base=pull.base.ref, version=version("locksight"))
        files = list_files(repository, number)
        config = load_config(read_file(repository, CONFIG_PATH, f"refs/heads/{pull.base.ref}"))
        result = self.examine(repository, pull, files, config, audit)
        try:
            pairing = reconcile(repository, pull, Diff(files), result, audit)
        except Outdated:
            audit.record("review.skipped", head=head, reason="the pull request has moved on")
            return
        audit.record(
            "review.finished",
            head=head,
            outcome=_outcome(result),
            faults=len(result.faults),
            posted=len(pairing.new),
            seconds=round(time.monotonic() - started, 3),
        )

    def examine(
        self,
        repository: RepositoryAccess,
        pull: PullRequest,
        files: Sequence[PullFile],
        config: Config,
        audit: Audit,
    ) -> Result:
        """Writes nothing to GitHub."""
        if not _may_touch_go(files):
            return Result(Report())
        change = self.fetch(repository, pull)
        audit.record("review.fetched", head=change.head, merge_base=change.merge_base)
        report = review_isolated(change, config.options(), self.cache_dir, self.limits)
        audit.record(
            "review.analysed",
            head=change.head,
            findings=len(report.findings),
            skipped=[asdict(skipped) for skipped in report.skipped[:_MAX_SKIPPED_AUDITED]],
        )
        result = link_pull(report, repository, pull, change, config, self.tracker, self.cache_dir)
        if result.tracker_trouble:
            audit.record("tracker.unavailable", head=change.head, cause=result.tracker_trouble)
        return result

    def fetch(self, repository: RepositoryAccess, pull: PullRequest) -> FetchedChange:
        remote = Remote(repository.id, f"{repository.web_url}.git", repository.git_token())
        return self.clones.fetch_pull(remote, pull.number, pull.base.ref, pull.head.sha)


def _may_touch_go(files: Sequence[PullFile]) -> bool:
    # Right after a push GitHub may list nothing yet.
    if not 0 < len(files) < MAX_LISTED_FILES:
        return True
    return any(is_source(f.filename) or is_source(f.previous_filename or "") for f in files)


def _outcome(result: Result) -> str:
    if result.faults:
        return "faults"
    return "incomplete" if result.report.skipped else "clean"

"""One round of the App's work on a pull request or a merge group, from check run to audit entry."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

from bot.config import Config
from bot.errors import LocksightError, is_lag, is_temporary
from bot.github.app import RepositoryAccess
from bot.github.lag import Expected, require_caught_up
from bot.github.pulls import PullFile, PullRequest, files_if_listed, get_pull, list_files
from bot.review.app.catching_up import record_missed
from bot.review.app.checking import Check, end_abandoned, running_check, show_queued
from bot.review.app.ledger import Ledger
from bot.review.app.merge_queue import MergeGroup
from bot.review.comments.anchors import Diff
from bot.review.comments.posting import Outdated
from bot.review.comments.reconcile import Discussion, reconcile
from bot.review.configuring import config_of_branch, config_of_pull, governing_config
from bot.review.pipeline import Reviewer
from bot.review.result import Permalinks, Result
from bot.review.text import check as text
from bot.review.verdict import Verdict
from bot.store.audit import AuditTrail


@dataclass(frozen=True)
class Rounds:
    reviewer: Reviewer
    repository: RepositoryAccess
    audit: AuditTrail
    public_url: str
    waits: bool = False
    """Whether the job may still be put off until GitHub's API has caught up."""
    waits_for_files: bool = False

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.audit.database, self.repository.id)

    def show_queued(self, number: int, subject: str, head: str) -> None:
        show_queued(self.repository, head, subject, self._details_url(number))

    def current_pull(self, number: int, expected: Expected | None) -> PullRequest:
        """Events arrive late and out of order, so only the pull request's present state counts."""
        pull = get_pull(self.repository, number)
        if self.waits and (expected := expected or self._last_reviewed(number)):
            require_caught_up(self.repository, pull, expected)
        return pull

    def review_pull(
        self, number: int, *, asked: bool = False, expected: Expected | None = None
    ) -> None:
        started = time.monotonic()
        pull = self.current_pull(number, expected)
        head, is_open = pull.head.sha, pull.state == "open"
        interrupted = self.ledger.interrupted_heads(number)
        queued = {expected.head} if expected else set()
        abandoned = (interrupted | queued) - ({head} if is_open else set())
        end_abandoned(self.repository, abandoned, str(number), text.superseded(), self.audit)
        if not is_open:
            return self._skip(head, "the pull request is closed")
        self._start(head, base=pull.base.ref, title=pull.title)
        url = self._details_url(number)
        with running_check(self.repository, head, str(number), url, self.audit) as check:
            if self.waits:
                check.require_turn()
            config, trouble = config_of_pull(self.repository, pull)
            check.config = config
            if pull.draft and not (config.drafts or asked or check.was_reviewed):
                check.complete(text.waiting_for_ready(config))
                return self._skip(head, "the pull request is a draft")
            listed = files_if_listed(self.repository, number)
            files, waits = listed or [], self.waits_for_files and listed is not None
            verdict = self._judge(pull, files, config, waits_for_files=waits)
            diff, lives = Diff(files), self.ledger.lives(number)
            try:
                discussion = reconcile(
                    self.repository, pull, diff, verdict, self.audit, lives=lives
                )
            except Outdated as outdated:
                if self.waits:  # A later answer can come from a replica that knows less.
                    require_caught_up(self.repository, outdated.now, Expected.as_read(pull))
                check.complete(text.superseded())
                return self._skip(head, "the pull request has moved on")
            if interrupted:
                record_missed(self.ledger, self.audit, number, head, verdict.result, discussion)
            outcome = text.reviewed(verdict, discussion, trouble, url)
            check.complete(outcome)
        return self._finish(head, verdict, outcome.conclusion, started, posted=discussion.posted)

    def review_group(self, group: MergeGroup, head: str) -> None:
        started, url = time.monotonic(), self._details_url(group.number)
        self._start(head, base=group.base, merge_group=group.ref)
        with running_check(self.repository, head, group.ref, url, self.audit) as check:
            try:
                verdict, trouble = self._judge_group(group, head, check)
            except LocksightError as error:
                # A branch that cannot be found yet looks just like one that is gone.
                is_in_doubt = self.waits and is_lag(error)
                has_failed = not (is_temporary(error) or is_lag(error))
                if is_in_doubt or has_failed or group.exists(self.repository):
                    raise
                check.complete(text.superseded())
                return self._skip(head, "the merge group is gone")
            outcome = text.reviewed(verdict, Discussion(), trouble, url)
            check.complete(outcome)
        return self._finish(head, verdict, outcome.conclusion, started, merge_group=group.ref)

    def verdict_on(self, pull: PullRequest) -> Verdict:
        """Writes nothing to GitHub."""
        files = list_files(self.repository, pull.number)
        return self._judge(pull, files, config_of_pull(self.repository, pull)[0])

    def give_up(
        self, number: int, subject: str, cause: str, head: str | None, branch: str | None
    ) -> None:
        """`head` and the governing `branch` are the event's, if it named them."""
        config = None
        with suppress(LocksightError):
            branch = branch or get_pull(self.repository, number).governing_branch
            config = config_of_branch(self.repository, branch)
        commits = {*self.ledger.interrupted_heads(number), *filter(None, [head])}
        outcome = text.failed(cause, config, is_temporary=False)
        end_abandoned(self.repository, commits, subject, outcome, self.audit)

    def _last_reviewed(self, number: int) -> Expected | None:
        starts = (entry["details"] for entry in self.ledger.entries(number, "review.started"))
        heads = [start["head"] for start in starts if "merge_group" not in start]
        return Expected.no_earlier_than(heads[-1]) if heads else None

    def _judge(
        self,
        pull: PullRequest,
        files: list[PullFile],
        config: Config,
        *,
        waits_for_files: bool = False,
    ) -> Verdict:
        result = self.reviewer.examine(
            self.repository, pull, files, config, self.audit, waits_for_files=waits_for_files
        )
        return Verdict.of(result, config, self.ledger.dismissals([pull.number], result))

    def _judge_group(
        self, group: MergeGroup, head: str, check: Check
    ) -> tuple[Verdict, text.ConfigTrouble]:
        repository, reviewer = self.repository, self.reviewer
        config, trouble = governing_config(repository, group.base, head)
        check.config = config
        change = reviewer.fetch_commit(repository, group.number, group.base, head)
        report = reviewer.analyse(change, config)
        result = Result(report, permalinks=Permalinks(repository.web_url, head))
        inherited = self.ledger.dismissals(group.pulls(repository, change), result)
        return Verdict.of(result, config, inherited), trouble

    def _details_url(self, number: int) -> str:
        return self.public_url and f"{self.public_url}/audit/{self.repository.name}/pull/{number}"

    def _start(self, head: str, **details: str) -> None:
        self.audit.record("review.started", head=head, version=version("locksight"), **details)

    def _skip(self, head: str, reason: str) -> None:
        self.audit.record("review.skipped", head=head, reason=reason)

    def _finish(
        self, head: str, verdict: Verdict, conclusion: str, started: float, **details: Any
    ) -> None:
        result, defaults = verdict.result, asdict(Config())
        without_faults = "incomplete" if result.report.skipped else "clean"
        self.audit.record(
            "review.finished",
            head=head,
            outcome="faults" if result.faults else without_faults,
            conclusion=conclusion,
            faults=len(result.faults),
            config={key: to for key, to in asdict(verdict.config).items() if to != defaults[key]},
            seconds=round(time.monotonic() - started, 3),
            **details,
        )

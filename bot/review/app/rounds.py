"""One round of the App's work on a pull request or a merge group, from check run to audit entry."""

from __future__ import annotations

import time
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

from bot.config import Config
from bot.errors import TemporaryError
from bot.github.app import RepositoryAccess
from bot.github.pulls import PullFile, PullRequest, get_pull, list_files
from bot.review.app.catching_up import record_missed
from bot.review.app.checking import Check, end_abandoned, running_check
from bot.review.app.ledger import Ledger
from bot.review.app.merge_queue import MergeGroup
from bot.review.comments.anchors import Diff
from bot.review.comments.posting import Outdated
from bot.review.comments.reconcile import Discussion, reconcile
from bot.review.configuring import governing_config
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

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.audit.database, self.repository.id)

    def review_pull(self, number: int, *, asked: bool = False) -> None:
        started = time.monotonic()
        # Events arrive late and out of order, so only the pull request's present state counts.
        pull = get_pull(self.repository, number)
        head, is_open = pull.head.sha, pull.state == "open"
        interrupted = self.ledger.interrupted_heads(number)
        abandoned = interrupted - ({head} if is_open else set())
        end_abandoned(self.repository, abandoned, str(number), text.superseded())
        if not is_open:
            return self._skip(head, "the pull request is closed")
        self._start(head, base=pull.base.ref, title=pull.title)
        url = self._details_url(number)
        with running_check(self.repository, head, str(number), url, self.audit) as check:
            files = list_files(self.repository, number)
            config, trouble = self._config(pull, files)
            check.config = config
            if pull.draft and not (config.drafts or asked or check.was_reviewed):
                check.complete(text.waiting_for_ready(config))
                return self._skip(head, "the pull request is a draft")
            verdict = self._judge(pull, files, config)
            diff, lives = Diff(files), self.ledger.lives(number)
            try:
                discussion = reconcile(
                    self.repository, pull, diff, verdict, self.audit, lives=lives
                )
            except Outdated:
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
            except TemporaryError:
                if group.exists(self.repository):
                    raise
                check.complete(text.superseded())
                return self._skip(head, "the merge group is gone")
            outcome = text.reviewed(verdict, Discussion(), trouble, url)
            check.complete(outcome)
        return self._finish(head, verdict, outcome.conclusion, started, merge_group=group.ref)

    def verdict_on(self, pull: PullRequest) -> Verdict:
        """Writes nothing to GitHub."""
        files = list_files(self.repository, pull.number)
        return self._judge(pull, files, self._config(pull, files)[0])

    def give_up(self, number: int, subject: str, cause: str) -> None:
        outcome = text.failed(cause, None, is_temporary=False)
        end_abandoned(self.repository, self.ledger.interrupted_heads(number), subject, outcome)

    def _config(
        self, pull: PullRequest, files: list[PullFile]
    ) -> tuple[Config, text.ConfigTrouble]:
        return governing_config(self.repository, pull.base.ref, pull.head.sha, files)

    def _judge(self, pull: PullRequest, files: list[PullFile], config: Config) -> Verdict:
        result = self.reviewer.examine(self.repository, pull, files, config, self.audit)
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

"""A comment that holds commands, and what a command can lead to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from bot.config import Config
from bot.git.clones import FetchedChange
from bot.github import reviews
from bot.github.api import GitHubError
from bot.github.conversation import can_write
from bot.github.pulls import PullRequest
from bot.review.app.rounds import Rounds
from bot.review.comments.threads import own_threads
from bot.review.configuring import config_of_pull
from bot.review.result import Result
from bot.review.text.marker import Marker
from bot.review.verdict import Verdict


class Refused(Exception):
    """The message is the reply, in Markdown."""

    def __init__(self, cause: str, reply: str) -> None:
        super().__init__(reply)
        self.cause = cause


@dataclass(frozen=True)
class Effect:
    reply: str = ""
    dismisses: Sequence[Marker] = ()
    restores: Sequence[Marker] = ()
    reason: str = ""
    reviews: bool = False


@dataclass(frozen=True)
class Request:
    rounds: Rounds
    pull: PullRequest
    actor: str
    comment: int
    thread: int | None
    """The id of the review thread's first comment, or None in the conversation."""

    @property
    def is_from_author(self) -> bool:
        return self.pull.user is not None and self.pull.user.login.lower() == self.actor.lower()

    @cached_property
    def can_write(self) -> bool:
        return can_write(self.rounds.repository, self.actor)

    @cached_property
    def change(self) -> FetchedChange:
        return self.rounds.reviewer.fetch(self.rounds.repository, self.pull)

    @cached_property
    def config(self) -> Config:
        return config_of_pull(self.rounds.repository, self.pull)[0]

    @cached_property
    def verdict(self) -> Verdict:
        """On the head, without links to issues."""
        result = Result(self.rounds.reviewer.analyse(self.change, self.config))
        dismissals = self.rounds.ledger.dismissals([self.pull.number], result)
        return Verdict.of(result, self.config, dismissals)

    @cached_property
    def finding(self) -> Marker | None:
        """What the thread is about, if it is one of Locksight's."""
        if self.thread is None:
            return None
        repository = self.rounds.repository
        try:
            first = reviews.get_comment(repository, self.thread)
        except GitHubError as error:
            if error.status != 404:
                raise
            return None
        return next((own.marker for own in own_threads(repository, [first], [])), None)

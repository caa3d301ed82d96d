"""The issues behind the commits that introduced a finding's lock and its blocking call."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from bot.deadline import Deadline
from bot.git.history import Commit, History
from bot.git.process import GitError
from bot.jira.tracker import Tracker
from bot.review.links.change import Checkout, Forge
from bot.review.links.leads import Lead, Rank
from bot.review.result import IssueLink
from rules import Finding

T = TypeVar("T")
_SQUASHED = re.compile(r"(.*?)\s*\(#(\d{1,9})\)\s*")
_MERGED = re.compile(r"Merge pull request #(\d{1,9}) .*\n*(.*)")
_CLOSES = re.compile(r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +#(\d{1,9})\b", re.IGNORECASE)


@dataclass(frozen=True)
class Origin:
    commit: Commit
    reason: str


class Origins:
    """History is a bonus: where it is missing, or time is up, there are just fewer links."""

    def __init__(self, checkout: Checkout, deadline: Deadline) -> None:
        self._history = history = History(checkout.repository, checkout.base, deadline)
        self._deadline = deadline
        self._read = cache(checkout.read)
        self._prefix = checkout.prefix
        self._of_acquisition = cache(self._find_acquisition)
        self._of_call = cache(history.introducing_call)
        self._merge_of = cache(history.merge_of)

    def leads(self, finding: Finding, tracker: Tracker) -> list[Lead]:
        def keys(commit: Commit) -> list[str]:
            # A body that cites several issues does not say which is the commit's own.
            in_body = tracker.keys_in(commit.message)
            return tracker.keys_in(commit.subject)[:1] or (in_body if len(in_body) == 1 else [])

        return [
            Lead(key, Rank.HISTORY, origin.reason)
            for origin in self._origins(finding)
            for key in self._from_commit_or_merge(origin.commit, keys)
        ]

    def github_links(self, finding: Finding, forge: Forge) -> list[IssueLink]:
        """Each origin's pull request, and the issue that it closed."""
        # Unlike github.com, this host leaves no "mentioned this" on the old pull request.
        root = forge.web_url.replace("://github.com/", "://redirect.github.com/", 1)
        links: dict[str, IssueLink] = {}
        for origin in self._origins(finding):
            for number, title in self._from_commit_or_merge(origin.commit, _pull_request):
                url = f"{root}/pull/{number}"
                links.setdefault(
                    number, IssueLink(f"#{number}", url, origin.reason, title, "Merged")
                )
            for number in _CLOSES.findall(origin.commit.message)[:1]:
                url, reason = f"{root}/issues/{number}", f"its fix {origin.reason}"
                links.setdefault(number, IssueLink(f"#{number}", url, reason))
        return list(links.values())

    def _origins(self, finding: Finding) -> Iterator[Origin]:
        if not self._deadline.seconds_left:
            return
        with suppress(GitError):
            if commit := self._of_lock(finding):
                yield Origin(commit, "first took the lock here")
        with suppress(GitError):
            call = finding.call
            if call and (commit := self._of_call(self._prefix + finding.path, call)):
                yield Origin(commit, f"first used `{call}` in this package")

    def _of_lock(self, finding: Finding) -> Commit | None:
        if finding.rule == "lock-removed":
            path, field = self._prefix + finding.path, finding.lock.rpartition(".")[2]
            return self._history.introducing_hold(path, finding.function, field)
        taken = finding.acquired
        return self._of_acquisition(taken.path, taken.line) if taken else None

    def _find_acquisition(self, path: str, line: int) -> Commit | None:
        return self._history.introducing_acquisition(self._prefix + path, self._read(path), line)

    def _from_commit_or_merge(self, commit: Commit, read: Callable[[Commit], list[T]]) -> list[T]:
        with suppress(GitError):
            return read(commit) or (read(merge) if (merge := self._merge_of(commit)) else [])
        return []


def _pull_request(commit: Commit) -> list[tuple[str, str]]:
    """Its number and title, from the messages that GitHub writes when it merges."""
    if squashed := _SQUASHED.fullmatch(commit.subject[-500:]):
        return [(squashed[2], squashed[1])]
    merged = _MERGED.match(commit.message)
    return [(merged[1], merged[2])] if merged else []

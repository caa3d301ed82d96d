"""What is being reviewed, as far as linking needs to know."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from bot.config import Config
from bot.git.process import GitError
from bot.git.repository import Repository
from bot.review.result import IssueLink


@dataclass(frozen=True)
class Checkout:
    """Where the findings' files are in git."""

    repository: Repository
    base: str
    """The commit whose history is read: the merge base, or the commit that is scanned."""
    head: str | None
    """None for the working tree."""
    prefix: str = ""
    """Ends in a slash if the findings' paths start below the repository's root."""

    def read(self, path: str) -> bytes:
        """A finding's file as it was analysed; empty if it has gone since."""
        try:
            if self.head:
                return self.repository.git("cat-file", "blob", f"{self.head}:{self.prefix}{path}")
            return (self.repository.root / self.prefix / path).read_bytes()
        except (GitError, OSError):
            return b""


@dataclass(frozen=True)
class Description:
    """What its author says about a change: untrusted text."""

    title: str = ""
    branch: str = ""
    body: str = ""


@dataclass(frozen=True)
class Forge:
    """The repository on GitHub, whose numbers stand in commit messages."""

    web_url: str
    describe: Callable[[IssueLink], IssueLink] = lambda link: link
    """Adds the title and status that GitHub has."""
    seconds: float = 2
    """For reading history. Someone is waiting at a terminal, unless told otherwise."""


@dataclass(frozen=True)
class Subject:
    config: Config
    checkout: Checkout | None = None
    description: Description | None = None
    """None in a scan."""
    forge: Forge | None = None

"""Everything that the GitHub stand-in knows."""

from __future__ import annotations

import copy
import itertools
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from bot.demo.github.hosting import FileDiff, HostedGit
from bot.github.manifest import load_manifest

_ids = itertools.count(1000)
_DATED = ("head", "base", "state", "draft", "title", "body", "stack_base")


def new_id() -> int:
    return next(_ids)


@cache
def _app_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


@dataclass
class App:
    permissions: dict[str, str]
    slug: str = "locksight"
    login: str = "locksight[bot]"
    owner: str = "example"
    id: int = field(default_factory=new_id)
    key: rsa.RSAPrivateKey = field(default_factory=_app_key)
    webhook_secret: str = field(default_factory=secrets.token_hex)
    webhook_url: str = ""
    events: list[str] = field(default_factory=lambda: list(load_manifest()["default_events"]))

    def private_key_pem(self) -> str:
        return self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        ).decode()


@dataclass
class Installation:
    owner: str
    permissions: dict[str, str]
    id: int = field(default_factory=new_id)
    suspended: bool = False


@dataclass
class Token:
    login: str
    repository_ids: frozenset[int]
    permissions: dict[str, str]
    expires: float


@dataclass
class Review:
    author: str
    commit: str
    state: str
    body: str
    id: int = field(default_factory=new_id)


@dataclass
class Comment:
    author: str
    commit: str
    path: str
    line: int | None
    """At the newest head. None for a comment on a file, or one that is outdated."""
    body: str
    review_id: int
    subject_type: str = "line"
    id: int = field(default_factory=new_id)
    in_reply_to: int | None = None
    resolved_by: str | None = None
    """Of the thread that this comment starts."""
    reactions: list[str] = field(default_factory=list)
    start_line: int | None = None
    """Of a comment on several lines."""


@dataclass
class Remark:
    """A comment in the conversation."""

    author: str
    body: str
    id: int = field(default_factory=new_id)
    reactions: list[str] = field(default_factory=list)


@dataclass
class CheckRun:
    name: str
    head: str
    status: str = "queued"
    external_id: str = ""
    details_url: str = ""
    conclusion: str | None = None
    title: str = ""
    summary: str = ""
    annotations: list[dict[str, Any]] = field(default_factory=list)
    id: int = field(default_factory=new_id)


@dataclass
class Pull:
    repo: Repo
    number: int
    title: str
    author: str
    base: str
    """A branch's name."""
    head: str
    """A commit's id."""
    state: str = "open"
    reviews: list[Review] = field(default_factory=list)
    comments: list[Comment] = field(default_factory=list)
    conversation: list[Remark] = field(default_factory=list)
    draft: bool = False
    from_fork: bool = False
    merged_onto: str | None = None
    """The base's tip before the merge."""
    body: str | None = None
    id: int = field(default_factory=new_id)
    stack_base: str | None = None
    """The branch where its stack lands, if it is in one."""
    former_head: str | None = None
    stale_answers: dict[str, list[Pull | None]] = field(default_factory=dict, repr=False)
    """For `pull` and `files`: what the next requests are answered from. None is a 404."""
    updated_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _DATED and "updated_at" in vars(self):
            # GitHub counts whole seconds, and people are slower than tests.
            self.updated_at += timedelta(seconds=1)
        super().__setattr__(name, value)

    def lag(self, *, is_unknown: bool = False, **requests: int) -> None:
        """So many requests for `pull` or `files` will see it as it is now, or not at all."""
        for resource, count in requests.items():
            self.stale_answers[resource] = [None if is_unknown else copy.copy(self)] * count

    def as_answered(self, resource: str) -> Pull | None:
        return self.stale_answers[resource].pop() if self.stale_answers.get(resource) else self

    @property
    def web_url(self) -> str:
        return f"{self.repo.web_url}/pull/{self.number}"

    def diff(self, commit: str | None = None) -> list[FileDiff]:
        head = commit or self.head
        return self.repo.git.diff(self.repo.git.merge_base(self.base, head), head)

    def reply(self, first: Comment, author: str, body: str) -> Comment:
        answer = Comment(author, self.head, first.path, first.line, body, new_id())
        answer.in_reply_to = first.id
        self.comments.append(answer)
        return answer

    def merge(self) -> None:
        self.state, self.merged_onto = "closed", self.base_commit()
        self.repo.git.set_branch(self.base, self.head)

    def base_commit(self) -> str:
        return self.merged_onto or self.repo.git.branch(self.base)

    def push(self, commit: str) -> None:
        """Move the head, and the comments with their lines."""
        for comment in self.comments:
            if comment.line:
                comment.line = self.repo.git.follow(comment.path, comment.line, self.head, commit)
            if start := comment.start_line:
                comment.start_line = self.repo.git.follow(comment.path, start, self.head, commit)
                comment.line = comment.start_line and comment.line
        self.former_head, self.head = (self.head if commit != self.head else None), commit
        self.repo.git.set_ref(f"refs/pull/{self.number}/head", commit)


@dataclass
class Repo:
    full_name: str
    site_url: str
    installation: Installation
    git: HostedGit
    id: int
    pulls: dict[int, Pull] = field(default_factory=dict, repr=False)
    check_runs: list[CheckRun] = field(default_factory=list, repr=False)
    roles: dict[str, str] = field(default_factory=dict)
    """By login: admin, maintain, write, triage or read."""
    private: bool = True
    size_kib: int = 0
    closed_issues: dict[int, str] = field(default_factory=dict)
    """Titles by number."""

    @property
    def web_url(self) -> str:
        return f"{self.site_url}/{self.full_name}"

    def open_pull(self, title: str, head: str, *, base: str = "main", author: str = "dev") -> Pull:
        pull = Pull(self, len(self.pulls) + 1, title, author, base, head)
        self.pulls[pull.number] = pull
        pull.push(head)
        return pull


class World:
    def __init__(self, folder: Path, url: str) -> None:
        self._folder = folder
        self.url = url
        self.app = App(load_manifest()["default_permissions"])
        self.installations: dict[str, Installation] = {}
        """By owner."""
        self.repos: list[Repo] = []
        self.tokens: dict[str, Token] = {}
        self.manifests: dict[str, dict[str, Any]] = {}
        """By the code that converts each into an App."""

    def create_repo(self, full_name: str) -> Repo:
        """An empty private repository, with the App installed."""
        owner, repo_id = full_name.partition("/")[0], new_id()
        installation = self.installations.setdefault(
            owner, Installation(owner, dict(self.app.permissions))
        )
        git = HostedGit(self._folder / f"{repo_id}.git")
        self.repos.append(Repo(full_name, self.url, installation, git, repo_id))
        return self.repos[-1]

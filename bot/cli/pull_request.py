"""`locksight review PR_URL`: the App's pipeline, with a token and no server."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlsplit

import click

from bot.cli.linking import local_tracker, warn_of_trouble
from bot.cli.reporting import Reporting
from bot.config import Config, ConfigFile
from bot.errors import LocksightError
from bot.folders import cache_dir
from bot.git.clones import Clones
from bot.git.trees import RevisionTree
from bot.github.api import GitHubError, TokenRefused
from bot.github.app import RepositoryAccess
from bot.github.pulls import PullFile, PullRequest, get_pull, list_files
from bot.github.with_token import token_access
from bot.review.comments.anchors import Diff
from bot.review.comments.posting import Outdated
from bot.review.comments.reconcile import reconcile
from bot.review.configuring import config_of_pull
from bot.review.pipeline import Reviewer
from bot.review.text.summary import counted
from bot.review.verdict import Verdict
from bot.settings import api_root, web_address, web_root

_PULL_PATH = re.compile(r"/([\w-]+/(?!\.\.?/)[\w.-]+)/pull/(\d{1,9})(?:/.*)?", re.ASCII)


class Unaudited:
    def record(self, action: str, /, **details: Any) -> None:
        pass


def review_pull_request(url: str, reporting: Reporting, *, post: bool) -> NoReturn:
    web_url, api_url = github_roots()
    name, number = _parse(url, web_url)
    if post and not token():
        raise LocksightError("--post needs GITHUB_TOKEN, with write access to pull requests.")
    with (
        _hinting_at_the_token(),
        token_access(api_url, web_url, name, token(), will_post=post) as repository,
        _cache_folder(reporting) as folder,
    ):
        pull = get_pull(repository, number)
        if post and pull.state != "open":
            raise LocksightError("This pull request is closed; leave out --post to see its review.")
        files = list_files(repository, number)
        config = _config(repository, pull, reporting)
        reviewer = replace(local_reviewer(folder), mending=reporting.mending)
        result = reviewer.examine(repository, pull, files, config, Unaudited())
        warn_of_trouble(result.tracker_trouble)
        if post:
            try:
                post_threads(repository, pull, files, Verdict.of(result, config))
            except Outdated:
                moved_on = "The pull request has moved on, so nothing was posted."
                raise LocksightError(moved_on) from None
        reporting.finish(
            result, lambda: RevisionTree(reviewer.fetch(repository, pull).repository, pull.head.sha)
        )


def token() -> str:
    name = "GITHUB_TOKEN" if os.environ.get("GITHUB_TOKEN") else "GH_TOKEN"
    value = os.environ.get(name, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise LocksightError(f"{name} holds a character that no token has. Copy it again.")
    return value


def local_reviewer(folder: Path) -> Reviewer:
    """`folder` is the cache, or a scratch folder in its place."""
    return Reviewer(
        Clones(folder / "clones"),
        folder,
        limits=None,
        tracker=local_tracker(),
        lasting_cache_dir=None if folder == cache_dir() else cache_dir(),
    )


def github_roots() -> tuple[str, str]:
    """The environment names the host, never the address given, or a link could steal the token."""
    web, api = _address("LOCKSIGHT_GITHUB_URL"), _address("LOCKSIGHT_GITHUB_API_URL")
    if not (web or api):
        web = _address("GITHUB_SERVER_URL")
    web = web or web_root(api)
    return web, api or api_root(web)


def _address(variable: str) -> str:
    try:
        return web_address(os.environ.get(variable, ""))
    except ValueError as error:
        raise LocksightError(f"{variable} {error}.") from None


def _parse(url: str, web_url: str) -> tuple[str, int]:
    host = urlsplit(web_url).netloc.lower()
    given = re.fullmatch(r"(?:https?://)?(?:www\.)?([^/?#]*)([^?#]*).*", url.strip(), re.DOTALL)
    if not (given and (found := _PULL_PATH.fullmatch(given[2]))):
        raise LocksightError(
            f"{url!r} is not like {web_url}/OWNER/NAME/pull/NUMBER. "
            "For a folder, use --repo; for a branch or a commit, --base or --head."
        )
    if given[1].lower() != host:
        raise LocksightError(
            f"That pull request is not on {host}. For GitHub Enterprise, set LOCKSIGHT_GITHUB_URL."
        )
    return found[1], int(found[2])


@contextmanager
def _hinting_at_the_token() -> Iterator[None]:
    try:
        yield
    except TokenRefused as error:
        raise LocksightError(
            f"{error}. Set GITHUB_TOKEN to a token that is valid and has not expired."
        ) from None
    except GitHubError as error:
        if error.status not in (403, 404):
            raise
        raise LocksightError(
            f"{error}. Check the address, and that GITHUB_TOKEN can read the repository's contents "
            "and pull requests, and for --post write to them."
        ) from None


@contextmanager
def _cache_folder(reporting: Reporting) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="locksight-") as scratch:
        yield Path(scratch) if reporting.no_cache else cache_dir()


def _config(repository: RepositoryAccess, pull: PullRequest, reporting: Reporting) -> Config:
    if reporting.config_file:
        return reporting.config(ConfigFile)
    config, trouble = config_of_pull(repository, pull)
    if error := trouble.proposed or trouble.standing:
        raise error
    return reporting.switched(config)


def post_threads(
    repository: RepositoryAccess, pull: PullRequest, files: list[PullFile], verdict: Verdict
) -> None:
    said = reconcile(repository, pull, Diff(files), verdict, Unaudited(), takes_commands=False)
    click.echo(f"Posted {counted(said.posted, 'new finding')} as {repository.own_login}.", err=True)

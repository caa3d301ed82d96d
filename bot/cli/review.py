"""`locksight review`."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from bot.cli.configuring import config_for_review
from bot.cli.linking import link_change
from bot.cli.progress import showing_progress
from bot.cli.reporting import Reporting, reporting_options
from bot.cli.staged import review_staged
from bot.errors import LocksightError
from bot.git.repository import Repository
from bot.review.analysis import head_tree, review_change
from bot.review.links import Checkout
from rules import Report


@click.command()
@click.argument("url", metavar="[PR_URL]", required=False)
@click.option("--post", is_flag=True, help="With PR_URL: post the review, as the token's user.")
@click.option(
    "--repo",
    "folder",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="The repository, which may be bare. Only --fix writes to it.  [default: here]",
)
@click.option("--base", metavar="REV", help="What the change targets.  [default: default branch]")
@click.option("--head", metavar="REV", help="The change's last commit.  [default: working tree]")
@click.option("--staged", is_flag=True, help="Review the index, by default against HEAD.")
@reporting_options
def review(
    url: str | None,
    post: bool,
    folder: Path | None,
    base: str | None,
    head: str | None,
    staged: bool,
    **shared: Any,
) -> None:
    """Report the lock problems that a change introduces.

    Like a pull request, the change starts at the merge base of BASE and HEAD.
    PR_URL names a pull request on GitHub instead, which is read with GITHUB_TOKEN.
    """
    reporting = Reporting(**shared)
    if reporting.fix and (url is not None or head is not None):
        raise click.UsageError("--fix changes the working tree. For PR_URL or --head, use --diff.")
    if url is not None:
        if folder or base or head or staged:
            raise click.UsageError(
                "PR_URL cannot be combined with --repo, --base or --head, nor with --staged."
            )
        from bot.cli.pull_request import review_pull_request

        review_pull_request(url, reporting, post=post)
    if post:
        raise click.UsageError("--post needs a pull request's address.")
    if staged and head is not None:
        raise click.UsageError("--staged cannot be combined with --head.")
    repository = Repository.containing(folder or Path())
    if repository.bare and head is None:
        raise LocksightError(f"{repository.root} has no working tree; name a commit with --head.")
    if staged:
        review_staged(repository, base, reporting)
    tip = repository.find_commit("HEAD") if head is None else repository.commit(head)
    if tip is None:
        raise LocksightError(
            f"{repository.root} has no commit to compare with yet. "
            "Use `locksight review --staged` or `locksight scan`."
        )
    target = repository.commit(repository.default_branch() if base is None else base)
    merge_base = repository.merge_base(target, tip)
    commit = None if head is None else tip
    config = reporting.config(lambda: config_for_review(repository, target, merge_base, commit))
    sources = partial(head_tree, repository, commit)

    def analyse() -> Report:
        options = reporting.options(config)
        with reporting.cache() as cache, showing_progress() as progress:
            return review_change(
                repository, merge_base, commit, options, cache=cache, progress=progress
            )

    report = analyse()
    if reporting.write_mends(report, sources, repository.root):
        reporting = replace(reporting, fix=False)
        report = analyse()
    checkout = Checkout(repository, merge_base, commit)
    result = link_change(report, config, checkout, head, refresh=reporting.no_cache)
    reporting.finish(result, sources, repository.root)

"""`locksight scan`."""

from __future__ import annotations

import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from bot.cli.configuring import config_for_scan
from bot.cli.linking import link_tree
from bot.cli.progress import showing_progress
from bot.cli.reporting import Reporting, reporting_options
from bot.errors import LocksightError
from bot.git.repository import Repository
from bot.git.trees import FolderTree, RevisionTree, Tree
from bot.review.analysis import head_tree, scan_tree


@click.command()
@click.argument("folder", metavar="[DIR]", type=click.Path(path_type=Path), default=".")
@click.option("--rev", metavar="REV", help="Scan this commit instead of the files on disk.")
@click.option(
    "--suppressions", is_flag=True, help="List the ignore markers, with their tickets, instead."
)
@reporting_options
def scan(folder: Path, rev: str | None, suppressions: bool, **shared: Any) -> None:
    """Report every lock problem in a tree.

    DIR needs neither git nor a go.mod.
    """
    reporting = Reporting(**shared)
    if suppressions and reporting.output_format not in ("text", "json", "markdown"):
        raise LocksightError("--suppressions prints text, json or markdown.")
    with _open_tree(folder, rev) as tree:
        file, prefix = config_for_scan(folder, rev)
        config = reporting.config(lambda: file)
        options = config.options()
        if prefix and not reporting.config_file:
            from_root = options.reports_on
            options = replace(options, reports_on=lambda path: from_root(prefix + path))
        if not (tree.left_out or any(path.endswith(".go") for path in tree.files)):
            click.echo(f"There are no Go files in {folder.resolve()}.", err=True)
        with reporting.cache() as cache, showing_progress() as progress:
            report = scan_tree(tree, options, cache=cache, progress=progress)
        if suppressions:
            from bot.cli.suppressions import list_suppressions

            output_format, refresh = reporting.output_format, reporting.no_cache
            sys.exit(list_suppressions(report, config, output_format, refresh=refresh))
        result = link_tree(report, config, folder, rev, refresh=reporting.no_cache)
        reporting.finish(result, lambda: nullcontext(tree))


def _open_tree(folder: Path, revision: str | None) -> Tree:
    if not folder.is_dir():
        raise LocksightError(f"{folder} is not a folder.")
    is_bare = (folder / "HEAD").is_file() and (folder / "objects").is_dir()
    if revision is not None or is_bare:
        repository = Repository.containing(folder)
        commit = repository.commit("HEAD" if revision is None else revision)
        if repository.bare or folder.resolve() == repository.root:
            return RevisionTree(repository, commit)
        return RevisionTree(repository, f"{commit}:{folder.resolve().relative_to(repository.root)}")
    if (folder / ".git").exists():
        return head_tree(Repository.containing(folder), None)
    return FolderTree(folder)

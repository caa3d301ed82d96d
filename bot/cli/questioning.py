"""What `locks` and `why` share: a tree, its config and the cache."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import click

from bot.cli.configuring import config_for_scan, read_config
from bot.cli.options import analysis_options
from bot.cli.progress import showing_progress
from bot.cli.relocating import respelling
from bot.cli.scope import Scope
from bot.config import load_config
from bot.folders import cache_dir
from bot.store.cache import AnalysisCache
from rules import Cache, Options, Progress

tree_options = analysis_options(
    click.option("--rev", metavar="REV", help="Read this commit instead of the files on disk."),
)


def options_for(scope: Scope, config_file: Path | None, folder: Path) -> Options:
    """As in a scan. The patterns of `config_file` start at `folder`."""
    if config_file:
        config, home = load_config(read_config(config_file), str(config_file)), folder
    else:
        file, home = config_for_scan(replace(scope, folder=folder))
        config = file.load()
    from_home = respelling(scope.root, home)
    return replace(config.options(), reports_on=lambda path: config.paths(from_home(path)))


@contextmanager
def analysing(*, no_cache: bool) -> Iterator[tuple[Cache | None, Progress]]:
    caching = nullcontext() if no_cache else AnalysisCache(cache_dir())
    with caching as cache, showing_progress() as progress:
        yield cache, progress

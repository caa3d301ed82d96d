"""Finds the config file for `review` and `scan`."""

from __future__ import annotations

from pathlib import Path

import click

from bot.cli.scope import Scope
from bot.config import MAX_BYTES, ConfigError, ConfigFile, find_config
from bot.git.repository import Repository


def config_in_folder(folder: Path) -> ConfigFile:
    def read(path: str) -> bytes | None:
        """The tree under review may hold a link to a file that is none of its business."""
        file = folder.resolve() / path
        return read_config(file) if file.is_file() and file.resolve() == file else None

    return find_config(read)


def config_at(repository: Repository, treeish: str) -> ConfigFile:
    def read(path: str) -> bytes | None:
        entry = repository.git("ls-tree", "--full-tree", treeish, "--", path).split()
        if not entry or not entry[0].startswith(b"100"):
            return None
        return repository.git("cat-file", "blob", entry[2].decode())

    return find_config(read)


def read_config(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(MAX_BYTES + 1)


def config_for_review(
    repository: Repository, target: str, merge_base: str, head: str | None
) -> ConfigFile:
    """The target's, as in the App. An edit to the file is checked, and does not apply yet."""
    current = config_at(repository, target)
    proposed = config_at(repository, head) if head else config_in_folder(repository.root)
    if proposed != current and proposed != config_at(repository, merge_base):
        proposed.load()
        try:
            current.load()
        except ConfigError:
            click.echo(f"The base's {current.path} is broken, so the defaults apply.", err=True)
            return ConfigFile()
        click.echo(f"The base's settings apply; try yours with --config {proposed.path}.", err=True)
    return current


def config_for_scan(scope: Scope) -> tuple[ConfigFile, Path]:
    """The folder's own or else its repository's, and the folder where that one's paths start."""
    if scope.repository and scope.commit:
        return config_at(scope.repository, scope.commit), scope.top
    own = config_in_folder(scope.folder)
    return (config_in_folder(scope.top), scope.top) if own.content is None else (own, scope.folder)

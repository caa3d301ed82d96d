"""Finds the config file for `review` and `scan`."""

from __future__ import annotations

from pathlib import Path

import click

from bot.config import CONFIG_PATH, MAX_BYTES, ConfigError, load_config
from bot.git.repository import Repository


def config_in_folder(folder: Path) -> bytes | None:
    """The tree under review may hold a link to a file that is none of its business."""
    file = folder.resolve() / CONFIG_PATH
    return read_config(file) if file.is_file() and file.resolve() == file else None


def config_at(repository: Repository, treeish: str) -> bytes | None:
    entry = repository.git("ls-tree", "--full-tree", treeish, "--", CONFIG_PATH).split()
    if not entry or not entry[0].startswith(b"100"):
        return None
    return repository.git("cat-file", "blob", entry[2].decode())


def read_config(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(MAX_BYTES + 1)


def config_for_review(
    repository: Repository, target: str, merge_base: str, head: str | None
) -> bytes | None:
    """The target's, as in the App. An edit to the file is checked, and does not apply yet."""
    current = config_at(repository, target)
    proposed = config_at(repository, head) if head else config_in_folder(repository.root)
    if proposed != current and proposed != config_at(repository, merge_base):
        load_config(proposed)
        try:
            load_config(current)
        except ConfigError:
            click.echo(f"The base's {CONFIG_PATH} is broken, so the defaults apply.", err=True)
            return None
        click.echo(f"The base's settings apply; try yours with --config {CONFIG_PATH}.", err=True)
    return current

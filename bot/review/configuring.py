"""The config that governs a change on GitHub: the base branch's, never its own."""

from __future__ import annotations

from collections.abc import Sequence

from bot.config import CONFIG_PATHS, Config, ConfigError, ConfigFile, find_config
from bot.github.app import RepositoryAccess
from bot.github.contents import read_file
from bot.github.pulls import PullFile, may_touch
from bot.review.text.check import ConfigTrouble

# An unreadable file may have asked for a gate, or for quiet, so assume both.
_CAUTIOUS = Config(fail_on="warning", comments=False)


def governing_config(
    repository: RepositoryAccess, branch: str, head: str, files: Sequence[PullFile] = ()
) -> tuple[Config, ConfigTrouble]:
    """The file is also read at `head`, to check it, unless `files` show that it is untouched."""

    def at(revision: str) -> ConfigFile:
        return find_config(lambda path: read_file(repository, path, revision))

    current = at(f"refs/heads/{branch}")
    config, standing = _load(current)
    proposed = at(head) if may_touch(files, CONFIG_PATHS.__contains__) else current
    if proposed == current:
        return config, ConfigTrouble(standing=standing)
    return config, ConfigTrouble(proposed=_load(proposed)[1], is_edited=True)


def _load(file: ConfigFile) -> tuple[Config, ConfigError | None]:
    try:
        return file.load(), None
    except ConfigError as error:
        return _CAUTIOUS, error

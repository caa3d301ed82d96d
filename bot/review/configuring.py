"""The config that governs a change on GitHub: that of the branch where it lands, never its own."""

from __future__ import annotations

from collections.abc import Callable

from bot.config import CONFIG_PATHS, Config, ConfigError, ConfigFile, find_config
from bot.github.app import RepositoryAccess
from bot.github.comparing import head_changes
from bot.github.contents import read_file
from bot.github.pulls import PullFile, PullRequest, list_files, may_touch
from bot.review.text.check import ConfigTrouble

# An unreadable file may have asked for a gate, or for quiet, so assume both.
_CAUTIOUS = Config(fail_on="warning", comments=False)


def config_of_pull(repository: RepositoryAccess, pull: PullRequest) -> tuple[Config, ConfigTrouble]:
    def is_edited() -> bool:
        if (is_known := head_changes(repository, pull, _is_config)) is not None:
            return is_known
        return may_touch(list_files(repository, pull.number), CONFIG_PATHS.__contains__)

    return governing_config(repository, pull.governing_branch, pull.head.sha, is_edited)


def governing_config(
    repository: RepositoryAccess,
    branch: str,
    head: str,
    is_edited: Callable[[], bool] = lambda: True,
) -> tuple[Config, ConfigTrouble]:
    """The file at `head` is checked, unless it differs only because the branch has moved on."""
    current = _read(repository, f"refs/heads/{branch}")
    config, standing = _load(current)
    proposed = _read(repository, head)
    if proposed == current or not is_edited():
        return config, ConfigTrouble(standing=standing)
    return config, ConfigTrouble(proposed=_load(proposed)[1], is_edited=True)


def config_of_branch(repository: RepositoryAccess, branch: str) -> Config:
    return _load(_read(repository, f"refs/heads/{branch}"))[0]


def _is_config(file: PullFile) -> bool:
    return any(path in CONFIG_PATHS for path in file.paths)


def _read(repository: RepositoryAccess, revision: str) -> ConfigFile:
    return find_config(lambda path: read_file(repository, path, revision))


def _load(file: ConfigFile) -> tuple[Config, ConfigError | None]:
    try:
        return file.load(), None
    except ConfigError as error:
        return _CAUTIOUS, error

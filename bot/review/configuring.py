"""The config that governs a change on GitHub: the base branch's, never its own."""

from __future__ import annotations

from bot.config import CONFIG_PATH, Config, ConfigError, load_config
from bot.github.app import RepositoryAccess
from bot.github.contents import read_file
from bot.review.text.check import ConfigTrouble

# An unreadable file may have asked for a gate, or for quiet, so assume both.
_CAUTIOUS = Config(fail_on="warning", comments=False)


def governing_config(
    repository: RepositoryAccess, branch: str, edited_at: str | None
) -> tuple[Config, ConfigTrouble]:
    """`edited_at` is the change's last commit, if it may have touched the file."""
    current = read_file(repository, CONFIG_PATH, f"refs/heads/{branch}")
    config, standing = _load(current)
    proposed = read_file(repository, CONFIG_PATH, edited_at) if edited_at else current
    if proposed == current:
        return config, ConfigTrouble(standing=standing)
    return config, ConfigTrouble(proposed=_load(proposed)[1], is_edited=True)


def _load(content: bytes | None) -> tuple[Config, ConfigError | None]:
    try:
        return load_config(content), None
    except ConfigError as error:
        return _CAUTIOUS, error

"""A repository's `.github/locksight.yml`. Only `parsing` loads YAML and pydantic."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from bot.config.model import Config, Jira, Paths, Pin
from bot.errors import LocksightError

__all__ = [
    "CONFIG_PATH",
    "CONFIG_PATHS",
    "MAX_BYTES",
    "Config",
    "ConfigError",
    "ConfigFile",
    "Jira",
    "Paths",
    "Pin",
    "find_config",
    "load_config",
]

CONFIG_PATH = ".github/locksight.yml"
CONFIG_PATHS = (CONFIG_PATH, ".github/locksight.yaml")
MAX_BYTES = 64 * 2**10


class ConfigError(LocksightError):
    def __init__(self, source: str, problems: list[tuple[int, str]]) -> None:
        super().__init__("\n".join(f"{source}:{line}: {problem}" for line, problem in problems))
        self.source = source
        self.problems = problems
        """Each with its line."""


class ConfigFile(NamedTuple):
    content: bytes | None = None
    path: str = CONFIG_PATH

    def load(self) -> Config:
        return load_config(self.content, self.path)


def find_config(read: Callable[[str], bytes | None]) -> ConfigFile:
    files = (ConfigFile(read(path), path) for path in CONFIG_PATHS)
    return next((file for file in files if file.content is not None), ConfigFile())


def load_config(content: bytes | None, source: str = CONFIG_PATH) -> Config:
    """`content` is None where there is no file."""
    if content is None:
        return Config()
    from bot.config.parsing import parse

    return parse(content, source)

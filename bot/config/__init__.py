"""A repository's `.github/locksight.yml`. Only `parsing` loads YAML and pydantic."""

from __future__ import annotations

from bot.config.model import Config, Jira, Pin
from bot.errors import LocksightError

__all__ = ["CONFIG_PATH", "MAX_BYTES", "Config", "ConfigError", "Jira", "Pin", "load_config"]

CONFIG_PATH = ".github/locksight.yml"
MAX_BYTES = 64 * 2**10


class ConfigError(LocksightError):
    def __init__(self, source: str, problems: list[tuple[int, str]]) -> None:
        super().__init__("\n".join(f"{source}:{line}: {problem}" for line, problem in problems))
        self.problems = problems
        """Each with its line."""


def load_config(content: bytes | None, source: str = CONFIG_PATH) -> Config:
    """`content` is None where there is no file."""
    if content is None:
        return Config()
    from bot.config.parsing import parse

    return parse(content, source)

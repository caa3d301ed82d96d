"""The options of every command that analyses a tree."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]
_OF_ANY_ANALYSIS = (
    click.option(
        "--config",
        "config_file",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Use this file instead of .github/locksight.yml.",
    ),
    click.option("--no-cache", is_flag=True, help="Neither read nor write the analysis cache."),
)


def analysis_options(*own: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """One decorator that adds these options, then `--config` and `--no-cache`."""

    def add(command: Command) -> Command:
        for option in reversed((*own, *_OF_ANY_ANALYSIS)):
            command = option(command)
        return command

    return add

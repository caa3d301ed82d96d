"""What `review` and `scan` share: their options, the cache and the printing."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import click

from bot.cli.configuring import read_config
from bot.cli.explain import find_rule
from bot.cli.terminal import render_text
from bot.config import Config, ConfigFile, load_config
from bot.errors import LocksightError
from bot.folders import cache_dir
from bot.git.trees import Tree
from bot.review.result import Result
from bot.review.text.as_json import render_json
from bot.review.text.escape import printable
from bot.review.text.sarif import render_sarif
from bot.review.text.summary import describe_unmatched, render_markdown
from bot.review.text.workflow_commands import render_workflow_commands
from bot.store.cache import AnalysisCache
from rules import Cache

_RENDERERS: dict[str, Callable[[Result], str]] = {
    "json": render_json,
    "sarif": render_sarif,
    "markdown": render_markdown,
    "github": render_workflow_commands,
}
_OPTIONS = (
    click.option(
        "--format",
        "output_format",
        type=click.Choice(["text", *_RENDERERS]),
        default="text",
        show_default=True,
        help="How to print the findings.",
    ),
    click.option("--enable", metavar="RULE", multiple=True, help="Switch a rule on. Repeatable."),
    click.option("--disable", metavar="RULE", multiple=True, help="Switch a rule off. Repeatable."),
    click.option(
        "--config",
        "config_file",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Use this file instead of .github/locksight.yml.",
    ),
    click.option("--no-cache", is_flag=True, help="Neither read nor write the analysis cache."),
)


def reporting_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options that make up a `Reporting`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@dataclass(frozen=True)
class Reporting:
    output_format: str
    enable: tuple[str, ...]
    disable: tuple[str, ...]
    config_file: Path | None
    no_cache: bool

    def config(self, in_repository: Callable[[], ConfigFile]) -> Config:
        """`--config`, or else the repository's file; `--enable` and `--disable` win over both."""
        if self.config_file:
            return self.switched(load_config(read_config(self.config_file), str(self.config_file)))
        return self.switched(in_repository().load())

    def switched(self, config: Config) -> Config:
        enabled = {find_rule(name).id for name in self.enable}
        disabled = {find_rule(name).id for name in self.disable}
        if both := enabled & disabled:
            raise LocksightError(f"{min(both)} is named by both --enable and --disable.")
        kept = {r: level for r, level in config.rules.items() if level != "off" or r not in enabled}
        return replace(config, rules=kept | dict.fromkeys(disabled, "off"))

    def cache(self) -> AbstractContextManager[Cache | None]:
        return nullcontext() if self.no_cache else AnalysisCache(cache_dir())

    def finish(
        self, result: Result, sources: Callable[[], AbstractContextManager[Tree]]
    ) -> NoReturn:
        """Print and exit. `sources` is opened only if there are code frames to show."""
        for unmatched in result.report.unmatched:
            click.echo(printable(describe_unmatched(unmatched)), err=True)
        if self.output_format != "text":
            click.echo(_RENDERERS[self.output_format](result))
        else:
            with sources() if result.report.findings else nullcontext() as tree:
                click.echo(render_text(result, tree))
        sys.exit(1 if result.faults else 0)

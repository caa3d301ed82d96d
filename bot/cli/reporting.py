"""What `review` and `scan` share: their options, the cache and the printing."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NoReturn

import click

from bot.cli.concise import render_concise
from bot.cli.configuring import read_config
from bot.cli.explain import find_rule
from bot.cli.mending import Mends
from bot.cli.options import analysis_options
from bot.cli.output import say, warn, warn_of_skipped
from bot.cli.relocating import RelocatedTree, relocated
from bot.cli.terminal import render_text
from bot.config import Config, ConfigFile, load_config
from bot.errors import LocksightError
from bot.folders import cache_dir
from bot.review.result import Result
from bot.review.text.as_json import render_json
from bot.review.text.sarif import render_sarif
from bot.review.text.summary import describe_unmatched, render_markdown, verdict
from bot.review.text.workflow_commands import render_workflow_commands
from bot.store.cache import AnalysisCache
from rules import Cache, Mending, Options, Report, SourceTree

Sources = Callable[[], AbstractContextManager[SourceTree]]
_SELF_ESCAPING: dict[str, Callable[[Result], str]] = {
    "json": render_json,
    "sarif": render_sarif,
    "github": render_workflow_commands,
}
reporting_options = analysis_options(
    click.option(
        "--format",
        "output_format",
        type=click.Choice(["text", "concise", "json", "sarif", "markdown", "github"]),
        default="text",
        show_default=True,
        help="How to print the findings.",
    ),
    click.option(
        "--fail-on",
        type=click.Choice(["error", "warning", "never"]),
        default="warning",
        show_default=True,
        help="The least severity that makes the exit status 1.",
    ),
    click.option(
        "--diff", is_flag=True, help="Print the mends as a patch, instead of the findings."
    ),
    click.option(
        "--fix", is_flag=True, help="Apply the mends, and print the findings that remain."
    ),
    click.option("--enable", metavar="RULE", multiple=True, help="Switch a rule on. Repeatable."),
    click.option("--disable", metavar="RULE", multiple=True, help="Switch a rule off. Repeatable."),
)


@dataclass(frozen=True)
class Reporting:
    output_format: str
    enable: tuple[str, ...]
    disable: tuple[str, ...]
    config_file: Path | None
    no_cache: bool
    fail_on: Literal["never", "error", "warning"] = "warning"
    diff: bool = False
    fix: bool = False

    def __post_init__(self) -> None:
        if self.diff and (self.fix or self.output_format != "text"):
            raise click.UsageError("--diff cannot be combined with --fix or --format.")

    @property
    def mending(self) -> Mending:
        return Mending(together=self.diff or self.fix)

    def options(self, config: Config) -> Options:
        return replace(config.options(), mending=self.mending)

    def write_mends(self, report: Report, sources: Sources, top: Path) -> bool:
        """With `--fix`. Whether a file has changed, so that the report no longer holds."""
        if not self.fix:
            return False
        with sources() as tree:
            return Mends(report, tree).write(top)

    def config(self, in_repository: Callable[[], ConfigFile]) -> Config:
        """`--config`, or else the repository's file; `--enable` and `--disable` win over both."""
        if self.config_file:
            return self.switched(load_config(read_config(self.config_file), str(self.config_file)))
        return self.switched(in_repository().load())

    def switched(self, config: Config) -> Config:
        enabled = {find_rule(name).id for name in _split(self.enable)}
        disabled = {find_rule(name).id for name in _split(self.disable)}
        if both := enabled & disabled:
            raise LocksightError(f"{min(both)} is named by both --enable and --disable.")
        kept = {r: level for r, level in config.rules.items() if level != "off" or r not in enabled}
        return replace(config, rules=kept | dict.fromkeys(disabled, "off"))

    def cache(self) -> AbstractContextManager[Cache | None]:
        return nullcontext() if self.no_cache else AnalysisCache(cache_dir())

    def finish(
        self,
        result: Result,
        sources: Sources,
        top: Path | None = None,
        folder: Path | None = None,
    ) -> NoReturn:
        """Print and exit. `sources` is opened only if there is code to show.

        Paths come spelt from `top`, the repository's root if it is on this disk. `folder` is the
        part of it that was asked for.
        """
        self.name_unmatched(result.report)
        if self.diff:
            with sources() as analysed:
                Mends(result.report, analysed).print_diff()
            warn_of_skipped(result.report.skipped)
            sys.exit(self.status(result))
        old = top or Path.cwd()
        new = self._start_of_paths(old, folder or old)
        result = replace(result, report=relocated(result.report, old, new))
        if self.output_format == "markdown":
            say(render_markdown(result))
        elif self.output_format in _SELF_ESCAPING:
            click.echo(_SELF_ESCAPING[self.output_format](result))
        else:
            with sources() if result.report.findings else nullcontext() as tree:
                self._print_with_code(result, tree and RelocatedTree(tree, old, new))
        sys.exit(self.status(result))

    def name_unmatched(self, report: Report) -> None:
        for unmatched in report.unmatched:
            warn(describe_unmatched(unmatched))

    def status(self, result: Result) -> int:
        gate = Config(fail_on=self.fail_on)
        return int(any(map(gate.gates, result.report.findings)))

    def _start_of_paths(self, top: Path, folder: Path) -> Path:
        """GitHub looks for a file from the repository's root, and an editor from where it runs."""
        if self.output_format in ("sarif", "github"):
            return top
        if self.output_format == "concise":
            here = Path.cwd()
            if here.is_relative_to(top) or top.is_relative_to(here):
                return here
        return folder

    def _print_with_code(self, result: Result, tree: SourceTree | None) -> None:
        if self.output_format == "text":
            say(render_text(result, tree))
            return
        if tree:
            say(render_concise(result.report, tree))
        warn_of_skipped(result.report.skipped)
        warn(verdict(result.report, result.baseline))


def _split(lists: tuple[str, ...]) -> list[str]:
    """Rules may be separated by commas, as in an ignore marker."""
    return [name.strip() for each in lists for name in each.split(",")]

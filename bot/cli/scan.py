"""`locksight scan`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from bot.cli.baselining import load_baseline, save_baseline, without_known
from bot.cli.configuring import config_for_scan
from bot.cli.linking import link_tree
from bot.cli.output import warn
from bot.cli.progress import showing_progress
from bot.cli.relocating import RelocatedTree, relocated, respelling
from bot.cli.reporting import Reporting, reporting_options
from bot.cli.scope import Scope
from bot.config import Config, Paths
from bot.errors import LocksightError
from bot.git.trees import Tree
from bot.review.analysis import scan_tree
from bot.review.baseline import subtract
from bot.review.result import Result
from rules import Finding, Report, SourceTree, TooLarge, Unmatched, is_analysed


@click.command()
@click.argument("target", metavar="[DIR]", type=click.Path(path_type=Path), default=".")
@click.option("--rev", metavar="REV", help="Scan this commit instead of the files on disk.")
@click.option(
    "--baseline",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Leave out the findings that this file lists.",
)
@click.option(
    "--write-baseline",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the findings to this file, instead of printing them.",
)
@click.option(
    "--suppressions", is_flag=True, help="List the ignore markers, with their tickets, instead."
)
@reporting_options
def scan(
    target: Path,
    rev: str | None,
    baseline: Path | None,
    write_baseline: Path | None,
    suppressions: bool,
    **shared: Any,
) -> None:
    """Report every lock problem in a tree.

    DIR may also be one file, and needs neither git nor a go.mod. It is analysed together with the
    rest of its module.
    """
    reporting = Reporting(**shared)
    if suppressions and reporting.output_format not in ("text", "json", "markdown"):
        raise LocksightError("--suppressions prints text, json or markdown.")
    if sum(map(bool, (baseline, write_baseline, suppressions))) > 1:
        raise click.UsageError("Give only one of --baseline, --write-baseline and --suppressions.")
    if (reporting.diff or reporting.fix) and (write_baseline or suppressions):
        raise click.UsageError(
            "--diff and --fix go with neither --write-baseline nor --suppressions."
        )
    scope = Scope.around(target, rev)
    if reporting.fix and scope.commit:
        raise click.UsageError("--fix changes the files on disk. For a commit, use --diff.")
    shows_mends = not (write_baseline or suppressions or reporting.output_format == "concise")
    with Scanner(scope, reporting, baseline, shows_mends=shows_mends) as scanner:
        if suppressions:
            sys.exit(scanner.list_suppressions())
        result = scanner.result()
        if reporting.write_mends(result.report, lambda: nullcontext(scanner.sources()), scope.top):
            result = scanner.result_after_fixing()
        if write_baseline:
            reporting.name_unmatched(result.report)
            save_baseline(write_baseline, result.report, scope)
        else:
            reporting.finish(
                result, lambda: nullcontext(scanner.sources()), scope.top, scope.folder
            )


class Scanner(ExitStack):
    def __init__(
        self, scope: Scope, reporting: Reporting, baseline: Path | None, *, shows_mends: bool = True
    ) -> None:
        super().__init__()
        self._scope, self._reporting, self._shows_mends = scope, reporting, shows_mends
        self._entries = load_baseline(baseline) if baseline else None
        file, home = config_for_scan(scope)
        self.config: Config = reporting.config(lambda: file)
        self._home = scope.folder if reporting.config_file else home
        """Where the config's paths start."""

    def result(self) -> Result:
        """With paths from the scope's top."""
        report, scope, home = self._analyse(), self._scope, self._home
        refresh = self._reporting.no_cache
        report = relocated(report, scope.root, home)
        result = link_tree(report, self.config, home, scope.commit, refresh=refresh)
        result = replace(result, report=relocated(result.report, home, scope.top))
        if self._entries is None:
            return result
        return without_known(result, self._entries, scope, self.config.options().disabled)

    def result_after_fixing(self) -> Result:
        self._reporting = replace(self._reporting, fix=False)
        return self.result()

    def sources(self) -> SourceTree:
        return RelocatedTree(self._tree, self._scope.root, self._scope.top)

    def list_suppressions(self) -> int:
        from bot.cli.suppressions import list_suppressions

        report = self._analyse()
        return list_suppressions(
            relocated(report, self._scope.root, self._scope.folder),
            replace(self.config, paths=Paths()),  # The analysis has applied them.
            self._reporting.output_format,
            refresh=self._reporting.no_cache,
        )

    def _analyse(self) -> Report:
        try:
            return self._analyse_from_root()
        except TooLarge as error:
            if self._scope.root == self._scope.folder:
                raise
            warn(f"{error} So {self._scope.folder} is analysed without the rest of its module.")
            self._scope = replace(self._scope, root=self._scope.folder)
            return self._analyse_from_root()

    def _analyse_from_root(self) -> Report:
        mending = replace(self._reporting.mending, select=self._worth_mending)
        scope, options = self._scope, replace(self.config.options(), mending=mending)
        self._tree: Tree = self.enter_context(scope.open_tree())
        from_home, paths = respelling(scope.root, self._home), self.config.paths
        if self._home != scope.root:
            options = replace(options, reports_on=lambda path: paths(from_home(path)))
        own = [p for p in self._tree.files if p.endswith(".go") and scope.holds(p, scope.root)]
        is_unread = any(scope.holds(path, scope.root) for path in self._tree.left_out)
        if scope.target != scope.folder and not is_unread:
            _require_analysed(scope.target, own, self.config)
        if not (is_unread or own):
            warn(f"There are no Go files in {scope.target}.")
        with self._reporting.cache() as cache, showing_progress() as progress:
            report = scope.narrowed(scan_tree(self._tree, options, cache=cache, progress=progress))
        # The repository's settings may be meant for another of its modules.
        is_shared = not self._home.is_relative_to(scope.root)
        unmatched = [each for each in report.unmatched if each.suggestion or not is_shared]
        if own and not any(map(options.reports_on, own)):
            unmatched.append(Unmatched("paths", ""))
        return replace(report, unmatched=tuple(dict.fromkeys(unmatched)))

    def _worth_mending(self, findings: Sequence[Finding]) -> list[Finding]:
        """Trying a mend takes time, so it is done only for what will be printed or applied."""
        scope = self._scope
        if not (self._shows_mends or self._reporting.fix):
            return []
        own = tuple(finding for finding in findings if scope.holds(finding.path, scope.root))
        entries = [entry for entry in self._entries or () if scope.holds(entry.path, scope.top)]
        new = {f.fingerprint for f in subtract(relocated(own, scope.root, scope.top), entries)[0]}
        return [finding for finding in own if finding.fingerprint in new]


def _require_analysed(file: Path, found: list[str], config: Config) -> None:
    if not found:
        raise LocksightError(f"{file} is not in the tree that is scanned.")
    if not is_analysed(found[0], include_tests=config.tests):
        raise LocksightError(f"{file} is a test file; `tests: true` in the config includes those.")

"""`locksight action`: the step that `deploy/action/action.yml` runs."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path
from typing import Literal

import click


@click.command()
@click.option(
    "--fail-on",
    type=click.Choice(["error", "warning", "never"]),
    help="The least severity that makes the exit status 1.  [default: the config's fail_on]",
)
@click.option("--comments", type=bool, default=True, help="false posts no review threads.")
@click.option(
    "--sarif-file", type=click.Path(dir_okay=False, path_type=Path), help="Also write SARIF here."
)
@click.option("--path", type=click.Path(path_type=Path), default=".", help="What a scan covers.")
@click.option("--baseline", type=click.Path(path_type=Path), help="What a scan leaves out.")
def action(
    fail_on: Literal["error", "warning", "never"] | None,
    comments: bool,
    sarif_file: Path | None,
    path: Path,
    baseline: Path | None,
) -> None:
    """Run as a step of a GitHub Actions job.

    Reviews the job's pull request or merge group, and on any other event scans the checkout.
    """
    from bot.cli.action.events import examine_event
    from bot.cli.action.publishing import publish

    examined = examine_event(path, baseline, comments=comments)
    publish(examined, sarif_file)
    gate = replace(examined.config, fail_on=fail_on or examined.config.fail_on)
    sys.exit(int(any(map(gate.gates, examined.result.report.findings))))

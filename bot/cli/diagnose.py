"""`locksight diagnose`."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import click

import rules
from bot.cli.configuring import config_for_scan
from bot.cli.diagnosis_text import render_json, render_markdown, render_text
from bot.cli.linking import link_tree
from bot.cli.output import say
from bot.cli.questioning import analysing, tree_options
from bot.cli.relocating import relocated
from bot.cli.reporting import Reporting
from bot.cli.scope import Scope
from bot.errors import LocksightError
from bot.review.text.escape import printable
from bot.typed_text import decode

_PACKED = (b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ")


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option(
    "--repo",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    help="The program's source. Default: the current folder.",
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "markdown"]),
    default="text",
    show_default=True,
    help="Markdown is for pasting into a ticket.",
)
@tree_options
def diagnose(
    file: BinaryIO,
    repo: Path,
    rev: str | None,
    output_format: str,
    config_file: Path | None,
    no_cache: bool,
) -> None:
    """Explain a hang or a race from its dump.

    FILE holds a goroutine dump, a race report or a go-deadlock report, alone or within a log. It
    is - for standard input. The source must be what the program was built from: see --rev.
    """
    name = getattr(file, "name", "<stdin>")
    name = "standard input" if name == "<stdin>" else printable(name)
    text, scope = _read(file, name), Scope.around(repo, rev)
    reporting = Reporting(output_format, (), (), config_file, no_cache)
    found, home = config_for_scan(scope)
    config = reporting.config(lambda: found)
    # What has really happened is explained even where findings are not wanted.
    options = replace(config.options(), reports_on=rules.Options().reports_on)
    with scope.open_tree() as tree:
        with analysing(no_cache=no_cache) as (cache, progress):
            try:
                diagnosis = rules.diagnose(text, tree, options, cache=cache, progress=progress)
            except rules.BadDump as error:
                raise LocksightError(f"Cannot diagnose {name}. {printable(str(error))}") from error
        if diagnosis.mismatches:
            advice = printable(_mismatch(diagnosis.mismatches, rev))
            if all(problem.kind == "no-holder" for problem in diagnosis.problems):
                raise LocksightError(advice)
            diagnosis = replace(diagnosis, notes=(advice, *diagnosis.notes))
        findings = dict.fromkeys(f for problem in diagnosis.problems for f in problem.findings)
        report = rules.Report(tuple(findings))
        moved = relocated(report, scope.root, home)
        links = link_tree(moved, config, home, scope.commit, refresh=no_cache)
        result = replace(links, report=report)
        if output_format == "json":
            click.echo(render_json(diagnosis, result))
        else:
            render = render_text if output_format == "text" else render_markdown
            say(render(diagnosis, result, tree))
    sys.exit(int(bool(diagnosis.problems)))


def _read(file: BinaryIO, name: str) -> str:
    content = file.read(rules.MAX_DUMP_BYTES + 1)
    if len(content) > rules.MAX_DUMP_BYTES:
        raise LocksightError(
            f"Cannot diagnose {name}. It is larger than {rules.MAX_DUMP_BYTES >> 20} MiB; "
            "give only the part with the dump."
        )
    if content.startswith(_PACKED):
        raise LocksightError(
            f"Cannot diagnose {name}. It is compressed. Unpack a log first; "
            "fetch a pprof profile as text, with ?debug=2."
        )
    return decode(content)


def _mismatch(mismatches: tuple[str, ...], rev: str | None) -> str:
    source = f"The source at {rev}" if rev else "The source"
    more = f" ({len(mismatches) - 1} more like it)" if len(mismatches) > 1 else ""
    return (
        f"{source} does not match the dump: {mismatches[0]}{more}. "
        "Name the commit that the program was built from with --rev."
    )

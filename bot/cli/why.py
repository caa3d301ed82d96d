"""`locksight why`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

import click

from bot.cli.output import say
from bot.cli.questioning import analysing, options_for, tree_options
from bot.cli.relocating import relocated
from bot.cli.scope import Scope
from bot.cli.terminal import paragraphs
from bot.review.asking import Place, ask
from bot.review.text.answer import answer_lines
from bot.review.text.as_json import SCHEMA_VERSION, dump_json


@click.command()
@click.argument("question", metavar="PATH:LINE")
@click.option(
    "--repo",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    help="The folder that PATH starts from. Default: this one.",
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="json leaves nothing out, and has every trace.",
)
@tree_options
def why(
    question: str,
    repo: Path,
    output_format: str,
    rev: str | None,
    config_file: Path | None,
    no_cache: bool,
) -> None:
    """Tell what is held at a line, and why it has a finding or none.

    The end of PATH is enough if only one file has it, as in task.go:377.
    """
    place, folder = Place.parse(question), repo.resolve()
    file = folder / place.path
    if file.suffix == ".go" and file.is_file():
        # The file's own module is analysed, which in a large repository is not all of it.
        scope = Scope.around(file, rev)
        place = place._replace(path=scope.target.relative_to(scope.root).as_posix())
    else:
        scope = Scope.around(folder, rev)
    is_inside = scope.target.is_relative_to(folder) and folder.is_relative_to(scope.top)
    options = options_for(scope, config_file, folder if is_inside else scope.root)
    with scope.open_tree() as tree, analysing(no_cache=no_cache) as (cache, progress):
        answer = ask(tree, place, options, cache=cache, progress=progress)
    answer = relocated(answer, scope.root, folder)
    if output_format == "json":
        click.echo(dump_json({"schema": SCHEMA_VERSION, **asdict(answer)}))
        return
    heading, *sentences = answer_lines(answer)
    say("\n".join([heading, *(f"- {paragraphs(each, '  ').lstrip()}" for each in sentences)]))

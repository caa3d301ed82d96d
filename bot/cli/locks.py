"""`locksight locks`."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import asdict, replace
from pathlib import Path

import click

from bot.cli.locks_drawing import Drawing, as_dot, as_mermaid
from bot.cli.locks_text import render_locks, render_overview
from bot.cli.output import say, warn, warn_of_skipped
from bot.cli.questioning import analysing, options_for, tree_options
from bot.cli.relocating import relocated
from bot.cli.scope import Scope
from bot.errors import LocksightError
from bot.review.text.as_json import SCHEMA_VERSION, dump_json
from bot.review.text.escape import printable, shortened
from bot.review.text.summary import describe_unmatched
from bot.review.unread import unread_in_tree
from rules import LockMap, Skipped, map_locks

_MOST_NEAR_NAMES = 5


@click.command()
@click.argument("target", metavar="[DIR]", type=click.Path(path_type=Path), default=".")
@click.option("--lock", "name", metavar="NAME", help="Show this lock in full, and its neighbours.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "mermaid", "dot"]),
    default="text",
    show_default=True,
    help="mermaid and dot draw the order.",
)
@click.option("--all", "everything", is_flag=True, help="Leave nothing out of a text or a drawing.")
@tree_options
def locks(
    target: Path,
    name: str | None,
    output_format: str,
    everything: bool,
    rev: str | None,
    config_file: Path | None,
    no_cache: bool,
) -> None:
    """Map a tree's locks, and the order among them.

    For each lock: what it guards, who takes it, what waits under it, and who expects it held.
    DIR is analysed together with the rest of its module.
    """
    scope = Scope.around(target, rev)
    options = options_for(scope, config_file, scope.folder)
    with scope.open_tree() as tree, analysing(no_cache=no_cache) as (cache, progress):
        whole = map_locks(tree, options, cache=cache, progress=progress)
        unread = sorted((tree.left_out | unread_in_tree(tree, options)).items())
    whole = replace(whole, skipped=(*whole.skipped, *(Skipped(*each) for each in unread)))
    for unmatched in whole.unmatched:
        warn(describe_unmatched(unmatched))
    if name is None:
        chosen = [lock.name for lock in whole.locks if scope.holds(lock.path, scope.root)]
    else:
        chosen = _named(whole, name.strip("` "))
    found = relocated(_around(whole, set(chosen)), scope.root, scope.folder)
    if output_format == "json":
        click.echo(dump_json({"schema": SCHEMA_VERSION, **asdict(found)}))
        return
    warn_of_skipped(found.skipped)
    if output_format == "text":
        say((render_overview if name is None else render_locks)(found, everything=everything))
    else:
        drawing = Drawing.of(found, focus=() if name is None else chosen, everything=everything)
        say((as_dot if output_format == "dot" else as_mermaid)(drawing))


def _named(whole: LockMap, name: str) -> list[str]:
    if chosen := whole.named(name):
        return chosen
    near = [f"`{each}`" for each in whole.near(name)[:_MOST_NEAR_NAMES]] if name else []
    choices = " or ".join(filter(None, (", ".join(near[:-1]), *near[-1:])))
    hint = f"Did you mean {choices}?" if near else "`locksight locks` lists them."
    raise LocksightError(printable(f"No lock is named `{shortened(name, 100)}`. {hint}"))


def _around(whole: LockMap, chosen: Container[str]) -> LockMap:
    """These locks, the steps to and from them, and the rest of the cycles that they are in."""
    cycles = tuple(cycle for cycle in whole.cycles if any(n in chosen for n in cycle.locks))
    steps = {step for cycle in cycles for step in cycle.steps}
    return replace(
        whole,
        locks=tuple(lock for lock in whole.locks if lock.name in chosen),
        order=tuple(
            edge
            for edge in whole.order
            if edge.held in chosen or edge.taken in chosen or (edge.held, edge.taken) in steps
        ),
        cycles=cycles,
    )

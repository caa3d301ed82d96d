"""`locksight doctor`."""

from __future__ import annotations

import sys

import click

from bot.review.text.escape import printable

_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


@click.command()
def doctor() -> None:
    """Check the server's setup, and say how to mend each mistake."""
    from bot.doctor import examine

    has_errors = False
    for each in examine():
        level = click.style(each.level.ljust(7), fg=_COLOURS[each.level])
        click.echo(f"{level}  {click.style(each.topic, bold=True)}: {printable(each.finding)}")
        if each.mend:
            click.echo(f"{'':7}  {printable(each.mend)}")
        has_errors |= each.level == "error"
    sys.exit(1 if has_errors else 0)

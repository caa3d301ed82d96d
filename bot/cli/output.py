"""Printing, such that a workflow's runner takes nobody's text for a command."""

from __future__ import annotations

from collections.abc import Iterable

import click

from bot.review.text.escape import printable
from bot.review.text.summary import skipped_lines
from bot.review.text.workflow_commands import inert
from rules import Skipped


def say(text: str) -> None:
    click.echo(inert(text))


def warn(line: str) -> None:
    click.echo(inert(printable(line)), err=True)


def warn_of_skipped(skipped: Iterable[Skipped]) -> None:
    for line in skipped_lines(skipped):
        warn(line)

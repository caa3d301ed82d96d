"""Printing, such that a workflow's runner takes nobody's text for a command."""

from __future__ import annotations

import click

from bot.review.text.escape import printable
from bot.review.text.workflow_commands import inert


def say(text: str) -> None:
    click.echo(inert(text))


def warn(line: str) -> None:
    click.echo(inert(printable(line)), err=True)

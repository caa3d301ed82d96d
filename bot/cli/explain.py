"""`locksight rules` and `locksight explain`."""

from __future__ import annotations

from difflib import get_close_matches
from textwrap import dedent, indent

import click

import rules as analysis
from bot.cli.terminal import SEVERITY_COLOURS, paragraphs
from bot.errors import LocksightError
from rules import Rule


def find_rule(name: str) -> Rule:
    if name in analysis.RULES:
        return analysis.RULES[name]
    close = get_close_matches(name.lower(), analysis.RULES, n=1)
    hint = f"Did you mean {close[0]}?" if close else "`locksight rules` lists them."
    raise LocksightError(f"There is no rule named {name!r}. {hint}")


@click.command()
def rules() -> None:
    """List the rules."""
    width = max(map(len, analysis.RULES))
    for rule in analysis.RULES.values():
        name = click.style(rule.id.ljust(width), bold=True)
        severity = click.style(rule.severity.ljust(7), fg=SEVERITY_COLOURS[rule.severity])
        click.echo(f"{name}  {severity}  {rule.summary}")


@click.command()
@click.argument("name", metavar="RULE")
def explain(name: str) -> None:
    """Explain one rule, with a bad and a good example."""
    rule = find_rule(name)
    severity = click.style(rule.severity, fg=SEVERITY_COLOURS[rule.severity])
    blocks = (
        f"{click.style(rule.id, bold=True)} ({severity})\n{paragraphs(rule.summary)}",
        paragraphs(rule.harm),
        f"{click.style('Bad', fg='red', bold=True)}\n\n{_example(rule.bad)}",
        f"{click.style('Good', fg='green', bold=True)}\n\n{_example(rule.good)}",
        f"{click.style('Limits', bold=True)}\n\n{paragraphs(rule.limits)}",
    )
    click.echo("\n\n".join(blocks))


def _example(source: str) -> str:
    return indent(dedent(source).strip().expandtabs(4), "    ")

"""`locksight demo`."""

from __future__ import annotations

import click


@click.command()
@click.option("--no-wait", is_flag=True, help="Exit when the story is over.")
def demo(no_wait: bool) -> None:
    """Watch the real server review a made-up pull request, offline."""
    from bot.demo.show import run_demo

    run_demo(wait=not no_wait)

"""Progress on standard error, once the work has gone on for long enough to need it."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from rules import Progress

_ERASE_LINE = "\r\x1b[K"
_BAR_WIDTH = 24


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """A bar on a terminal, a line now and then in a log. No thread: the analysis may fork."""
    interactive = sys.stderr.isatty()
    due = time.monotonic() + (0.5 if interactive else 10)
    drawn = False

    def show(stage: str, done: int, total: int) -> None:
        nonlocal due, drawn
        if (now := time.monotonic()) < due:
            return
        if interactive:
            bar = "━" * (_BAR_WIDTH * min(done, total) // max(total, 1))
            sys.stderr.write(f"{_ERASE_LINE}{bar:·<{_BAR_WIDTH}} {stage} {done}/{total}")
            sys.stderr.flush()
            due, drawn = now + 0.1, True
        else:
            click.echo(f"{stage}: {done}/{total}", err=True)
            due = now + 10

    try:
        yield show
    finally:
        if drawn:
            sys.stderr.write(_ERASE_LINE)

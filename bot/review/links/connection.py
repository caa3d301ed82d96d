"""Opens the tracker with its cache."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bot.deadline import Deadline
from bot.jira.client import Jira
from bot.jira.tracker import Tracker
from bot.jira.transport import Transport
from bot.store.cache import AnalysisCache

_MAX_CACHE_BYTES = 64 * 2**20


@contextmanager
def open_jira(
    tracker: Tracker, cache_dir: Path, deadline: Deadline, *, refresh: bool = False
) -> Iterator[Jira]:
    with AnalysisCache(cache_dir / "jira", _MAX_CACHE_BYTES) as cache:
        yield Jira(tracker, Transport(tracker, cache, deadline, refresh=refresh))

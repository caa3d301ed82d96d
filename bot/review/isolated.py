"""Runs the analysis in a process of its own, so that no input can take the worker down."""

from __future__ import annotations

import gc
import os
import pickle
import re
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from bot.errors import LocksightError, TemporaryError
from bot.git.clones import FetchedChange
from bot.git.process import DiskFull
from bot.review.analysis import review_change
from bot.store.cache import AnalysisCache
from rules import Cache, Options, Report, TooLarge

T = TypeVar("T")
Task = Callable[[FetchedChange, Options, Cache], T]
"""It returns anything but a string, which stands for a failure."""

# As Python, git and tree-sitter each put it.
_OUT_OF_MEMORY = re.compile("MemoryError|out of memory|(cannot|failed to) (re)?allocate", re.I)
_OUT_OF_ROOM = re.compile("No space left on device|Disk quota exceeded|No usable temporary dir")


@dataclass(frozen=True)
class Limits:
    seconds: int
    memory_mib: int


def review_isolated(
    change: FetchedChange, options: Options, cache_dir: Path, limits: Limits
) -> Report:
    return run_isolated(review_fetched, change, options, cache_dir, limits)


def review_fetched(change: FetchedChange, options: Options, cache: Cache) -> Report:
    return review_change(change.repository, change.merge_base, change.head, options, cache=cache)


def run_isolated(
    task: Task[T], change: FetchedChange, options: Options, cache_dir: Path, limits: Limits
) -> T:
    """`task` and `options` are pickled, so they can hold no lambda or closure."""
    request = pickle.dumps((task, change, options, cache_dir, limits))
    with subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import _answer; _answer()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={name: value for name, value in os.environ.items() if "LOCKSIGHT_" not in name},
        start_new_session=True,
    ) as child:
        try:
            reply, complaint = child.communicate(request, limits.seconds)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            raise LocksightError(f"The analysis took more than {limits.seconds} s.") from None
    if child.returncode == -signal.SIGTERM:  # A service manager stops all of a service's processes.
        raise TemporaryError("The analysis was stopped from outside.")
    outcome: T | str = (
        _cause_of_death(child.returncode, complaint) if child.returncode else pickle.loads(reply)
    )
    if not isinstance(outcome, str):
        return outcome
    if _OUT_OF_ROOM.search(outcome):
        raise DiskFull
    if _OUT_OF_MEMORY.search(outcome):
        raise LocksightError(f"The analysis needed more than {limits.memory_mib} MiB of memory.")
    # The clone was damaged or deleted meanwhile, and the next attempt's fetch mends that.
    raise (TemporaryError if outcome.startswith("git ") else LocksightError)(outcome)


def _cause_of_death(status: int, complaint: bytes) -> str:
    last_words = complaint.decode(errors="replace").strip().rpartition("\n")[2][:300]
    if status < 0 and not last_words:
        return f"The analysis was ended by {signal.Signals(-status).name}, perhaps for its memory."
    return f"The analysis crashed: {last_words}"


def _answer() -> None:
    import resource  # Windows lacks it, and the command line loads this module there.

    gc.disable()
    task, change, options, cache_dir, limits = pickle.load(sys.stdin.buffer)
    # This process outlives a worker that is killed, so it keeps a clock of its own.
    signal.signal(signal.SIGALRM, lambda *_: os.killpg(os.getpid(), signal.SIGKILL))
    signal.alarm(limits.seconds + 5)
    usual = resource.getrlimit(resource.RLIMIT_DATA)
    with suppress(ValueError, OSError):  # A lower limit is in force already.
        resource.setrlimit(resource.RLIMIT_DATA, (limits.memory_mib * 2**20, usual[1]))
    try:
        with AnalysisCache(cache_dir) as cache:
            outcome = task(change, options, cache)
    except (LocksightError, TooLarge) as error:
        outcome = str(error)
    finally:  # Printing a MemoryError takes memory too.
        resource.setrlimit(resource.RLIMIT_DATA, usual)
    pickle.dump(outcome, sys.stdout.buffer)
    gc.freeze()  # Or the exit would first collect the analysis's millions of objects.

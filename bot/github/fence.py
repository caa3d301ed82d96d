"""Lets a worker stop a running job's requests: it may have been taken over, or told to pause."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_guards: ContextVar[tuple[tuple[Callable[[], None], bool], ...]] = ContextVar("guards", default=())


@contextmanager
def fenced(guard: Callable[[], None], *, reads_too: bool = False) -> Iterator[None]:
    """`guard` runs before each request that could change something, and raises to prevent it."""
    reset = _guards.set((*_guards.get(), (guard, reads_too)))
    try:
        yield
    finally:
        _guards.reset(reset)


def check_before(verb: str) -> None:
    for guard, reads_too in _guards.get():
        if reads_too or verb != "GET":
            guard()

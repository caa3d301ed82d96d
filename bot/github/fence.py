"""Lets a worker stop a job from writing to GitHub once another worker may have taken it over."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_guard: ContextVar[Callable[[], None] | None] = ContextVar("write_guard", default=None)


@contextmanager
def fenced(guard: Callable[[], None]) -> Iterator[None]:
    """`guard` runs before each request that could change something, and raises to prevent it."""
    reset = _guard.set(guard)
    try:
        yield
    finally:
        _guard.reset(reset)


def check_before(verb: str) -> None:
    if verb != "GET" and (guard := _guard.get()):
        guard()

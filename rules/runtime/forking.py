"""Puts a second core to work, on data that a forked process inherits instead of receiving it.

A process pool does not fit: it runs threads in the parent, which makes the next fork unsafe, and a
review forks for the head's rules while the base's process is still at work.
"""

from __future__ import annotations

import os
import pickle
import signal
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, Concatenate, Generic, NoReturn, ParamSpec, Self, TypeVar

Item = TypeVar("Item")
Subject = TypeVar("Subject")
Answer = TypeVar("Answer")
Arguments = ParamSpec("Arguments")
_KILLED = "A process of the analysis was killed. It may have run out of memory."


def usable_cores() -> int:
    """One where forking is impossible, or unsafe because another thread may hold a lock."""
    if not hasattr(os, "fork") or threading.active_count() > 1:
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def shares(sizes: Mapping[Item, int], count: int) -> list[list[Item]]:
    """Splits work into parts of nearly equal size."""
    parts: list[list[Item]] = [[] for _ in range(count)]
    loads = [0] * count
    for item in sorted(sizes, key=lambda item: -sizes[item]):
        lightest = loads.index(min(loads))
        parts[lightest].append(item)
        loads[lightest] += sizes[item]
    return parts


class Aside(Generic[Subject]):
    """Answers questions about `subject`: in a forked copy meanwhile, or else here on demand."""

    def __init__(self, subject: Subject, *, fork: bool) -> None:
        self._subject = subject
        self._child = 0
        self._awaited: deque[list[Any]] = deque()
        if not fork:
            return
        questions, answers = os.pipe(), os.pipe()
        self._child = os.fork()
        incoming, outgoing = (answers, questions) if self._child else (questions, answers)
        os.close(incoming[1])
        os.close(outgoing[0])
        self._incoming, self._outgoing = os.fdopen(incoming[0], "rb"), os.fdopen(outgoing[1], "wb")
        if not self._child:
            self._serve()

    @property
    def is_forked(self) -> bool:
        return bool(self._child)

    def ask(
        self,
        question: Callable[Concatenate[Subject, Arguments], Answer],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Callable[[], Answer]:
        """Returns at once, with a function that waits for the answer."""
        if not self._child:
            return cache(partial(question, self._subject, *args, **kwargs))
        with suppress(BrokenPipeError):  # Waiting for the answer says why.
            self._send(pickle.dumps((question, args, kwargs)))
        slot: list[Any] = []
        self._awaited.append(slot)
        return partial(self._wait, slot)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._child:
            os.kill(self._child, signal.SIGKILL)
            os.waitpid(self._child, 0)
            self._incoming.close()
            with suppress(BrokenPipeError):
                self._outgoing.close()

    def _wait(self, slot: list[Any]) -> Any:
        while not slot:
            try:
                self._awaited.popleft().append(pickle.load(self._incoming))
            except (EOFError, pickle.UnpicklingError):
                raise ChildProcessError(_KILLED) from None
        if isinstance(slot[0], BaseException):
            raise slot[0]
        return slot[0]

    def _send(self, message: bytes) -> None:
        self._outgoing.write(message)
        self._outgoing.flush()

    def _serve(self) -> NoReturn:
        """Ends when the parent does, as the pipe then closes."""
        try:
            # A long answer fills the pipe until it is wanted, which must not hold up the next.
            answers: SimpleQueue[bytes] = SimpleQueue()
            threading.Thread(target=self._deliver, args=(answers,)).start()
            while True:
                question, args, kwargs = pickle.load(self._incoming)
                try:
                    answers.put(pickle.dumps(question(self._subject, *args, **kwargs)))
                except Exception as error:
                    answers.put(pickle.dumps(error))
        finally:
            os._exit(0)

    def _deliver(self, answers: SimpleQueue[bytes]) -> NoReturn:
        try:
            while True:
                self._send(answers.get())
        finally:
            os._exit(0)


class Tickets:
    """A number of turns, each of which goes to whichever of the forked processes asks first."""

    def __init__(self, count: int) -> None:
        self._left, filling = os.pipe()
        os.write(filling, bytes(count))
        os.close(filling)

    def take(self) -> bool:
        return bool(os.read(self._left, 1))

    def close(self) -> None:
        os.close(self._left)

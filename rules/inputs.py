"""What an analysis is given."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from rules.report import Finding, Severity

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and the steps in all."""


def is_source(path: str) -> bool:
    """Whether the analysis may want this file."""
    return path.endswith(".go") or path.rpartition("/")[2] == "go.mod"


class SourceTree(Protocol):
    @property
    def files(self) -> Mapping[str, str]:
        """The git blob id of each regular file that `is_source`, by its path from the root."""

    def read(self, path: str) -> bytes: ...


class Cache(Protocol):
    """Keeps bytes under a key of letters, digits and dashes. It may forget at any time."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, value: bytes) -> None: ...


def _everywhere(path: str) -> bool:
    return True


@dataclass(frozen=True)
class Mending:
    select: Callable[[Sequence[Finding]], Iterable[Finding]] = tuple
    """Picks the findings that mends are wanted for."""
    together: bool = False
    """They will all be applied: try for longer, and offer only those that also pass as a set."""


@dataclass(frozen=True)
class Options:
    disabled: frozenset[str] = frozenset()
    severities: Mapping[str, Severity] = field(default_factory=dict)
    """Replaces the severity of a rule's errors and warnings; notes stay notes."""
    reports_on: Callable[[str], bool] = _everywhere
    """Whether findings in a file are wanted. Other files are still read."""
    include_tests: bool = False
    min_wait_seconds: float = 1.0
    """A wait that is known to be shorter is only a note."""
    blocking_calls: tuple[str, ...] = ()
    """More calls that block, as `import/path.Func` or `import/path.Type.Method`; `*` matches."""
    lock_types: tuple[str, ...] = ()
    """More mutex types from dependencies, as `import/path.Type`."""
    lock_order: tuple[tuple[str, ...], ...] = ()
    """Chains of locks' names, each from the outermost to the innermost."""
    mending: Mending = Mending()

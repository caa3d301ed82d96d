"""What a repository can configure. The fields' docstrings become the JSON Schema's descriptions."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, ClassVar, Literal

from rules import SEVERITY_RANK, Finding, Options

_QUALIFIED_NAME = r"^[^\s()]+\.[^\s()/]+$"
_BEFORE = r" *(?:<|->|→) *"
_CHAIN_OF_LOCKS = rf"^[^\s()<>→,]+(?:{_BEFORE}[^\s()<>→,]+)*$"


def _list_of(pattern: str) -> Any:
    return field(default=(), metadata={"json_schema_extra": {"items": _text_like(pattern)}})


def _text_like(pattern: str) -> dict[str, str]:
    return {"type": "string", "pattern": pattern}


class _Section:
    __pydantic_config__: ClassVar[Any] = {"extra": "forbid", "use_attribute_docstrings": True}


@lru_cache(maxsize=256)
def matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns).match_file


@dataclass(frozen=True)
class Paths(_Section):
    """Where findings are wanted, as .gitignore patterns. Other files are still read."""

    include: tuple[str, ...] = ()
    """Report only on these. Default: everything."""
    exclude: tuple[str, ...] = ()
    """Never report on these."""

    def __call__(self, path: str) -> bool:
        if self.include and not matcher(self.include)(path):
            return False
        return not (self.exclude and matcher(self.exclude)(path))


@dataclass(frozen=True)
class Pin(_Section):
    """An issue to link from every finding with one of the rules, in one of the paths."""

    issue: str = field(metadata={"pattern": r"^[A-Z][A-Z0-9_]*-[1-9][0-9]{0,8}$"})
    """The issue's key."""
    rules: tuple[str, ...] = ()
    """Default: any rule."""
    paths: tuple[str, ...] = ()
    """As .gitignore patterns. Default: any path."""

    def applies_to(self, finding: Finding) -> bool:
        has_rule = not self.rules or finding.rule in self.rules
        return has_rule and Paths(include=self.paths)(finding.path)


@dataclass(frozen=True)
class Jira(_Section):
    """Which issues are linked. Only the server's operator names the tracker's address."""

    projects: tuple[str, ...] = _list_of(r"^[A-Z][A-Z0-9_]*$")
    """The keys of this repository's projects. Default: the server's."""
    pinned: tuple[Pin, ...] = ()
    """Issues that are always linked from certain findings."""


@dataclass(frozen=True)
class Config(_Section):
    """Locksight's settings for one repository."""

    rules: dict[str, Literal["off", "on", "error", "warning", "note"]] = field(default_factory=dict)
    """Switches a rule off, or replaces the severity of its errors and warnings."""
    paths: Paths = Paths()
    tests: bool = False
    """Review _test.go files too."""
    drafts: bool = False
    """Review draft pull requests without being asked."""
    comments: bool = True
    """False posts no review comments: the check run alone reports."""
    max_comments: int = field(default=10, metadata={"ge": 0, "le": 50})
    """The most comments in one review. The rest are in the check run."""
    fail_on: Literal["never", "error", "warning"] = "never"
    """The least severity that fails the check run."""
    min_wait_seconds: float = field(default=1.0, metadata={"ge": 0, "allow_inf_nan": False})
    """A wait under a lock that is known to be shorter is only a note."""
    blocking_calls: tuple[str, ...] = _list_of(_QUALIFIED_NAME)
    """More calls that block, as import/path.Func or import/path.Type.Method; * matches anything."""
    lock_types: tuple[str, ...] = _list_of(_QUALIFIED_NAME)
    """More mutex types from dependencies, as import/path.Type."""
    jira: Jira = Jira()
    lock_order: tuple[str, ...] = _list_of(_CHAIN_OF_LOCKS)
    """Locks from the outermost to the innermost: a list of names, or of chains like A.mu < B.mu."""

    @property
    def lock_chains(self) -> tuple[tuple[str, ...], ...]:
        chains = tuple(tuple(re.split(_BEFORE, item)) for item in self.lock_order)
        return (self.lock_order,) if chains and all(len(c) == 1 for c in chains) else chains

    @property
    def is_gate(self) -> bool:
        return self.fail_on != "never"

    def gates(self, finding: Finding) -> bool:
        if self.fail_on == "never":
            return False
        return SEVERITY_RANK[finding.severity] <= SEVERITY_RANK[self.fail_on]

    def options(self) -> Options:
        return Options(
            disabled=frozenset(rule for rule, level in self.rules.items() if level == "off"),
            severities={r: level for r, level in self.rules.items() if level in SEVERITY_RANK},
            reports_on=self.paths,
            include_tests=self.tests,
            min_wait_seconds=self.min_wait_seconds,
            blocking_calls=self.blocking_calls,
            lock_types=self.lock_types,
            lock_order=self.lock_chains,
        )

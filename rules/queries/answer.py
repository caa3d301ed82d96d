"""What `why` returns. As in a finding, names in prose stand in `backticks`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from rules.report import Finding, Reason, Step


@dataclass(frozen=True, slots=True)
class Held:
    lock: str
    spelling: str
    """As its holder writes it, which tells whose lock it is."""
    mode: Literal["write", "read"]
    by: Literal["function", "caller", "contract"]
    """`contract`: no caller is in the tree, but the function asks for the lock or releases it."""
    always: bool
    """On every path to the line, from every caller in the tree."""
    holder: str
    trace: tuple[Step, ...]
    through: tuple[str, ...] = ()
    """The functions between the holder and this one."""
    indirect: bool = False
    """A call on the way has several possible targets."""


@dataclass(frozen=True, slots=True)
class Runner:
    """A function at the bottom of a stack that can run the line."""

    kind: Literal["goroutine", "callback", "main", "init", "library", "outside"]
    function: str
    path: str
    line: int
    """Of a goroutine's `go`; else where the function is declared."""
    started_by: str | None = None
    """The function with the `go`, or the library's function that is given a callback."""
    once: bool = False
    """An object has only one such goroutine at a time."""


@dataclass(frozen=True, slots=True)
class GuardedUse:
    """The line uses a field under the lock that guards it."""

    field: str
    write: bool
    lock: str


@dataclass(frozen=True, slots=True)
class Unreported:
    finding: Finding
    cause: str
    """One sentence."""


@dataclass(frozen=True, slots=True)
class Cleared:
    rule: str
    suspicion: str
    reasons: tuple[Reason, ...]


@dataclass(frozen=True, slots=True)
class Answer:
    path: str
    line: int
    function: str | None = None
    in_closure: bool = False
    as_on_line: int | None = None
    """If the line runs nothing that is followed: the nearest that does, whose locks are given."""
    declares: tuple[str, ...] = ()
    """Outside functions: sentences about the lock or the guarded field that it declares."""
    held: tuple[Held, ...] = ()
    """As the line begins. The surest first."""
    takes: tuple[str, ...] = ()
    """The locks that the line takes, itself or in what it surely calls."""
    releases: tuple[str, ...] = ()
    goroutines: tuple[Runner, ...] = ()
    guarded: tuple[GuardedUse, ...] = ()
    findings: tuple[Finding, ...] = ()
    """Those of a scan that stand on the line, or whose trace passes it."""
    unreported: tuple[Unreported, ...] = ()
    cleared: tuple[Cleared, ...] = ()
    unknown: tuple[str, ...] = ()
    """Sentences."""
    is_followed: bool = True
    """False if the locks at the line could not be worked out, so that `held` says nothing."""

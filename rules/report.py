"""What an analysis returns.

Prose fields are plain text in which names stand in `backticks`. They hold no other markup.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "note"]
ReasonKind = Literal["proof", "convention", "statistic", "budget"]
SEVERITY_RANK: dict[Severity, int] = {"error": 0, "warning": 1, "note": 2}


@dataclass(frozen=True, slots=True)
class Step:
    """One place on the path to a fault."""

    path: str
    line: int
    note: str


@dataclass(frozen=True, slots=True)
class Reason:
    """Why a fault is hidden, or is reported with less or more weight than its rule's own."""

    code: str
    kind: ReasonKind
    text: str
    """One plain sentence."""
    path: str
    line: int


@dataclass(frozen=True, slots=True)
class Waiter:
    """A function that needs the lock, and another lock that is held while it waits."""

    function: str
    path: str
    line: int
    holding: str | None = None


@dataclass(frozen=True, slots=True)
class Suggestion:
    """A mend that changes only one line: `text` replaces the whole of it."""

    path: str
    line: int
    text: str


@dataclass(frozen=True, slots=True, order=True)
class Edit:
    """From `line` on, the lines `removed` give way to those `added`. None has a line ending."""

    path: str
    line: int
    removed: tuple[str, ...]
    added: tuple[str, ...]

    @property
    def end_line(self) -> int:
        """The last that it removes; for a mere insertion, the line before."""
        return self.line + len(self.removed) - 1


@dataclass(frozen=True, slots=True)
class Mend:
    """Edits of one file, with which the analysis lost the finding and found nothing new."""

    title: str
    edits: tuple[Edit, ...]
    newline: str = "\n"
    """How the file ends its lines."""

    @property
    def is_text(self) -> bool:
        """False if its lines hold bytes that are not UTF-8, which stand there as surrogates."""
        rows = (row for edit in self.edits for row in (*edit.removed, *edit.added))
        return not any("\udc80" <= character <= "\udcff" for row in rows for character in row)


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    severity: Severity
    path: str
    line: int
    function: str
    lock: str
    message: str
    """One sentence: the comment's headline."""
    fingerprint: str
    detail: str = ""
    """The evidence, in a short paragraph."""
    advice: str = ""
    wait_seconds: float | None = None
    trace: tuple[Step, ...] = ()
    waiters: tuple[Waiter, ...] = ()
    acquired: Step | None = None
    """Where the lock is taken, if it is."""
    call: str | None = None
    """The blocking call as the source spells it, such as `retry.OnError`."""
    cycle: tuple[tuple[str, str, str], ...] = ()
    """The edges of a lock-order cycle: held lock, taken lock, function."""
    suggestion: Suggestion | None = None
    comments: tuple[str, ...] = ()
    """Source comments at the lock, the fault and the function: untrusted text."""
    aliases: tuple[str, ...] = ()
    """Weaker fingerprints, best first, that also survive renaming or extracting the function.

    To follow a finding between two runs, pair equal fingerprints first, then pair what is left
    one to one by a shared alias.
    """
    reasons: tuple[Reason, ...] = ()
    """Why it has this severity. A note has at least one."""
    mend: Mend | None = None

    def passes(self, path: str, line: int) -> bool:
        """Whether it stands on a line, or its trace goes through it."""
        places = ((step.path, step.line) for step in self.trace)
        return (path, line) in ((self.path, self.line), *places)


@dataclass(frozen=True, slots=True)
class Suppression:
    """An ignore marker in the source."""

    path: str
    line: int
    function: str
    marker: str
    rules: tuple[str, ...]
    """Empty when the marker covers every rule."""
    reason: str
    """The marker's own text and the comment above it, where tickets are named: untrusted."""
    added: bool = False
    """In a review: the change adds this marker."""


@dataclass(frozen=True, slots=True)
class Suppressed:
    finding: Finding
    by: Suppression


@dataclass(frozen=True, slots=True)
class Skipped:
    """Something that was not analysed, and so is not known to be clean."""

    path: str
    reason: str


@dataclass(frozen=True, slots=True)
class RegionChange:
    """How a change moves one function's hold on one lock."""

    path: str
    line: int
    function: str
    lock: str
    change: str
    """One of: added, removed, widened, narrowed, split, merged, upgraded, downgraded."""


@dataclass(frozen=True, slots=True)
class Unmatched:
    """An entry of `blocking_calls`, `lock_types` or `lock_order` that names nothing in the tree.

    The setting `paths`, with no value, means that findings are wanted in no file at all.
    """

    setting: str
    value: str
    suggestion: str | None = None


@dataclass(frozen=True, slots=True)
class Report:
    findings: tuple[Finding, ...] = ()
    """Worst first. In a review, only what the change introduces."""
    skipped: tuple[Skipped, ...] = ()
    suppressed: tuple[Suppressed, ...] = ()
    suppressions: tuple[Suppression, ...] = ()
    """Every marker in the tree (the head, in a review)."""
    fixed: tuple[Finding, ...] = ()
    """In a review: the base's findings that are gone, at the base's lines."""
    regions: tuple[RegionChange, ...] = ()
    unmatched: tuple[Unmatched, ...] = ()

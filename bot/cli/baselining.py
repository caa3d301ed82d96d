"""`scan --baseline` and `--write-baseline`. Every path here is spelt from the scope's top."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from bot.cli.output import warn, warn_of_skipped
from bot.cli.scope import Scope
from bot.review.baseline import Comparison, Entry, read_baseline, subtract, write_baseline
from bot.review.result import Result
from bot.review.text.summary import counted
from rules import Report


def load_baseline(file: Path) -> list[Entry]:
    return read_baseline(file.read_bytes(), str(file))


def save_baseline(file: Path, report: Report, scope: Scope) -> None:
    """A scan of one part renews that part's entries, and keeps the others."""
    earlier = load_baseline(file) if scope.target != scope.top and file.is_file() else []
    kept = [entry for entry in earlier if not scope.holds(entry.path, scope.top)]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(write_baseline([*kept, *map(Entry.of, report.findings)]))
    warn_of_skipped(report.skipped)
    warn(f"Wrote {counted(len(report.findings), 'finding')} to {file}.")


def without_known(
    result: Result, entries: list[Entry], scope: Scope, disabled: frozenset[str]
) -> Result:
    report = result.report
    in_scope = [entry for entry in entries if scope.holds(entry.path, scope.top)]
    new, unused = subtract(report.findings, in_scope)
    unread = {skipped.path for skipped in report.skipped}
    stale = tuple(e for e in unused if e.rule not in disabled and e.path not in unread)
    for entry in stale:
        inside = entry.function and f" in {entry.function}"
        warn(f"In the baseline, but no longer found: {entry.path}: {entry.rule}{inside}")
    comparison = Comparison(len(report.findings) - len(new), stale)
    return replace(result, report=replace(report, findings=new), baseline=comparison)

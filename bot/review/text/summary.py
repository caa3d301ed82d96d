"""A whole report in words and as Markdown."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate

from bot.review.baseline import Comparison
from bot.review.result import Result
from bot.review.text.comment import render_finding
from bot.review.text.escape import code, prose, shortened
from rules import SEVERITY_RANK, Finding, Report, Skipped, Unmatched

_MAX_SKIPPED_LISTED = 20
_MAX_REASONS_OF_A_FILE = 2
_MAX_NAME = 200
_DIVIDER = "\n\n---\n\n"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def tally(findings: Iterable[Finding]) -> str:
    """Such as "1 error, 2 warnings"."""
    counts = Counter(finding.severity for finding in findings)
    return ", ".join(counted(counts[level], level) for level in SEVERITY_RANK if counts[level])


def verdict(report: Report, baseline: Comparison | None = None) -> str:
    """One line, which never calls clean what was not analysed."""
    known = baseline.known if baseline else 0
    parts = [tally(report.findings) or f"No {'new ' if known else ''}lock problems found"]
    if known:
        parts.append(f"{known} in the baseline")
    if report.fixed:
        parts.append(f"{len(report.fixed)} fixed")
    if report.suppressed:
        parts.append(f"{len(report.suppressed)} ignored in the source")
    if report.skipped:
        files = counted(len({skipped.path for skipped in report.skipped}), "file")
        parts.append(f"{files} not fully analysed")
    return f"{'; '.join(parts)}."


def describe_unmatched(unmatched: Unmatched) -> str:
    if unmatched.setting == "paths":
        return "`paths` leaves out every Go file, so nothing can be reported."
    value, meant = (shortened(n, _MAX_NAME) for n in (unmatched.value, unmatched.suggestion or ""))
    hint = f" Did you mean `{meant}`?" if meant else ""
    return f"`{value}` in `{unmatched.setting}` matches nothing in the analysed code.{hint}"


def render_markdown(result: Result, max_bytes: float = math.inf) -> str:
    """`max_bytes` bounds the findings' text; the worst come first."""
    report = result.report
    findings = [render_finding(finding, result) for finding in report.findings]
    sizes = accumulate(len(f"{text}{_DIVIDER}".encode()) for text in findings)
    fitting = sum(size <= max_bytes for size in sizes)
    surplus = len(findings) - fitting
    sections = [
        f"### Locksight\n\n{verdict(report, result.baseline)}",
        *findings[:fitting],
        f"There is no room here for {surplus} more." if surplus else "",
        render_skipped(report.skipped),
    ]
    return _DIVIDER.join(section for section in sections if section)


def one_per_file(skipped: Iterable[Skipped]) -> list[Skipped]:
    """A broken file has a reason for each declaration, which would crowd other files off a list."""
    reasons: dict[str, dict[str, None]] = {}
    for each in skipped:
        reasons.setdefault(each.path, {})[each.reason] = None
    files = []
    for path, distinct in reasons.items():
        shown = [*distinct][:_MAX_REASONS_OF_A_FILE]
        if surplus := len(distinct) - len(shown):
            shown.append(f"and {surplus} more")
        files.append(Skipped(path, "; ".join(shown)))
    return files


def skipped_lines(skipped: Iterable[Skipped]) -> list[str]:
    return [f"not analysed: {each.path}: {each.reason}" for each in one_per_file(skipped)]


def render_skipped(parts: Sequence[Skipped]) -> str:
    if not (skipped := one_per_file(parts)):
        return ""
    lines = [f"- {code(s.path)}: {prose(s.reason[:300])}" for s in skipped[:_MAX_SKIPPED_LISTED]]
    if len(skipped) > len(lines):
        lines.append(f"- and {len(skipped) - len(lines)} more")
    listing = "\n".join(lines)
    return f"<details><summary>Not analysed ({len(skipped)})</summary>\n\n{listing}\n\n</details>"

"""The check run's conclusion and text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from bot.config import Config, ConfigError
from bot.github.checks import MAX_SUMMARY_BYTES, Annotation, Conclusion, Outcome
from bot.review.comments.reconcile import Discussion
from bot.review.text.comment import place, reason_lines, render_finding
from bot.review.text.escape import code, link, plain, printable, prose, shortened
from bot.review.text.posts import short_id
from bot.review.text.summary import counted, describe_unmatched, one_per_file, tally
from bot.review.verdict import Verdict
from rules import Finding

_MAX_LIST_BYTES = 6000
_MAX_LINE = 300


@dataclass(frozen=True)
class ConfigTrouble:
    proposed: ConfigError | None = None
    """In the file as the change leaves it."""
    standing: ConfigError | None = None
    """In the base's file, which the change does not mend."""
    is_edited: bool = False


def reviewed(
    verdict: Verdict, discussion: Discussion, trouble: ConfigTrouble, details_url: str
) -> Outcome:
    footer = ["`/locksight help` lists the commands"]
    if details_url:
        footer.append(link("Audit log", details_url))
    above = [
        *_config_sections(trouble),
        _gate(verdict),
        _listing("Findings", (_open_line(f, verdict, discussion) for f in verdict.open), 3),
        *_other_lists(verdict, discussion),
    ]
    text, last = "\n\n".join(filter(None, above)), f"<sub>{' · '.join(footer)}</sub>"
    uncommented = [f for f in verdict.open if f.fingerprint not in discussion.urls]
    for finding in uncommented:
        section = f"\n\n---\n\n{render_finding(finding, verdict.result)}"
        if len(f"{text}{section}\n\n{last}".encode()) > MAX_SUMMARY_BYTES:
            break
        text += section
    return Outcome(
        _conclusion(verdict, trouble),
        _title(verdict, trouble),
        f"{text or 'This change introduces no lock problem.'}\n\n{last}",
        [*_config_annotations(trouble), *map(_annotation, uncommented)],
    )


def failed(cause: str, config: Config | None, *, is_temporary: bool) -> Outcome:
    """A required check passes when it is neutral. With no config, it may well be a gate."""
    conclusion: Conclusion = "neutral" if config and not config.is_gate else "failure"
    again = "Locksight tries again by itself. " if is_temporary else ""
    summary = (
        f"{prose(cause[:1000])}\n\nThis change was not checked. {again}"
        "To try now, press Re-run or comment `/locksight rerun`."
    )
    return Outcome(conclusion, "The review could not be done", summary)


def waiting_for_ready(config: Config) -> Outcome:
    summary = "Mark it ready for review, or comment `/locksight rerun` to have it reviewed now."
    conclusion: Conclusion = "action_required" if config.is_gate else "skipped"
    return Outcome(conclusion, "Not reviewed: this is a draft", summary)


def superseded() -> Outcome:
    return Outcome("cancelled", "Superseded", "The pull request moved on during this review.")


def overruled(own: Outcome, conclusion: Conclusion, number: int, url: str) -> Outcome:
    """By another pull request with the same head."""
    preface = (
        f"{link(f'Pull request {number}', url)} has the same head, and a commit has only one "
        f"check. Its result, {code(conclusion)}, is stricter than this one's, "
        f"{code(own.conclusion)}, and counts until it is mended or closed.\n\n"
    )
    summary = (preface + own.summary).encode()[:MAX_SUMMARY_BYTES].decode(errors="ignore")
    title = f"{own.title}; {conclusion.replace('_', ' ')} in #{number}, which has the same head"
    return replace(own, conclusion=conclusion, title=title, summary=summary)


def _conclusion(verdict: Verdict, trouble: ConfigTrouble) -> Conclusion:
    if verdict.blocking or trouble.proposed or trouble.standing:
        return "failure"
    return "neutral" if verdict.undecided or verdict.result.report.skipped else "success"


def _title(verdict: Verdict, trouble: ConfigTrouble) -> str:
    skipped = {each.path for each in verdict.result.report.skipped}
    error = trouble.proposed or trouble.standing
    parts = (
        f"{error.source} is not valid" if error else "",
        tally(verdict.open),
        f"{len(verdict.hidden)} hidden by new ignores" if verdict.hidden else "",
        f"{len(verdict.dismissed)} dismissed" if verdict.dismissed else "",
        f"{counted(len(skipped), 'file')} not fully analysed" if skipped else "",
    )
    return "; ".join(filter(None, parts)) or "No lock problems found"


def _gate(verdict: Verdict) -> str:
    if not verdict.undecided:
        return ""
    how = (
        "Someone with write access can dismiss a finding with `/locksight ignore REASON` in its "
        "thread, or `/locksight ignore ID REASON` in the conversation."
    )
    if not verdict.blocking:
        return f"Advisory: no finding here blocks merging. {how}"
    count = counted(len(verdict.blocking), "finding")
    return (
        f"**{count} must be fixed or dismissed** (`fail_on: {verdict.config.fail_on}`); "
        f"resolving a thread does not clear one. {how}"
    )


def _config_sections(trouble: ConfigTrouble) -> Iterator[str]:
    if error := trouble.proposed or trouble.standing:
        whose = "This change's" if trouble.proposed else "The base branch's"
        problems = (f"Line {line}: {prose(problem)}" for line, problem in error.problems)
        yield _listing(f"{whose} `{error.source}` is not valid", problems)
    if trouble.standing:
        yield "Until it is mended, the default rules apply and no comment is posted."
    elif trouble.is_edited and not trouble.proposed:
        yield "The edit to the configuration is valid, and applies once it is merged."


def _config_annotations(trouble: ConfigTrouble) -> Iterator[Annotation]:
    if error := trouble.proposed:
        for line, problem in error.problems:
            yield Annotation(
                error.source, line, line, "failure", "Configuration", printable(problem)
            )


def _other_lists(verdict: Verdict, discussion: Discussion) -> list[str]:
    report, links = verdict.result.report, verdict.result.permalinks
    hidden = (
        f"{_line(each.finding, verdict)} · ID {code(short_id(each.finding))} · ignored at "
        f"{place(each.by.path, each.by.line, links)}: {_brief(each.by.reason) or 'no reason given'}"
        for each in verdict.hidden
    )
    dismissed = (
        f"{_line(finding, verdict)} · ID {code(short_id(finding))} · "
        f"by {plain(by.actor)}: {_brief(by.reason)}"
        for finding, by in verdict.dismissed
    )
    notes = (_note_line(f, verdict) for f in report.findings if f.severity == "note")
    unmatched = (prose(describe_unmatched(each)) for each in report.unmatched)
    fixed = [
        *(
            f"{link(code(t.marker.rule), t.post.html_url)} in {code(t.marker.path)}: "
            f"{t.marker.banner}"
            for t in discussion.fixed
        ),
        *(
            f"{code(f.rule)} in {code(f.function or f.path)}, from the base: {_brief(f.message)}"
            for f in report.fixed
        ),
    ]
    ids = {gap.path: f" · ID {code(short_id(gap))}" for gap in verdict.unchecked}
    skipped = (
        f"{code(s.path)}: {_brief(s.reason)}{ids.get(s.path, '')}"
        for s in one_per_file(report.skipped)
    )
    regions = (
        f"{place(each.path, each.line, links)} {code(each.lock)} in {code(each.function)}: "
        f"{plain(each.change)}"
        for each in report.regions
    )
    return [
        _listing("Hidden by ignores that this change adds", hidden),
        _listing("Settings that match nothing", unmatched, 1 / 4),
        _listing("Dismissed", dismissed),
        _listing("Notes", notes),
        _listing("Fixed", fixed),
        _listing("Not analysed", skipped),
        _listing("Lock regions", regions),
    ]


def _open_line(finding: Finding, verdict: Verdict, discussion: Discussion) -> str:
    parts = [f"**{finding.severity}** {_line(finding, verdict)}", f"ID {code(short_id(finding))}"]
    if url := discussion.urls.get(finding.fingerprint):
        parts.append(link("comment", url))
    return " · ".join(parts)


def _note_line(finding: Finding, verdict: Verdict) -> str:
    reasons = reason_lines(finding, verdict.result.permalinks)
    return "\n  - ".join([_line(finding, verdict), *reasons])


def _line(finding: Finding, verdict: Verdict) -> str:
    where = place(finding.path, finding.line, verdict.result.permalinks)
    return f"{where} {_brief(finding.message)} {code(finding.rule)}"


def _brief(text: str) -> str:
    return prose(shortened(text, _MAX_LINE))


def _listing(heading: str, entries: Iterable[str], shares: float = 1) -> str:
    """Each list has its share of GitHub's limit, so that a long one crowds out no other."""
    lines = [f"- {entry}" for entry in entries]
    room = _MAX_LIST_BYTES * shares
    shown: list[str] = []
    for line in lines:
        if (room := room - len(line.encode()) - 1) < 0:
            shown.append(f"- and {len(lines) - len(shown)} more, which `locksight review` prints")
            break
        shown.append(line)
    return "\n".join([f"### {heading}\n", *shown]) if lines else ""


def _annotation(finding: Finding) -> Annotation:
    paragraphs = (finding.message, finding.detail, finding.advice)
    return Annotation(
        printable(finding.path),
        finding.line,
        finding.line,
        "failure" if finding.severity == "error" else "warning",
        finding.rule,
        "\n\n".join(printable(text[:2000]) for text in paragraphs if text),
    )

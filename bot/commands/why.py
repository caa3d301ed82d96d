"""`/locksight why`: the answer about a line of the head, with what the review made of it."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from bot.commands.request import Effect, Refused, Request
from bot.errors import LocksightError, is_lag, is_temporary, public_cause
from bot.review.asking import Place, Unanswerable, ask_at_head
from bot.review.comments.threads import pair
from bot.review.result import Permalinks
from bot.review.text.answer import answer_markdown
from bot.review.text.escape import printable, prose
from bot.review.text.marker import Marker
from bot.review.verdict import Verdict
from rules import Answer, Finding

_USAGE = "Name the line, as in `/locksight why pkg/cache/task.go:377`."
_NOT_NEW = "The review leaves it out, as this pull request does not bring it."


class _Thread(NamedTuple):
    marker: Marker


def answer_why(argument: str, request: Request) -> Effect:
    try:
        place = _named(argument) or _of_thread(argument, request)
        change, config = request.change, request.config
        outcome = request.rounds.reviewer.run(partial(ask_at_head, place), change, config)
        if isinstance(outcome, Unanswerable):
            raise Refused("unknown line", prose(str(outcome)))
        answer, remarks = _as_reviewed(outcome, request.verdict)
    except LocksightError as error:
        if is_temporary(error) or is_lag(error):
            raise
        raise Refused("not analysed", prose(public_cause(error))) from error
    links = Permalinks(request.rounds.repository.web_url, change.head)
    asked = f"{answer.path}:{answer.line} at {change.head[:8]}"
    return Effect(answer_markdown(answer, links, remarks), reason=printable(asked))


def _named(argument: str) -> Place | None:
    """Other words may stand around it. A path with spaces needs backticks."""
    for word in re.findall(r"`[^`]+`\S*|\S+", argument):
        with suppress(Unanswerable):
            return Place.parse(word)
    return None


def _of_thread(argument: str, request: Request) -> Place:
    """Where the thread's finding stands now, which may not be where it was first posted."""
    if request.finding is None or ".go" in argument:
        raise Refused("no line named", _USAGE)
    findings = request.verdict.result.report.findings
    for finding, _ in pair(findings, [_Thread(request.finding)]).standing:
        return Place(finding.path, finding.line)
    raise Refused("no line named", f"This finding is gone. {_USAGE}")


def _as_reviewed(answer: Answer, verdict: Verdict) -> tuple[Answer, dict[str, str]]:
    """A review weighs a fault by what the change did, so its findings replace a scan's."""
    reviewed = [f for f in verdict.result.report.findings if f.passes(answer.path, answer.line)]

    def is_told(finding: Finding) -> bool:
        return any((f.rule, f.lock) == (finding.rule, finding.lock) for f in reviewed)

    older = [finding for finding in answer.findings if not is_told(finding)]
    remarks = {finding.fingerprint: _NOT_NEW for finding in older}
    for finding in reviewed:
        if dismissal := verdict.dismissals.get(finding.fingerprint):
            remarks[finding.fingerprint] = f"`{dismissal.actor}` has dismissed it."
    here = answer.path, answer.line
    findings = sorted(reviewed + older, key=lambda finding: (finding.path, finding.line) != here)
    unreported = tuple(each for each in answer.unreported if not is_told(each.finding))
    return replace(answer, findings=tuple(findings), unreported=unreported), remarks

"""The answer to "why?", in a few sentences that suit a terminal and a comment alike."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from bot.review.result import Permalinks
from bot.review.text.comment import place
from bot.review.text.escape import printable, prose, shortened
from bot.review.text.summary import counted
from rules import Answer, Finding, Held, Reason

_MOST_LOCKS = _MOST_NAMES = _MOST_FINDINGS = 3
_MOST_OF_A_KIND = 4
# Five answers can share one comment, which GitHub limits to 65,536 characters.
_MAX_PART, _MAX_MARKDOWN = 500, 12_000
_ROOTS = {
    "main": "the main goroutine",
    "init": "the one that initialises packages",
    "library": "whichever goroutine calls back into {}",
    "outside": "whichever goroutine calls {} from outside the tree",
}


class At(NamedTuple):
    path: str
    line: int


Sentence = list[str | At]
Remarks = Mapping[str, str]
"""By a finding's fingerprint, one more sentence about it."""


def answer_lines(answer: Answer) -> list[str]:
    """Plain text, the heading first."""

    def spelt(at: At) -> str:
        return f"line {at.line}" if at.path == answer.path else f"{at.path}:{at.line}"

    heading = f"{answer.path}:{answer.line}{_inside(answer)}"
    return [printable(heading), *(_join(s, printable, spelt) for s in _sentences(answer, {}))]


def answer_markdown(answer: Answer, permalinks: Permalinks, remarks: Remarks) -> str:
    def words(text: str) -> str:
        before, after = text[: len(text) - len(text.lstrip())], text[len(text.rstrip()) :]
        return before + prose(shortened(text, _MAX_PART)) + after if text.strip() else text

    def linked(at: At) -> str:
        return place(*at, permalinks)

    here = linked(At(answer.path, answer.line))
    text = f"{here}{words(_inside(answer))}, at {permalinks.commit[:8]}:\n"
    for sentence in _sentences(answer, remarks):
        item = f"\n- {_join(sentence, words, linked)}"
        if len(text) + len(item) > _MAX_MARKDOWN:
            return f"{text}\n- The rest is too long for a comment; `locksight why` prints it."
        text += item
    return text


def _join(sentence: Sentence, words: Callable[[str], str], at: Callable[[At], str]) -> str:
    return "".join(
        printable(at(part)) if isinstance(part, At) else words(part) for part in sentence
    )


def _inside(answer: Answer) -> str:
    closure = "a closure in " * answer.in_closure
    return f", in {closure}`{answer.function}`" if answer.function else ""


def _sentences(answer: Answer, remarks: Remarks) -> Iterator[Sentence]:
    if answer.function:
        yield from _held(answer)
        yield from _effects(answer)
        yield _runners(answer)
    elif answer.is_followed:
        for sentence in answer.declares or ["It is outside any function."]:
            yield [sentence]
    yield from _findings(answer, remarks)
    yield from _cleared(answer)
    if answer.unknown:
        for sentence in answer.unknown[:_MOST_OF_A_KIND]:
            yield [f"Unknown: {sentence}"]
        yield from _more(len(answer.unknown) - _MOST_OF_A_KIND, "unknown")


def _held(answer: Answer) -> Iterator[Sentence]:
    if answer.as_on_line and answer.is_followed:
        later = At(answer.path, answer.as_on_line)
        yield ["Nothing on it bears on locks, so they are told as on ", later, "."]
    if not answer.held and answer.is_followed:
        yield ["No lock is held as it begins, by this function or by any caller in the tree."]
    told = max(_MOST_LOCKS, sum(held.always for held in answer.held))
    for held in answer.held[:told]:
        yield _by_caller(held) if held.by == "caller" else _by_itself(held)
    if others := answer.held[told:]:
        yield [f"Other paths can hold {_names(held.lock for held in others)}."]


def _by_itself(held: Held) -> Sentence:
    mode = " for reading" * (held.mode == "read") + " on some paths" * (not held.always)
    places = _between(" or ", ([At(step.path, step.line)] for step in held.trace[:_MOST_NAMES]))
    if held.by == "contract":
        return [f"`{held.lock}` counts as held{mode}: {held.trace[0].note} (", *places, ")."]
    return [f"`{held.lock}` is held{mode}: `{held.spelling}` is taken on ", *places, "."]


def _by_caller(held: Held) -> Sentence:
    way = [f"`{name}`" for name in held.through]
    if len(way) > 3:
        way[1:-1] = ["…"]
    first, last = (At(step.path, step.line) for step in (held.trace[0], held.trace[-1]))
    way_here: Sentence = [f"gets here through {' → '.join(way)}"]
    if not way:
        way_here = ["calls this from ", last]
    callers = "every caller in the tree" if held.always else "some callers"
    takes = f"`{held.holder}` takes `{held.spelling}`{' for reading' * (held.mode == 'read')}"
    doubt = ", if an indirect call goes that way" * held.indirect
    return [
        f"`{held.lock}` is held by {callers}: {takes} (",
        first,
        ") and ",
        *way_here,
        f"{doubt}.",
    ]


def _between(separator: str, sentences: Iterable[Sentence]) -> Sentence:
    return [part for sentence in sentences for part in (separator, *sentence)][1:]


def _effects(answer: Answer) -> Iterator[Sentence]:
    parts = [f"takes {_names(answer.takes)}"] * bool(answer.takes)
    parts += [f"releases {_names(answer.releases)}"] * bool(answer.releases)
    for lock in dict.fromkeys(use.lock for use in answer.guarded):
        written = {use.field for use in answer.guarded if use.write}
        for verb, is_write in (("writes", True), ("reads", False)):
            uses = (use.field for use in answer.guarded if use.lock == lock)
            if fields := {field: None for field in uses if (field in written) == is_write}:
                whose = "its" if len(fields) == 1 else "their"
                parts.append(f"{verb} {_names(fields)} under {whose} guard, `{lock}`")
    if parts:
        yield [f"The line {'; and it '.join(parts)}."]


def _runners(answer: Answer) -> Sentence:
    ways: list[Sentence] = []
    started = [runner for runner in answer.goroutines if runner.kind == "goroutine"]
    told = 3 if len(started) == 3 else 2
    for runner in started[:told]:
        way = f"{'the one' if runner.once else 'each'} goroutine that `{runner.started_by}` starts"
        way += f" for `{runner.function}`" * (runner.function != runner.started_by)
        ways.append([f"{way} (", At(runner.path, runner.line), ")"])
    if len(started) > told:
        ways.append([f"those from {len(started) - told} more `go` statements"])
    if callbacks := [runner for runner in answer.goroutines if runner.kind == "callback"]:
        libraries = _names((runner.started_by or "" for runner in callbacks), 1, "or")
        functions = _names((runner.function for runner in callbacks), 1, "or")
        ways.append([f"a library's goroutine, when {libraries} calls back into {functions}"])
    for kind, text in _ROOTS.items():
        if names := [runner.function for runner in answer.goroutines if runner.kind == kind]:
            ways.append([text.format(_names(names, 1, "or"))])
    if not ways:
        return ["Nothing in the tree is seen to run it."]
    return ["It runs on ", *_between("; on ", ways), "."]


def _findings(answer: Answer, remarks: Remarks) -> Iterator[Sentence]:
    here = At(answer.path, answer.line)
    if not any((f.path, f.line) == here for f in answer.findings) and answer.is_followed:
        yield ["No finding stands on this line."]
    for finding in answer.findings[:_MOST_FINDINGS]:
        yield _finding(finding, here, remarks.get(finding.fingerprint, ""))
    yield from _more(len(answer.findings) - _MOST_FINDINGS, "finding")
    for each in answer.unreported[:_MOST_FINDINGS]:
        yield [f"Not reported, `{each.finding.rule}`: {each.finding.message} {each.cause}"]
    yield from _more(len(answer.unreported) - _MOST_FINDINGS, "unreported fault")


def _finding(finding: Finding, here: At, remark: str) -> Sentence:
    at, severity = At(finding.path, finding.line), finding.severity
    opening: Sentence = [f"{severity.capitalize()}, `{finding.rule}`: "]
    if at != here:
        article = "an" if severity == "error" else "a"
        opening = [f"It has a part in {article} {severity} of `{finding.rule}` (", at, "): "]
    reasons = [reason.text for reason in finding.reasons]
    if severity == "note" and reasons:
        # The evidence comes first, unless it is all that there is.
        reasons.insert(len(reasons) > 1, "Yet it is only a note.")
    return [*opening, " ".join(filter(None, [finding.message, *reasons, remark]))]


def _cleared(answer: Answer) -> Iterator[Sentence]:
    """Suspicions that one proof clears are told together."""
    proofs: dict[str, tuple[Reason, dict[str, None]]] = {}
    for cleared in answer.cleared:
        reason = cleared.reasons[0]
        proofs.setdefault(reason.text, (reason, {}))[1][cleared.suspicion] = None
    for reason, suspicions in list(proofs.values())[:_MOST_OF_A_KIND]:
        at = At(reason.path, reason.line)
        where: Sentence = [] if at == (answer.path, answer.line) else [" (", at, ")"]
        told = f"Cleared: {_listed(list(suspicions), _MOST_NAMES, 'and')}. {reason.text}"
        yield [told.removesuffix("."), *where, "."]
    yield from _more(len(proofs) - _MOST_OF_A_KIND, "proof")


def _more(number: int, noun: str) -> Iterator[Sentence]:
    if number > 0:
        yield [f"`locksight why --format json` has {counted(number, f'more {noun}')}."]


def _names(names: Iterable[str], most: int = _MOST_NAMES, last: str = "and") -> str:
    return _listed([f"`{name}`" for name in dict.fromkeys(names)], most, last)


def _listed(items: Sequence[str], most: int, last: str) -> str:
    if len(items) > most + 1:
        items = [*items[:most], f"{len(items) - most} more"]
    return f" {last} ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))

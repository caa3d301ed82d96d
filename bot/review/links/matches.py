"""Searches the tracker for a finding's names, and keeps only matches that are specific.

Jira's search stems words and ignores case, so it only gathers candidates. Each is judged here, by
the exact names in its text.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from bot.jira import jql
from bot.jira.issue import Issue
from bot.review.links.leads import Lead, Rank
from rules import Finding

_MAX_OPEN = 3
_MAX_RESOLVED = 2
# A name in more issues than this is in stack traces and logs, whatever they are about.
_WIDESPREAD = 5
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LOCKING = re.compile(
    r"\b(?:dead[ -]?lock\w*|(?:un|r|re)?lock(?:s|ed|ing)?|(?:rw)?mutex(?:es)?|races?|racy"
    r"|concurren\w+|hangs?|stalls?|contention|thread[ -]safe\w*)\b",
    re.IGNORECASE,
)
_LOCK_WORDS = frozenset({"lock", "locker", "mutex", "rw", "mu", "wait", "group"})


@dataclass(frozen=True)
class Names:
    """What an issue about a finding would call things. A name is empty if it is too common."""

    function: str
    """`Task.handle`."""
    bare_function: str
    """`postTaskAllocated`, but not `handle`."""
    lock: str
    """`Task.lock`."""
    owner: str
    """`SchedulerCache`, but not `Task`."""
    call: str
    """`retry.OnError`."""

    @classmethod
    def of(cls, finding: Finding) -> Names:
        function = re.sub(r"(\.func\d+|\$\d+)+$", "", finding.function)
        return cls(
            function=_if_qualified(function),
            bare_function=_if_compound(function.rpartition(".")[2]),
            lock=_if_qualified(finding.lock),
            owner=_if_compound(finding.lock.rpartition(".")[0].rpartition(".")[2]),
            call=_if_qualified(finding.call or ""),
        )

    def searches(self) -> list[str]:
        """Two, so that the many issues about a type cannot crowd out those about the function."""
        functions = [jql.mentions(name) for name in (self.bare_function, self.function) if name]
        others = [jql.mentions(self.lock)] if self.lock else []
        if self.owner:
            others.append(jql.mentions(self.owner, "summary"))
        if self.call:
            others.append(jql.all_of(jql.mentions(self.call), jql.mentions("lock")))
        return [jql.any_of(*clauses) for clauses in (functions, others) if clauses]

    def function_in(self, text: str) -> bool:
        if _names(text, self.function):
            return True
        owner = self.function.rpartition(".")[0].lower()
        # `Queue.tryAllocate` is not `Application.tryAllocate`, but `app.tryAllocate` may be.
        pattern = rf"(?:\b([A-Z]\w{{0,80}})\)?[.#])?\b{re.escape(self.bare_function)}\b"
        return bool(self.bare_function) and any(
            not (found[1] and owner) or owner.endswith(found[1].lower())
            for found in re.finditer(pattern, text)
        )


def matching_leads(names: Names, candidates: Iterable[Issue]) -> list[Lead]:
    issues = {issue.key: issue for issue in candidates if not issue.restricted}
    naming = {key for key, issue in issues.items() if names.function_in(_whole_text(issue))}
    judged = [
        (verdict, issue)
        for key, issue in issues.items()
        if (verdict := _judge(names, issue, key in naming, len(naming) > _WIDESPREAD))
    ]
    judged.sort(key=lambda entry: -entry[0][0])
    leads = [
        Lead(issue.key, Rank.RESOLVED_MATCH if issue.resolved else Rank.OPEN_MATCH, reason)
        for (_, reason), issue in judged
    ]
    return [
        *[lead for lead in leads if lead.rank == Rank.OPEN_MATCH][:_MAX_OPEN],
        *[lead for lead in leads if lead.rank == Rank.RESOLVED_MATCH][:_MAX_RESOLVED],
    ]


def _judge(
    names: Names, issue: Issue, has_function: bool, is_widespread: bool
) -> tuple[int, str] | None:
    """How specific the match is, and the reason to show; None for a weak one."""
    text = _whole_text(issue)
    has_lock, has_call = _names(text, names.lock), _names(text, names.call)
    about_locking = bool(_LOCKING.search(issue.title))
    touches_locking = about_locking or has_lock or bool(_LOCKING.search(text))
    score = 2 * has_lock + 2 * has_call + 2 * about_locking + touches_locking
    if has_function:
        in_title = names.function_in(issue.title)
        if issue.resolved or is_widespread:
            matters = about_locking or has_lock or (in_title and touches_locking)
        else:
            matters = True
        if matters:
            return 10 + score + in_title, f"names `{names.bare_function or names.function}`"
    if has_lock and has_call:
        return score, f"names `{names.lock}` and `{names.call}`"
    if issue.resolved or not about_locking:
        return None
    for name, is_there in (
        (names.lock, _names(issue.title, names.lock)),
        (names.call, _names(issue.title, names.call)),
        (names.owner, _names(issue.title, names.owner)),
    ):
        if is_there:
            return score, f"about locking, and names `{name}`"
    return None


def _whole_text(issue: Issue) -> str:
    return f"{issue.title}\n{issue.text}"


def _names(text: str, name: str) -> bool:
    """`Task.lock` may be written `task.lock`, `Task#lock` or, in a stack trace, `(*Task).lock`."""
    owner, _, member = name.rpartition(".")
    qualifier = rf"(?i:{re.escape(owner)})\)?[.#]" if owner else ""
    return bool(name and re.search(rf"\b{qualifier}{re.escape(member)}\b", text))


def _if_qualified(name: str) -> str:
    return name if re.fullmatch(r"\w+\.\w+", name) else ""


def _if_compound(name: str) -> str:
    """One word is prose, however it is capitalised."""
    words = [word.lower() for word in _WORD.findall(name)]
    return name if len(words) > 1 and not _LOCK_WORDS.issuperset(words) else ""

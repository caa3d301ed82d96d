"""Each command: who may give it, and what it leads to."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from textwrap import dedent
from typing import TypeVar

from bot.commands.parsing import Command
from bot.commands.request import Effect, Refused, Request
from bot.commands.why import answer_why
from bot.review.following import marker_of
from bot.review.text.escape import code, fenced, prose
from bot.review.text.marker import Marker
from bot.review.text.posts import short_id
from bot.review.verdict import every_finding
from bot.store import audit_lives
from rules import RULES

T = TypeVar("T")

_IDS = re.compile(r"(?:`?\b[0-9a-f]{8}\b`?[\s,:]*)*", re.IGNORECASE)
_HELP = """\
| Command | What it does | Who |
| --- | --- | --- |
| `/locksight rerun` | Reviews again, even a draft | The author, or anyone with write access |
| `/locksight ignore REASON` | In a finding's thread: dismisses it for this pull request | \
Write access |
| `/locksight ignore ID REASON` | The same anywhere, with an ID from the check | Write access |
| `/locksight restore [ID]` | Takes a dismissal back: in the finding's thread, or by its ID | \
Write access |
| `/locksight why PATH:LINE` | Tells what is held at a line, and why it draws a finding or none | \
Anyone |
| `/locksight explain [RULE]` | Explains a rule; in a finding's thread, its rule | Anyone |

To silence a finding for good, put `//locksight:ignore RULE REASON` in the source."""


def decide(command: Command, request: Request) -> Effect:
    """Raises `Refused`. Changes nothing on GitHub."""
    if command.name not in _COMMANDS:
        hint = _hint(command.name, _COMMANDS, "/locksight ") or "`/locksight help` lists them."
        raise Refused("unknown command", f"{code(command.name or '?')} is not a command. {hint}")
    return _COMMANDS[command.name](command.argument, request)


def _rerun(_argument: str, request: Request) -> Effect:
    if not (request.is_from_author or request.can_write):
        raise Refused("not permitted", "Only the author or someone with write access can rerun.")
    _require_open(request)
    return Effect(reviews=True)


def _ignore(argument: str, request: Request) -> Effect:
    if not request.can_write:
        raise Refused("not permitted", "Only someone with write access can dismiss a finding.")
    _require_open(request)
    named = _leading_ids(argument, request, usage="ignore ID REASON")
    reason = argument.removeprefix(named)
    if not re.search(r"\w", reason) or reason == "REASON":
        usage = "REASON" if request.finding else "ID REASON"
        raise Refused("no reason", f"Please say why it is safe: `/locksight ignore {usage}`.")
    findings = [request.finding] if request.finding else _findings_with_ids(named, request)
    return Effect(dismisses=findings, reason=reason, reviews=True)


def _leading_ids(argument: str, request: Request, *, usage: str) -> str:
    """In a finding's thread all of it is the reason, which may well start with a commit's id."""
    if request.finding:
        return ""
    if not (named := next(_IDS.finditer(argument))[0]):
        reply = (
            f"Reply in the finding's thread, or give its ID from the check: `/locksight {usage}`."
        )
        raise Refused("no finding named", reply)
    return named


def _findings_with_ids(named: str, request: Request) -> list[Marker]:
    found = every_finding(request.rounds.verdict_on(request.pull).result)
    known = {short_id(finding): Marker.of(finding) for finding in found}
    return _look_up(named, known)


def _restore(argument: str, request: Request) -> Effect:
    if not request.can_write:
        raise Refused("not permitted", "Only someone with write access can restore a finding.")
    _require_open(request)
    named = _leading_ids(argument, request, usage="restore ID")
    lives = request.rounds.ledger.lives(request.pull.number)
    # The ID that was dismissed still counts after its function has been renamed.
    known = {name[:8]: name for life in lives for name in life.names}
    names = [request.finding.fingerprint] if request.finding else _look_up(named, known)
    findings = []
    for name in names:
        life = audit_lives.named(lives, name)
        if not (life and (life.dismissal or _was_restored_by(request.comment, life))):
            which = "This finding" if request.finding else f"The finding {code(name[:8])}"
            raise Refused("not dismissed", f"{which} is not dismissed.")
        findings.append(marker_of(life))
    return Effect(restores=findings, reason=argument.removeprefix(named), reviews=True)


def _was_restored_by(comment: int, life: audit_lives.Life) -> bool:
    """Then this is a repeat of the job, whose review is still owed."""
    restorals = (entry for entry in life.entries if entry["action"] == audit_lives.RESTORED)
    return any(entry["details"]["comment"] == comment for entry in restorals)


def _look_up(named: str, known: Mapping[str, T]) -> list[T]:
    ids = dict.fromkeys(re.findall(r"\w+", named.lower()))
    if unknown := [each for each in ids if each not in known]:
        reply = f"No finding has the ID {code(unknown[0])}. The latest check lists them."
        raise Refused("unknown finding", reply)
    return [known[each] for each in ids]


def _why(argument: str, request: Request) -> Effect:
    _require_open(request)
    return answer_why(argument, request)


def _explain(argument: str, request: Request) -> Effect:
    name = argument.partition(" ")[0].strip("`.,?!").lower()
    if name not in RULES and request.finding and not _hint(name, RULES):
        name = request.finding.rule  # As in "explain this, please".
    if not name:
        listing = (f"- {code(rule.id)}: {prose(rule.summary)}" for rule in RULES.values())
        return Effect("\n".join(["`/locksight explain RULE` explains one of these:\n", *listing]))
    if name not in RULES:
        hint = _hint(name, RULES) or "`/locksight explain` lists them."
        raise Refused("unknown rule", f"{code(name[:60])} is not a rule. {hint}")
    rule = RULES[name]
    bad, good = (fenced(dedent(source).strip(), "go") for source in (rule.bad, rule.good))
    blocks = (
        f"**{code(rule.id)}**: {prose(rule.summary)}",
        prose(" ".join(rule.harm.split())),
        f"<details><summary>Example and limits</summary>\n\nBad:\n\n{bad}\n\nGood:\n\n{good}",
        f"{prose(' '.join(rule.limits.split()))}\n\n</details>",
    )
    return Effect("\n\n".join(blocks))


def _require_open(request: Request) -> None:
    if request.pull.state != "open":
        raise Refused("closed", "This pull request is closed.")


def _hint(word: str, choices: Iterable[str], prefix: str = "") -> str:
    close = get_close_matches(word, list(choices), n=1)
    return f"Did you mean `{prefix}{close[0]}`?" if close else ""


_COMMANDS: dict[str, Callable[[str, Request], Effect]] = {
    "rerun": _rerun,
    "ignore": _ignore,
    "restore": _restore,
    "why": _why,
    "explain": _explain,
    "help": lambda _argument, _request: Effect(_HELP),
}

"""Carries out a comment's commands. A repeat of the job records and replies no second time."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from bot.commands.actions import decide
from bot.commands.pacing import ALLOWED, REFUSED, Pace
from bot.commands.parsing import Command
from bot.commands.request import Effect, Refused, Request
from bot.github import conversation
from bot.github.api import GitHubError
from bot.review.text.marker import Marker
from bot.store.audit_lives import DISMISSED, RESTORED, named


def run_commands(commands: Sequence[Command], request: Request) -> None:
    rounds = request.rounds
    history = rounds.ledger.entries(request.pull.number, ALLOWED, REFUSED)
    own = [entry["details"] for entry in history if entry["details"]["comment"] == request.comment]
    recorded = {details["position"] for details in own}
    pace = Pace([entry for entry in history if entry["details"] not in own], request.actor)
    effects, replies = [], []
    for position, command in enumerate(commands):
        facts = {"command": command.name, "argument": command.argument, "thread": request.thread}
        try:
            pace.require_calm(command, request.thread)
            effect = decide(command, request)
        except Refused as refusal:
            action, facts = REFUSED, facts | {"cause": refusal.cause, "reason": str(refusal)}
            effect = Effect("" if pace.has_been_told(refusal) else str(refusal))
        else:
            action, facts = ALLOWED, facts | ({"reason": effect.reason} if effect.reason else {})
            effects.append(effect)
        if position not in recorded:
            rounds.audit.record(action, **facts, comment=request.comment, position=position)
        for ruling, findings in ((DISMISSED, effect.dismisses), (RESTORED, effect.restores)):
            for finding in findings:
                _rule(ruling, finding, effect.reason, request, position)
        replies.append(effect.reply)

    _acknowledge(request, "\n\n".join(filter(None, dict.fromkeys(replies))), bool(effects))
    if any(effect.reviews for effect in effects):
        rounds.review_pull(request.pull.number, asked=True)


def _rule(action: str, finding: Marker, reason: str, request: Request, position: int) -> None:
    """Records a dismissal or its end, which is all that either takes."""
    lives = request.rounds.ledger.lives(request.pull.number)
    # A thread may still bear a former fingerprint; an ID from the check never does.
    life = named(lives, finding.fingerprint)
    if life and life.fingerprint != finding.fingerprint and not request.finding:
        life = None
    origin = {"comment": request.comment, "position": position}
    # A late repeat of this job must not undo what somebody has ruled since.
    if life and any(origin.items() <= entry["details"].items() for entry in life.entries):
        return
    if bool(life and life.dismissal) == (action == RESTORED):
        facts = {name: getattr(finding, name) for name in ("aliases", "rule", "path", "line")}
        facts |= {"fingerprint": (life or finding).fingerprint, "head": request.pull.head.sha}
        request.rounds.audit.record(action, **facts, **origin, reason=reason)


def _acknowledge(request: Request, reply: str, is_allowed: bool) -> None:
    repository, number = request.rounds.repository, request.pull.number
    in_thread = request.thread is not None
    marker = f"<!-- locksight:answers {request.comment} -->"
    # The comment may be deleted or the conversation locked by now; the command still counts.
    with suppress(GitHubError):
        if reply:
            said = conversation.own_remarks(repository, number, in_threads=in_thread)
            if not any(body.rstrip().endswith(marker) for body in said):
                conversation.reply(repository, number, request.thread, f"{reply}\n\n{marker}")
    with suppress(GitHubError):
        if is_allowed or reply:
            conversation.react(
                repository, request.comment, "+1" if is_allowed else "confused", in_thread=in_thread
            )

"""New comments that hold slash commands. An edited one, or a bot's, runs nothing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from bot.commands.parsing import find_commands, might_hold_commands
from bot.github.api import Resource
from bot.github.webhooks import RepositoryEvent
from bot.jobs.commands import RunCommands


class _Author(Resource):
    login: str
    type: str = "User"


class _Comment(Resource):
    id: int
    body: str
    user: _Author
    in_reply_to_id: int | None = None


class _Numbered(Resource):
    number: int
    pull_request: dict[str, Any] | None = None


class _ConversationEvent(RepositoryEvent):
    comment: _Comment
    issue: _Numbered


class _ThreadEvent(RepositoryEvent):
    comment: _Comment
    pull_request: _Numbered


def handle_conversation(payload: Mapping[str, Any], delivery: str) -> list[RunCommands]:
    if not _is_new_and_addressed(payload):
        return []
    event = _ConversationEvent.model_validate(payload)
    if event.issue.pull_request is None:
        return []
    return _jobs(event.origin(delivery), event.comment, event.issue.number, None)


def handle_thread(payload: Mapping[str, Any], delivery: str) -> list[RunCommands]:
    if not _is_new_and_addressed(payload):
        return []
    event = _ThreadEvent.model_validate(payload)
    thread = event.comment.in_reply_to_id or event.comment.id
    return _jobs(event.origin(delivery), event.comment, event.pull_request.number, thread)


def _is_new_and_addressed(payload: Mapping[str, Any]) -> bool:
    comment = payload.get("comment")
    body = comment.get("body") if isinstance(comment, dict) else None
    return payload.get("action") == "created" and might_hold_commands(str(body))


def _jobs(
    origin: dict[str, Any], comment: _Comment, number: int, thread: int | None
) -> list[RunCommands]:
    if comment.user.type == "Bot" or not (commands := tuple(find_commands(comment.body))):
        return []
    origin |= {"actor": comment.user.login, "number": number}
    return [RunCommands(**origin, comment=comment.id, thread=thread, commands=commands)]

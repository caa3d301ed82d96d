"""People's comments: replying, reacting, and asking what their authors may do."""

from __future__ import annotations

from typing import Literal
from urllib.parse import quote

from bot.github.api import Account, GitHubError, Resource
from bot.github.app import RepositoryAccess
from bot.github.reviews import list_comments


class Remark(Resource):
    """A comment in a pull request's conversation, or in one of its review threads."""

    id: int
    body: str = ""
    user: Account | None = None


class _Permission(Resource):
    permission: str


def can_write(repository: RepositoryAccess, login: str) -> bool:
    """GitHub counts maintain as write and triage as read."""
    path = repository.path(f"collaborators/{quote(login, safe='')}/permission")
    try:
        return repository.api.get(_Permission, path).permission in ("admin", "write")
    except GitHubError as error:
        if error.status == 404:
            return False
        raise


def own_remarks(repository: RepositoryAccess, number: int, *, in_threads: bool) -> list[str]:
    remarks = (
        list_comments(repository, number)
        if in_threads
        else repository.api.pages(Remark, repository.path(f"issues/{number}/comments"))
    )
    return [each.body for each in remarks if repository.is_own(each.user)]


def reply(repository: RepositoryAccess, number: int, thread: int | None, body: str) -> None:
    """`thread` is its first comment's id, or None for the conversation."""
    path = f"pulls/{number}/comments/{thread}/replies" if thread else f"issues/{number}/comments"
    repository.api.send(Remark, "POST", repository.path(path), {"body": body})


def react(
    repository: RepositoryAccess,
    comment: int,
    content: Literal["+1", "confused"],
    *,
    in_thread: bool,
) -> None:
    path = repository.path(f"{'pulls' if in_thread else 'issues'}/comments/{comment}/reactions")
    repository.api.request("POST", path, {"content": content})

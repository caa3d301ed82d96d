"""Single files and refs, for when a clone would be too much."""

from __future__ import annotations

import base64
from urllib.parse import quote

from bot.errors import LocksightError
from bot.github.api import GitHubError, Resource
from bot.github.app import RepositoryAccess


class _File(Resource):
    encoding: str = "none"
    content: str = ""


class _Target(Resource):
    sha: str


class Ref(Resource):
    ref: str
    object: _Target


def read_file(repository: RepositoryAccess, path: str, revision: str) -> bytes | None:
    """None if there is no such file."""
    address = repository.path(f"contents/{quote(path)}?ref={quote(revision, safe='')}")
    try:
        found = repository.api.request("GET", address)
    except GitHubError as error:
        # The same status for an unknown revision must not pass for a repository with no config.
        if error.status == 404 and "No commit found" not in str(error):
            return None
        raise
    file = _File.model_validate(found if isinstance(found, dict) else {})
    if file.encoding != "base64":
        raise LocksightError(f"{path} must be a regular file of less than 1 MB.")
    return base64.b64decode(file.content)


def branches_under(repository: RepositoryAccess, prefix: str) -> list[Ref]:
    path = repository.path(f"git/matching-refs/heads/{quote(prefix)}")
    return [Ref.model_validate(ref) for ref in repository.api.request("GET", path)]

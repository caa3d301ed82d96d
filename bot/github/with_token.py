"""A way into a repository with a person's token or a workflow's, in place of the App."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from github import Auth

from bot.github.api import Account, Api, GitHubError
from bot.github.app import RepositoryAccess, RepositoryName


@contextmanager
def token_access(
    api_url: str, web_url: str, name: str, token: str, *, will_post: bool
) -> Iterator[RepositoryAccess]:
    """Without a token, only a public repository can be read."""
    with Api(api_url, Auth.Token(token) if token else None) as api:
        found = api.get(RepositoryName, f"/repos/{name}")
        yield RepositoryAccess(
            api=api,
            id=found.id,
            name=found.full_name,
            web_url=f"{web_url}/{found.full_name}",
            own_login=_login(api) if will_post else "",
            git_token=lambda: token,
            is_operators_own=True,
        )


def _login(api: Api) -> str:
    try:
        return api.get(Account, "/user").login
    except GitHubError as error:
        if error.status != 403:
            raise
    # A workflow's token is an App's, of which only GraphQL tells the name.
    login: str = api.graphql("query Viewer { viewer { login } }")["viewer"]["login"]
    return f"{login.removesuffix('[bot]')}[bot]"

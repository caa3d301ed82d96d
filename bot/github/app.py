"""The GitHub App: its identity, and its tokens for one repository at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from github import Auth

from bot.github.api import Api, Resource


class Owner(Resource):
    login: str = ""
    """Empty for an enterprise."""


class AppIdentity(Resource):
    slug: str
    owner: Owner | None = None
    html_url: str = ""
    permissions: Mapping[str, str] = {}
    events: tuple[str, ...] = ()

    @property
    def login(self) -> str:
        return f"{self.slug}[bot]"

    def is_owned_by(self, login: str) -> bool:
        return self.owner is not None and self.owner.login.lower() == login.lower()


class Installation(Resource):
    id: int
    account: Owner | None = None
    permissions: Mapping[str, str] = {}
    suspended_at: str | None = None

    @property
    def owner(self) -> str:
        return self.account.login if self.account else ""


class RepositoryName(Resource):
    id: int
    full_name: str


class _Token(Resource):
    token: str
    repositories: tuple[RepositoryName, ...] = ()


@dataclass(frozen=True)
class RepositoryAccess:
    """One job's way into one repository."""

    api: Api
    id: int
    name: str
    """As `owner/name`."""
    web_url: str
    own_login: str
    """Whose comments are Locksight's."""
    git_token: Callable[[], str] = field(repr=False)
    is_operators_own: bool = False
    """It belongs to whoever runs Locksight, and not to another installation."""

    def path(self, rest: str) -> str:
        return f"/repos/{self.name}/{rest}"


class GitHubApp:
    def __init__(self, app_id: str, private_key: str, *, api_url: str, web_url: str) -> None:
        self._auth = Auth.AppAuth(app_id, private_key)
        self._api_url = api_url
        self._web_url = web_url

    def api(self) -> Api:
        """Signed in as the App itself."""
        return Api(self._api_url, self._auth)

    @cached_property
    def identity(self) -> AppIdentity:
        with self.api() as api:
            return api.get(AppIdentity, "/app")

    @contextmanager
    def access(self, installation: int, repository: RepositoryName) -> Iterator[RepositoryAccess]:
        granted = self._token(installation, repository.id)
        # The repository may have been renamed since the event; its id stays.
        name = next(iter(granted.repositories), repository).full_name
        with Api(self._api_url, Auth.Token(granted.token)) as api:
            yield RepositoryAccess(
                api=api,
                id=repository.id,
                name=name,
                web_url=f"{self._web_url}/{name}",
                own_login=self.identity.login,
                git_token=lambda: self._token(installation, repository.id, _READ_CODE).token,
                is_operators_own=self.identity.is_owned_by(name.partition("/")[0]),
            )

    def _token(
        self, installation: int, repository_id: int, permissions: Mapping[str, str] | None = None
    ) -> _Token:
        # PyGithub's own call cannot narrow a token to one repository.
        scope: dict[str, object] = {"repository_ids": [repository_id]}
        if permissions:
            scope["permissions"] = permissions
        with self.api() as api:
            return api.send(
                _Token, "POST", f"/app/installations/{installation}/access_tokens", scope
            )


_READ_CODE = {"contents": "read"}

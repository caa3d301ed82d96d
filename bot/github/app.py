"""The GitHub App: its identity, and its tokens for one repository at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import jwt
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from github import Auth

from bot.github.api import Account, Api, GitHubError, Resource


class Owner(Resource):
    login: str = ""
    """Empty for an enterprise."""
    id: int | None = None


class AppIdentity(Resource):
    id: int
    slug: str
    owner: Owner | None = None
    html_url: str = ""
    permissions: Mapping[str, str] = {}
    events: tuple[str, ...] = ()

    @property
    def login(self) -> str:
        return f"{self.slug}[bot]"

    def is_owned_by(self, account: Owner) -> bool:
        if not (self.owner and self.owner.login):
            return False
        if self.owner.id and account.id:
            return self.owner.id == account.id
        return self.owner.login.lower() == account.login.lower()


class Installation(Resource):
    id: int
    account: Owner | None = None
    permissions: Mapping[str, str] = {}
    suspended_at: str | None = None

    @property
    def owner(self) -> str:
        return self.account.login if self.account else ""

    @property
    def owner_id(self) -> int | None:
        return self.account.id if self.account and self.account.login else None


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
    """Whose comments are Locksight's, at present."""
    git_token: Callable[[], str] = field(repr=False)
    is_operators_own: bool = False
    """It belongs to whoever runs Locksight, and not to another installation."""
    own_id: int | None = None
    """Of the account behind `own_login`, where GitHub tells it."""
    app_id: int | None = None

    def is_own(self, author: Account | None) -> bool:
        if author and author.id and self.own_id:
            return author.id == self.own_id
        return author is not None and author.login == self.own_login

    def path(self, rest: str) -> str:
        return f"/repos/{self.name}/{rest}"


class GitHubApp:
    def __init__(self, app_id: str, private_key: str, *, api_url: str, web_url: str) -> None:
        # Given the text, PyGithub would check the key anew for each request, which is slow.
        key: Any = load_pem_private_key(private_key.encode(), password=None)
        self._auth = Auth.AppAuth(app_id, sign_func=lambda claims: jwt.encode(claims, key, "RS256"))
        self._api_url = api_url
        self._web_url = web_url
        self._identity: AppIdentity | None = None
        self._bot_id: int | None = None

    def api(self) -> Api:
        """Signed in as the App itself."""
        return Api(self._api_url, self._auth)

    @property
    def identity(self) -> AppIdentity:
        """As last read: its names may have changed since."""
        return self._identity or self.identify()

    def identify(self) -> AppIdentity:
        with self.api() as api:
            self._identity = identity = api.get(AppIdentity, "/app")
        return identity

    @contextmanager
    def access(self, installation: int, repository: RepositoryName) -> Iterator[RepositoryAccess]:
        granted = self._token(installation, repository.id)
        # The repository may have been renamed since the event; its id stays.
        name = next(iter(granted.repositories), repository).full_name
        identity = self.identify()
        with Api(self._api_url, Auth.Token(granted.token)) as api:
            if self._bot_id is None:
                with suppress(GitHubError):
                    self._bot_id = api.get(Account, f"/users/{quote(identity.login)}").id
            yield RepositoryAccess(
                api=api,
                id=repository.id,
                name=name,
                web_url=f"{self._web_url}/{name}",
                own_login=identity.login,
                git_token=lambda: self._token(installation, repository.id, _READ_CODE).token,
                is_operators_own=identity.is_owned_by(Owner(login=name.partition("/")[0])),
                own_id=self._bot_id,
                app_id=identity.id,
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

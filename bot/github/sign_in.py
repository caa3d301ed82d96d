"""Sign-in with GitHub: who someone is, and which of the App's repositories they can access."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.requests_client import OAuth2Session
from github import Auth

from bot.errors import LocksightError, TemporaryError
from bot.github.api import Account, Api, Resource

_PAGE = 100


@dataclass(frozen=True)
class User:
    login: str
    repo_ids: frozenset[int]


class _Id(Resource):
    id: int


class _Listing(Resource):
    installations: tuple[_Id, ...] = ()
    repositories: tuple[_Id, ...] = ()


@dataclass(frozen=True)
class SignIn:
    client_id: str
    client_secret: str = field(repr=False)
    web_url: str
    api_url: str

    def address(self, callback: str, state: str, verifier: str) -> str:
        with self._session(callback) as session:
            url = f"{self.web_url}/login/oauth/authorize"
            return session.create_authorization_url(url, state, verifier)[0]

    def user(self, callback: str, code: str, verifier: str) -> User:
        """The token is used here and then dropped."""
        with Api(self.api_url, Auth.Token(self._token(callback, code, verifier))) as api:
            # Seeing an installation does not mean seeing all of its repositories.
            repo_ids = frozenset(
                repo_id
                for installation in _ids(api, "/user/installations")
                for repo_id in _ids(api, f"/user/installations/{installation}/repositories")
            )
            return User(api.get(Account, "/user").login, repo_ids)

    def _token(self, callback: str, code: str, verifier: str) -> str:
        try:
            with self._session(callback) as session:
                url = f"{self.web_url}/login/oauth/access_token"
                return str(
                    session.fetch_token(url, code=code, code_verifier=verifier)["access_token"]
                )
        except AuthlibBaseError as error:
            raise LocksightError(
                f"GitHub refused the sign-in: {error.description or error.error}"
            ) from None
        except (requests.RequestException, ValueError, KeyError):
            raise TemporaryError("GitHub did not answer the sign-in. Try again.") from None

    def _session(self, callback: str) -> OAuth2Session:
        return OAuth2Session(
            self.client_id,
            self.client_secret,
            token_endpoint_auth_method="client_secret_post",
            redirect_uri=callback,
            code_challenge_method="S256",
            default_timeout=15,
        )


def _ids(api: Api, path: str) -> Iterator[int]:
    for page in count(1):
        listing = api.get(_Listing, f"{path}?per_page={_PAGE}&page={page}")
        items = listing.installations or listing.repositories
        yield from (item.id for item in items)
        if len(items) < _PAGE:
            return

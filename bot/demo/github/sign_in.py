"""Sign-in with GitHub, for a visitor who has approved the App already."""

from __future__ import annotations

import base64
import hashlib
import secrets
from dataclasses import dataclass, field
from urllib.parse import urlencode

from flask import Blueprint, Flask, redirect, request
from werkzeug import Response

from bot.demo.github.protocol import API_PREFIX, Json, account, paged, refuse
from bot.demo.github.pulls import repo_json
from bot.demo.github.world import Repo


@dataclass
class SignInDesk:
    client_id: str = field(default_factory=lambda: f"Iv23{secrets.token_hex(8)}")
    client_secret: str = field(default_factory=secrets.token_hex)
    visitor: str = "dev"
    """Who is signed in to GitHub in the browser."""
    access: dict[str, list[Repo]] = field(default_factory=dict)
    """By login."""
    _codes: dict[str, tuple[str, str, str]] = field(default_factory=dict)
    _tokens: dict[str, str] = field(default_factory=dict)

    def environment(self) -> dict[str, str]:
        return {
            "LOCKSIGHT_CLIENT_ID": self.client_id,
            "LOCKSIGHT_CLIENT_SECRET": self.client_secret,
        }

    def install(self, app: Flask) -> SignInDesk:
        routes = Blueprint("sign_in", __name__)
        routes.get("/login/oauth/authorize")(self._authorize)
        routes.post("/login/oauth/access_token")(self._exchange)
        routes.get(f"{API_PREFIX}/user/installations")(self._installations)
        routes.get(f"{API_PREFIX}/user/installations/<int:number>/repositories")(self._repositories)
        app.register_blueprint(routes)
        app.before_request(self._own_user)
        return self

    def _authorize(self) -> Response:
        asked = request.args
        if asked["client_id"] != self.client_id or asked["code_challenge_method"] != "S256":
            refuse(404, "Not Found")
        code = secrets.token_hex(10)
        self._codes[code] = (self.visitor, asked["redirect_uri"], asked["code_challenge"])
        answer = urlencode({"code": code, "state": asked["state"]})
        return redirect(f"{asked['redirect_uri']}?{answer}")

    def _exchange(self) -> Json:
        """Refusals have the status 200, as on GitHub."""
        form = request.form
        if (form["client_id"], form["client_secret"]) != (self.client_id, self.client_secret):
            return {"error": "incorrect_client_credentials"}
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        challenge = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        login, *promised = self._codes.pop(form["code"], ("", "", ""))
        if promised != [form["redirect_uri"], challenge]:
            return {"error": "bad_verification_code"}
        token = f"ghu_{secrets.token_hex(18)}"
        self._tokens[token] = login
        return {"access_token": token, "token_type": "bearer", "expires_in": 28800, "scope": ""}

    def _login(self) -> str | None:
        return (
            self._tokens.get(request.authorization.token or "") if request.authorization else None
        )

    def _own_user(self) -> Json | None:
        """`/user` takes other kinds of token too, so this answers only for its own."""
        login = self._login()
        return account(login) if login and request.path == f"{API_PREFIX}/user" else None

    def _reachable(self) -> list[Repo]:
        return self.access.get(self._login() or refuse(401, "Bad credentials"), [])

    def _installations(self) -> Json:
        ids = sorted({repo.installation.id for repo in self._reachable()})
        return {"total_count": len(ids), "installations": paged([{"id": n} for n in ids]).json}

    def _repositories(self, number: int) -> Json:
        repos = [repo_json(repo) for repo in self._reachable() if repo.installation.id == number]
        return {"total_count": len(repos), "repositories": paged(repos).json}

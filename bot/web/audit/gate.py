"""Who may read the audit log, and how much of it."""

from __future__ import annotations

import hmac
import secrets
from datetime import timedelta

from flask import abort, g, request
from werkzeug import Response

from bot.settings import Settings
from bot.store import sessions
from bot.store.database import Database
from bot.store.sessions import Viewer

ADMIN = Viewer(login=None, repo_ids=None)
SIGN_IN_FIRST = "Sign in to read the audit log."
# Access is read from GitHub at sign-in, so this is how long it outlasts being withdrawn.
_LIFETIME = timedelta(hours=1)
_COOKIE = "locksight_session"


class Gate:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._admin_token = settings.admin_token.get_secret_value().strip()
        self.takes_token = bool(self._admin_token)
        self.takes_github = bool(settings.client_id and settings.client_secret)

    def admit(self) -> Viewer:
        if self._settings.audit_open:
            return ADMIN
        self.require_a_way_in()
        given = request.authorization
        if given and given.type == "bearer":
            self.require_admin_token(given.token or "")
            return ADMIN
        viewer = self.signed_in() or abort(401, SIGN_IN_FIRST)
        g.viewer = viewer
        return viewer

    def require_a_way_in(self) -> None:
        if not (self.takes_token or self.takes_github):
            abort(
                403,
                "The audit pages are closed. To open them, set LOCKSIGHT_ADMIN_TOKEN, or"
                " LOCKSIGHT_CLIENT_ID and LOCKSIGHT_CLIENT_SECRET.",
            )

    def require_admin_token(self, given: str) -> None:
        matches = hmac.compare_digest(_bytes(given.strip()), _bytes(self._admin_token))
        if not (self.takes_token and matches):
            abort(401, "That is not the admin token.")

    def signed_in(self) -> Viewer | None:
        secret = request.cookies.get(_COOKIE)
        return sessions.find(self._database, self._key(secret)) if secret else None

    def sign_in(self, viewer: Viewer, response: Response) -> None:
        secret = secrets.token_urlsafe(32)
        sessions.begin(self._database, self._key(secret), viewer, _LIFETIME)
        self.set_cookie(response, _COOKIE, secret, _LIFETIME)

    def sign_out(self, response: Response) -> None:
        sessions.end(self._database, self._key(request.cookies.get(_COOKIE, "")))
        self.set_cookie(response, _COOKIE, "", timedelta())

    def set_cookie(self, response: Response, name: str, value: str, lifetime: timedelta) -> None:
        secure = request.is_secure or self._settings.public_url.startswith("https:")
        response.set_cookie(name, value, lifetime, secure=secure, httponly=True, samesite="Lax")

    def _key(self, secret: str) -> str:
        """Keyed, so that a copy of the database signs nobody in, and a rotation signs all out."""
        credentials = f"{self._admin_token} {self._settings.client_secret.get_secret_value()}"
        return hmac.new(_bytes(credentials), _bytes(secret), "sha256").hexdigest()


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")

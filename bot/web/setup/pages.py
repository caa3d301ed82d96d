"""`/setup`: a form, a hand-over to GitHub's manifest flow, and the way back."""

from __future__ import annotations

import hmac
import json
import secrets
import threading
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import urlsplit

from flask import Flask, abort, make_response, redirect, render_template, request
from werkzeug.exceptions import HTTPException
from werkzeug.wrappers import Response

from bot.errors import LocksightError
from bot.github.manifest import create_app, set_webhook_secret
from bot.settings import Preliminaries
from bot.web.setup.choices import Choices, fixed_by_settings, is_local

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_NEEDS_LINK = "Open the link that `locksight serve` printed when it last started."
_NEEDS_SECRET = (
    "The App is created, but has no webhook secret. In its settings on GitHub, enter the value of "
    "LOCKSIGHT_WEBHOOK_SECRET from {file}, then install it."
)


def setup_app(known: Preliminaries, token: str, on_done: Callable[[], None]) -> Flask:
    app = Flask(__name__, static_url_path="/setup/static")
    app.config["MAX_CONTENT_LENGTH"] = 2**16
    fixed = fixed_by_settings(known)
    sent_to_github: dict[str, Choices] = {}
    finishing = threading.Lock()

    def require_link() -> None:
        if not hmac.compare_digest(request.args.get("token", "").encode(), token.encode()):
            abort(403, _NEEDS_LINK)
        if not known.needs_setup:
            abort(404, "Locksight is already set up.")

    @app.get("/setup")
    def ask() -> str:
        require_link()
        here = "" if is_local(request.host_url) else f"https://{request.host}"
        # An App's name must be unique on all of GitHub.
        name = f"Locksight {secrets.token_hex(2)}"
        offered = replace(Choices(name, public_url=here, github_url="https://github.com"), **fixed)
        return render_template("form.html", choices=offered, fixed=fixed, problems={})

    @app.post("/setup")
    def confirm() -> tuple[str, int]:
        require_link()
        choices = Choices.from_form(request.form, known)
        if wrong := choices.problems():
            return render_template("form.html", choices=choices, fixed=fixed, problems=wrong), 422
        state = secrets.token_urlsafe(32)
        sent_to_github[state] = choices
        # Behind a proxy, only the public address knows the scheme that the browser uses.
        is_public = urlsplit(choices.public_url).netloc == request.host
        root = choices.public_url if is_public or known.public_url else request.host_url.rstrip("/")
        manifest = choices.manifest(f"{root}/setup/done")
        action = f"{choices.registration_url()}?state={state}"
        page = {"choices": choices, "manifest": manifest, "encoded": json.dumps(manifest)}
        return render_template("confirm.html", action=action, **page), 200

    @app.get("/setup/done")
    def finish() -> Response:
        with finishing:
            choices = sent_to_github.get(request.args.get("state", ""))
            if choices is None or not known.needs_setup:
                abort(403, _NEEDS_LINK)
            try:
                created = create_app(choices.api_url(known), request.args.get("code", ""))
            except LocksightError as error:
                abort(502, f"{error} Reload this page, or start again from the link.")
            secret = created.webhook_secret or secrets.token_hex()
            choices.store(created, secret, known.stored)
        response = redirect(f"{created.html_url}/installations/new")
        try:
            if not created.webhook_secret:
                set_webhook_secret(choices.api_url(known), created, secret)
        except LocksightError as error:
            message = f"{error} {_NEEDS_SECRET.format(file=known.stored)}"
            response = make_response(render_template("trouble.html", message=message), 502)
        response.call_on_close(on_done)
        return response

    @app.get("/healthz")
    @app.get("/readyz")
    def alive() -> dict[str, str]:
        """Ready, or a cluster would route nobody to the setup page."""
        return {"status": "waiting for setup"}

    @app.get("/")
    @app.post("/webhook")
    def not_yet() -> str:
        abort(503, f"Locksight is not set up yet. {_NEEDS_LINK}")

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> tuple[str, int]:
        return render_template("trouble.html", message=error.description), error.code or 500

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    return app

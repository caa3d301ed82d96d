"""Signing in and out."""

from __future__ import annotations

import hmac
import re
import secrets
from datetime import timedelta

from flask import Blueprint, abort, redirect, render_template, request, url_for
from werkzeug import Response

from bot.github.sign_in import SignIn
from bot.services import Services
from bot.store.audit import AuditTrail, Subject
from bot.store.sessions import Viewer
from bot.web.audit.addresses import wants_a_page
from bot.web.audit.gate import ADMIN, SIGN_IN_FIRST, Gate
from bot.web.audit.reader import asked_filters

_PENDING_COOKIE = "locksight_sign_in"
_OWN_PAGE = re.compile(r"/audit(?:[/?][!-~]{0,1500})?")


def form(gate: Gate, message: str = SIGN_IN_FIRST) -> str:
    return render_template(
        "audit/sign_in.html",
        gate=gate,
        problem=None if message == SIGN_IN_FIRST else message,
        destination=_destination(_wish()),
    )


def _wish() -> str | None:
    if request.endpoint == "audit.export":
        # Straight to a download, the browser would go on showing the form.
        return url_for(".log_page", export=request.args.get("format", "jsonl"), **asked_filters())
    if request.endpoint and request.endpoint.endswith("_page"):
        return request.full_path.removesuffix("?")
    return request.values.get("next")


def add_routes(blueprint: Blueprint, gate: Gate, services: Services) -> None:
    settings = services.settings
    secret = settings.client_secret.get_secret_value()
    github = SignIn(settings.client_id, secret, settings.github_url, settings.github_api_url)

    def callback() -> str:
        if not gate.takes_github:
            abort(404, "Sign-in with GitHub is not set up.")
        return (settings.public_url or request.host_url.rstrip("/")) + url_for(".github_returns")

    def record(viewer: Viewer, action: str, **details: object) -> None:
        AuditTrail(services.database, Subject(actor=viewer.login)).record(action, **details)

    @blueprint.post("/audit/sign-in")
    def with_token() -> Response:
        _require_own_form()
        gate.require_a_way_in()
        gate.require_admin_token(request.form.get("token", ""))
        response = redirect(_destination(request.form.get("next")), 303)
        record(ADMIN, "viewer.signed_in", method="the admin token")
        gate.sign_in(ADMIN, response)
        return response

    @blueprint.get("/audit/sign-in")
    def entrance() -> Response:
        if settings.audit_open:
            return redirect(_destination(request.args.get("next")))
        gate.require_a_way_in()
        if not gate.takes_github or (gate.takes_token and wants_a_page()):
            return Response(form(gate), mimetype="text/html")
        return with_github()

    @blueprint.get("/audit/sign-in/github")
    def with_github() -> Response:
        state, verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(48)
        response = redirect(github.address(callback(), state, verifier))
        pending = f"{state}:{verifier}:{_destination(request.args.get('next'))}"
        gate.set_cookie(response, _PENDING_COOKIE, pending, timedelta(minutes=10))
        return response

    @blueprint.get("/audit/callback")
    def github_returns() -> Response:
        address = callback()
        state, verifier, destination, *_ = (
            *request.cookies.get(_PENDING_COOKIE, "").split(":", 2),
            *("", ""),
        )
        returned = request.args.get("state", "")
        if not state or not hmac.compare_digest(state.encode(), returned.encode()):
            abort(401, "That sign-in has expired, or began in another browser.")
        code = request.args.get("code") or abort(401, "GitHub did not approve the sign-in.")
        user = github.user(address, code, verifier)
        # Anyone with a GitHub account gets this far, and must not be able to grow the log.
        if not user.repo_ids:
            abort(403, f"{user.login} has access to no repository in which Locksight is installed.")
        viewer = Viewer(user.login, user.repo_ids)
        response = redirect(_destination(destination), 303)
        record(viewer, "viewer.signed_in", method="GitHub", repositories=len(user.repo_ids))
        gate.sign_in(viewer, response)
        gate.set_cookie(response, _PENDING_COOKIE, "", timedelta())
        return response

    @blueprint.post("/audit/sign-out")
    def sign_out() -> Response:
        _require_own_form()
        response = redirect(url_for(".log_page"), 303)
        if viewer := gate.signed_in():
            gate.sign_out(response)
            record(viewer, "viewer.signed_out")
        return response


def _destination(wish: str | None) -> str:
    return wish if wish and _OWN_PAGE.fullmatch(wish) else "/audit"


def _require_own_form() -> None:
    if request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        abort(403, "That form was sent from another site.")

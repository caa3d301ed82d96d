"""The manifest flow, with a visitor who agrees at once."""

from __future__ import annotations

import json
import secrets
from urllib.parse import urlencode

from flask import Blueprint, redirect, request
from werkzeug.wrappers import Response

from bot.demo.github.apps import app_json
from bot.demo.github.protocol import API_PREFIX, Json, fields, refuse, unprocessable, world

routes = Blueprint("registration", __name__)
_OPTIONAL = (
    *("name", "description", "public", "hook_attributes", "redirect_url", "callback_urls"),
    *("default_events", "default_permissions"),
)
_PERMISSION_OF_EVENT = {
    "check_run": "checks",
    "check_suite": "checks",
    "issue_comment": "issues",
    "merge_group": "merge_queues",
    "pull_request": "pull_requests",
    "pull_request_review_comment": "pull_requests",
}


@routes.post("/settings/apps/new")
@routes.post("/organizations/<owner>/settings/apps/new")
def register(owner: str = "dev") -> Response:
    manifest = fields(json.loads(request.form["manifest"]), required=("url",), optional=_OPTIONAL)
    for event in manifest["default_events"]:
        if _PERMISSION_OF_EVENT.get(event) not in manifest["default_permissions"]:
            unprocessable(f"Default events are not supported by permissions: {event}")
    code = secrets.token_hex(20)
    world().manifests[code] = manifest | {"owner": owner}
    query = urlencode({"code": code, "state": request.args.get("state", "")})
    return redirect(f"{manifest['redirect_url']}?{query}")


@routes.post(f"{API_PREFIX}/app-manifests/<code>/conversions")
def convert(code: str) -> tuple[Json, int]:
    manifest, app = world().manifests.pop(code, None) or refuse(404, "Not Found"), world().app
    app.owner, app.webhook_url = manifest["owner"], manifest["hook_attributes"]["url"]
    app.permissions, app.events = manifest["default_permissions"], manifest["default_events"]
    credentials = {
        "pem": app.private_key_pem(),
        "webhook_secret": app.webhook_secret or None,
        "client_id": f"Iv1.{app.id}",
        "client_secret": secrets.token_hex(20),
    }
    return app_json() | credentials, 201

"""The App and its installation tokens."""

from __future__ import annotations

import secrets
import time

from flask import Blueprint, Response, request

from bot.demo.github.auth import grants, require_app
from bot.demo.github.protocol import Json, account, fields, paged, refuse, unprocessable, world
from bot.demo.github.pulls import repo_json
from bot.demo.github.world import Installation, Token

routes = Blueprint("apps", __name__)


@routes.get("/app")
def get_app() -> Json:
    require_app()
    return app_json()


@routes.get("/app/installations")
def list_installations() -> Response:
    require_app()
    return paged([installation_json(each) for each in world().installations.values()])


@routes.get("/app/hook/config")
def get_hook() -> Json:
    require_app()
    return {"url": world().app.webhook_url, "content_type": "json", "secret": "********"}


@routes.patch("/app/hook/config")
def update_hook() -> Json:
    require_app()
    world().app.webhook_secret = fields(request.json, required=("secret",))["secret"]
    return get_hook()


def installation_json(installation: Installation) -> Json:
    return {
        "id": installation.id,
        "account": account(installation.owner),
        "permissions": installation.permissions,
        "suspended_at": "2020-01-01T00:00:00Z" if installation.suspended else None,
    }


def app_json() -> Json:
    app = world().app
    return {
        "html_url": f"{world().url}/apps/{app.slug}",
        "events": app.events,
        "id": app.id,
        "slug": app.slug,
        "owner": account(app.owner),
        "permissions": app.permissions,
    }


@routes.post("/app/installations/<int:installation_id>/access_tokens")
def create_token(installation_id: int) -> tuple[Json, int]:
    require_app()
    installations = {each.id: each for each in world().installations.values()}
    installation = installations.get(installation_id) or refuse(404, "Not Found")
    if installation.suspended:
        refuse(403, "This installation has been suspended")
    scope = fields(request.get_json(silent=True) or {}, optional=("repository_ids", "permissions"))
    reachable = {repo.id: repo for repo in world().repos if repo.installation is installation}
    wanted = frozenset(scope.get("repository_ids", reachable))
    if not wanted <= reachable.keys():
        unprocessable("There is at least one repository that is not accessible.")
    permissions = scope.get("permissions", installation.permissions)
    if not all(grants(installation.permissions, *asked) for asked in permissions.items()):
        unprocessable("The permissions requested are not granted to this installation.")

    secret, expires = f"ghs_{secrets.token_hex(18)}", time.time() + 3600
    world().tokens[secret] = Token(world().app.login, wanted, dict(permissions), expires)
    reply = {
        "token": secret,
        "expires_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(expires)),
        "permissions": permissions,
    }
    if "repository_ids" in scope:
        reply["repositories"] = [repo_json(reachable[repo_id]) for repo_id in wanted]
    return reply, 201

"""The App's manifest, `app.yml`."""

from __future__ import annotations

from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml
from github import Auth
from pydantic import Field

from bot.github.api import Api
from bot.github.app import AppIdentity


class CreatedApp(AppIdentity):
    pem: str = Field(repr=False)
    webhook_secret: str | None = Field(repr=False)
    client_id: str
    client_secret: str = Field(repr=False)


def create_app(api_url: str, code: str) -> CreatedApp:
    """`code` is what GitHub sent back for a manifest. It works once."""
    with Api(api_url, None) as api:
        return api.send(CreatedApp, "POST", f"/app-manifests/{quote(code, safe='')}/conversions")


def set_webhook_secret(api_url: str, app: CreatedApp, secret: str) -> None:
    with Api(api_url, Auth.AppAuth(str(app.id), app.pem)) as api:
        api.request("PATCH", "/app/hook/config", {"secret": secret})


def load_manifest() -> dict[str, Any]:
    in_wheel = Path(__file__).with_name("app.yml")
    in_checkout = Path(__file__).parents[2] / "app.yml"
    return dict(yaml.safe_load((in_wheel if in_wheel.exists() else in_checkout).read_bytes()))

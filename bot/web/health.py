"""Probes."""

from __future__ import annotations

from flask import Blueprint


def routes() -> Blueprint:
    blueprint = Blueprint("health", __name__)

    @blueprint.get("/healthz")
    def alive() -> dict[str, str]:
        return {"status": "ok"}

    return blueprint

"""`/api/audit`: each page's content as JSON, and the export."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from flask import Blueprint, Response, abort, request

from bot.store.audit_export import FORMATS
from bot.store.audit_search import Page
from bot.web.audit.reader import FINDING_ROUTE, PULL_ROUTE, Reader, older_address

_MEDIA_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv"}


def add_routes(blueprint: Blueprint, reader: Callable[[], Reader]) -> None:
    @blueprint.get("/api/audit")
    def log_json() -> dict[str, Any]:
        return _paged(reader().log())

    @blueprint.get("/api/audit/overview")
    def overview_json() -> dict[str, Any]:
        return {"rules": [asdict(tally) for tally in reader().overview()]}

    @blueprint.get(f"/api/audit{PULL_ROUTE}")
    def timeline_json(owner: str, name: str, number: int) -> dict[str, Any]:
        timeline = reader().timeline(f"{owner}/{name}", number)
        return _paged(timeline.page) | {
            "repo": timeline.story.repo,
            "title": timeline.story.title,
            "findings": timeline.findings,
            "unposted": [finding for finding in timeline.findings if not finding["posted"]],
            "skipped": timeline.story.skipped,
        }

    @blueprint.get(f"/api/audit{FINDING_ROUTE}")
    def finding_json(owner: str, name: str, number: int, fingerprint: str) -> dict[str, Any]:
        _, story = reader().finding(f"{owner}/{name}", number, fingerprint)
        return asdict(story)

    @blueprint.get("/api/audit/export")
    def export() -> Response:
        entries, kind = reader().export(), request.args.get("format", "jsonl")
        if kind not in FORMATS:
            abort(400, f"The format must be {' or '.join(FORMATS)}.")
        download = {"Content-Disposition": f"attachment; filename=locksight-audit.{kind}"}
        return Response(FORMATS[kind](entries), mimetype=_MEDIA_TYPES[kind], headers=download)


def _paged(page: Page) -> dict[str, Any]:
    return {"entries": page.entries, "next": older_address(page)}

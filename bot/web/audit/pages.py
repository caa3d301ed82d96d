"""The log, the overview, a pull request's timeline and a finding."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any
from urllib.parse import quote

from flask import Blueprint, render_template, request, url_for
from markupsafe import Markup, escape

from bot.review.text.audit import heading, sentence
from bot.settings import Settings
from bot.store.audit_export import FORMATS
from bot.store.audit_lives import STATES
from bot.store.audit_search import BadFilter, Entry
from bot.web.audit.reader import (
    FINDING_ROUTE,
    OVERVIEW_SINCE,
    PULL_ROUTE,
    Reader,
    asked_filters,
    older_address,
)

_USUAL_STATES = ("open", "fixed", "dismissed")


def add_routes(blueprint: Blueprint, reader: Callable[[], Reader], settings: Settings) -> None:
    def on_github(repo: str, rest: str) -> str:
        return f"{settings.github_url}/{quote(os.fsencode(f'{repo}/{rest}'))}"

    def render(template: str, **values: Any) -> bytes:
        page = render_template(
            f"audit/{template}.html",
            asked=asked_filters(),
            on_github=on_github,
            sentence=sentence,
            heading=heading,
            prose=_prose,
            indented=_indented,
            pull_address=_pull_address,
            finding_address=_finding_address,
            **values,
        )
        return page.encode(errors="replace")  # A path need not be UTF-8.

    @blueprint.get("/audit", strict_slashes=False)
    def log_page() -> tuple[bytes, int]:
        source = reader()
        actions = source.actions()
        groups = {action.partition(".")[0] for action in actions}
        choices = sorted({*groups, *actions, asked_filters().get("action", "")} - {""})
        try:
            page = source.log()
        except BadFilter as mistake:
            return render("log", actions=choices, mistake=mistake), 400
        export = request.args.get("export")
        return render(
            "log",
            actions=choices,
            entries=page.entries,
            older=older_address(page),
            export=export if export in FORMATS else None,
        ), 200

    @blueprint.get("/audit/overview")
    def overview_page() -> tuple[bytes, int]:
        since = asked_filters().get("since", OVERVIEW_SINCE)
        try:
            tallies = reader().overview()
        except BadFilter as mistake:
            return render("overview", since=since, mistake=mistake), 400
        counted = ("found", "posted", *STATES)
        totals = {name: sum(getattr(tally, name) for tally in tallies) for name in counted}
        return render(
            "overview",
            since=since,
            tallies=tallies,
            totals=totals,
            states=[state for state in STATES if totals[state] or state in _USUAL_STATES],
            scale=max((tally.found for tally in tallies), default=1),
        ), 200

    @blueprint.get(f"/audit{PULL_ROUTE}")
    def timeline_page(owner: str, name: str, number: int) -> bytes:
        timeline = reader().timeline(f"{owner}/{name}", number)
        return render(
            "timeline",
            repo=timeline.story.repo,
            repo_id=timeline.repo_id,
            number=number,
            pull=timeline.story,
            findings=timeline.findings,
            events=_by_delivery(reversed(timeline.page.entries)),
            older=older_address(timeline.page),
        )

    @blueprint.get(f"/audit{FINDING_ROUTE}")
    def finding_page(owner: str, name: str, number: int, fingerprint: str) -> bytes:
        pull, story = reader().finding(f"{owner}/{name}", number, fingerprint)
        return render(
            "finding",
            repo=pull.repo,
            number=number,
            pull=pull,
            finding=story.finding | (story.excerpt or {}),
            story=story,
            excerpt_days=settings.excerpt_days,
        )


def _by_delivery(entries: Iterable[Entry]) -> list[list[Entry]]:
    """Deliveries in the order of their arrival, each with all that it led to."""
    arrivals: dict[object, int] = {}
    numbered = [(arrivals.setdefault(each["delivery"], each["id"]), each) for each in entries]
    numbered.sort(key=lambda pair: pair[0])
    return [[entry for _, entry in run] for _, run in groupby(numbered, lambda pair: pair[0])]


def _prose(text: str) -> Markup:
    """The analysis puts names in backticks."""
    parts = enumerate(text.split("`"))
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part) if n % 2 else escape(part) for n, part in parts)


def _indented(details: dict[str, Any]) -> str:
    return json.dumps(details, indent=2, ensure_ascii=False)


def _pull_address(repo: str, number: int) -> str:
    owner, _, name = repo.partition("/")
    return url_for(".timeline_page", owner=owner, name=name, number=number)


def _finding_address(repo: str, number: int, fingerprint: object) -> str:
    return f"{_pull_address(repo, number)}/finding/{quote(str(fingerprint), '')}"

"""The log, the overview, a pull request's timeline and a finding."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any
from urllib.parse import quote

from flask import Blueprint, render_template, url_for
from markupsafe import Markup, escape

from bot.review.text.audit import sentence
from bot.settings import Settings
from bot.store.audit_search import Entry
from bot.store.audit_tally import OUTCOMES
from bot.web.audit.reader import (
    FINDING_ROUTE,
    OVERVIEW_SINCE,
    PULL_ROUTE,
    Reader,
    asked_filters,
    older_address,
)

_STATES = {f"finding.{state}": state for state in ("fixed", "dismissed", "ignored", "withdrawn")}
_KEEPS_ITS_STATE = ("finding.updated", "finding.renamed")


def add_routes(blueprint: Blueprint, reader: Callable[[], Reader], settings: Settings) -> None:
    def on_github(repo: str, rest: str) -> str:
        return f"{settings.github_url}/{quote(os.fsencode(f'{repo}/{rest}'))}"

    def render(template: str, **values: Any) -> bytes:
        page = render_template(
            f"audit/{template}.html",
            asked=asked_filters(),
            on_github=on_github,
            sentence=sentence,
            prose=_prose,
            indented=_indented,
            pull_address=_pull_address,
            finding_address=_finding_address,
            **values,
        )
        return page.encode(errors="replace")  # A path need not be UTF-8.

    @blueprint.get("/audit", strict_slashes=False)
    def log_page() -> bytes:
        source = reader()
        page, actions = source.log(), source.actions()
        groups = {action.partition(".")[0] for action in actions}
        choices = sorted({*groups, *actions, asked_filters().get("action", "")} - {""})
        return render("log", entries=page.entries, older=older_address(page), actions=choices)

    @blueprint.get("/audit/overview")
    def overview_page() -> bytes:
        tallies = reader().overview()
        counts = {each: [getattr(tally, each) for tally in tallies] for each in OUTCOMES}
        return render(
            "overview",
            tallies=tallies,
            totals={outcome: sum(numbers) for outcome, numbers in counts.items()},
            scale=max(max(numbers, default=1) for numbers in counts.values()),
            since=asked_filters().get("since", OVERVIEW_SINCE),
        )

    @blueprint.get(f"/audit{PULL_ROUTE}")
    def timeline_page(owner: str, name: str, number: int) -> bytes:
        source, repo = reader(), f"{owner}/{name}"
        page, logged = source.timeline(repo, number), source.finding_entries(repo, number)
        return render(
            "timeline",
            repo=page.entries[0]["repo"],
            number=number,
            findings=_latest_states(logged),
            unposted=source.unposted(page, logged),
            events=_by_delivery(reversed(page.entries)),
            older=older_address(page),
        )

    @blueprint.get(f"/audit{FINDING_ROUTE}")
    def finding_page(owner: str, name: str, number: int, fingerprint: str) -> bytes:
        story = reader().finding(f"{owner}/{name}", number, fingerprint)
        recorded = next(iter(_latest_states(story.entries)), {"state": "check only"})
        return render(
            "finding",
            repo=f"{owner}/{name}",
            number=number,
            finding=recorded | (story.excerpt or {}),
            story=story,
            excerpt_days=settings.excerpt_days,
        )


def _latest_states(entries: Iterable[Entry]) -> list[dict[str, Any]]:
    """For each finding, all that its entries say, the newest winning."""
    findings: dict[str, dict[str, Any]] = {}
    for entry in entries:
        if fingerprint := entry["details"].get("fingerprint"):
            earlier = findings.pop(entry["details"].get("was", ""), {"state": "open"})
            facts = findings.setdefault(fingerprint, earlier)
            facts |= entry["details"] | {"state": facts["state"], "entry": entry}
            if entry["action"] not in _KEEPS_ITS_STATE:
                facts["state"] = _STATES.get(entry["action"], "open")
    return list(findings.values())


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


def _finding_address(entry: Entry) -> str | None:
    fingerprint = entry["details"].get("fingerprint")
    if not (fingerprint and entry["repo"] and entry["pull"]):
        return None
    return f"{_pull_address(entry['repo'], entry['pull'])}/finding/{quote(str(fingerprint), '')}"

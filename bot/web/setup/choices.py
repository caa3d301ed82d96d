"""What the setup form asks, and the manifest and settings that follow from it."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bot.github.manifest import CreatedApp, load_manifest
from bot.settings import Preliminaries, api_root, web_address, web_root

_MAX_NAME = 34
# Where, in a link to an issue, a board or a search, the site's own address ends.
_JIRA_PAGE = re.compile(
    r"/(?:browse|projects|secure|plugins|rest|servicedesk)/|/login\.jsp|/issues/?\?|/issues/[A-Z]"
    r"|/jira/(?:software|core|servicedesk|polaris|dashboards|filters|your-work|for-you)\b|[?#]"
)


@dataclass(frozen=True)
class Choices:
    name: str = ""
    organisation: str = ""
    public_url: str = ""
    github_url: str = ""
    resolve_threads: str = ""
    jira_url: str = ""
    jira_projects: str = ""

    @classmethod
    def from_form(cls, form: Mapping[str, str], known: Preliminaries) -> Choices:
        given = cls(**{f.name: form.get(f.name, "").strip().rstrip("/") for f in fields(cls)})
        tidied = {
            "organisation": given.organisation.removeprefix("@"),
            "public_url": given.public_url.removesuffix("/webhook"),
            "jira_url": _jira_site(given.jira_url),
            "jira_projects": ",".join(re.findall(r"[^\s,;]+", given.jira_projects.upper())),
        }
        return replace(given, **tidied | fixed_by_settings(known))

    def problems(self) -> dict[str, str]:
        """By field."""
        found = {
            name: problem
            for name in ("public_url", "github_url", "jira_url")
            if (problem := _address_problem(getattr(self, name), required=name != "jira_url"))
        }
        if "public_url" not in found and urlsplit(self.public_url).path:
            found["public_url"] = "Locksight needs a host of its own: give no path after it."
        if self.github_url.startswith("https://github.com/"):
            found["github_url"] = "Give the site's address alone, with no path after it."
        if not found and is_local(self.public_url) and not is_local(self.github_url):
            found["public_url"] = "GitHub cannot reach this. Give a public address, or a tunnel's."
        if not 0 < len(self.name) <= _MAX_NAME:
            found["name"] = f"Give a name of at most {_MAX_NAME} characters."
        if not re.fullmatch(r"[\w-]{0,39}", self.organisation, re.ASCII):
            found["organisation"] = "Give only its name, as in its address on GitHub."
        if not re.fullmatch(r"([A-Z][A-Z0-9_]*(,|$))*", self.jira_projects):
            found["jira_projects"] = "Give project keys: for issues such as SHIP-42, SHIP."
        elif self.jira_url and not self.jira_projects:
            found["jira_projects"] = "Name at least one project, or leave out the address."
        elif self.jira_projects and not self.jira_url:
            found["jira_url"] = "Give the address, or leave out the projects."
        return found

    def registration_url(self) -> str:
        owner = f"/organizations/{self.organisation}" if self.organisation else ""
        return f"{self.github_url}{owner}/settings/apps/new"

    def manifest(self, redirect_url: str) -> dict[str, Any]:
        manifest = load_manifest()
        if self.resolve_threads:
            manifest["default_permissions"]["contents"] = "write"
        return manifest | {
            "name": self.name,
            "url": self.public_url,
            "hook_attributes": {"url": f"{self.public_url}/webhook", "active": True},
            "callback_urls": [f"{self.public_url}/audit/callback"],
            "redirect_url": redirect_url,
        }

    def api_url(self, known: Preliminaries) -> str:
        return known.github_api_url.rstrip("/") or api_root(self.github_url)

    def store(self, app: CreatedApp, webhook_secret: str, file: Path) -> None:
        settings = {
            "APP_ID": str(app.id),
            "PRIVATE_KEY": r"\n".join(app.pem.splitlines()),
            "WEBHOOK_SECRET": webhook_secret,
            "CLIENT_ID": app.client_id,
            "CLIENT_SECRET": app.client_secret,
            "GITHUB_URL": self.github_url,
            "PUBLIC_URL": self.public_url,
            "JIRA_URL": self.jira_url,
            "JIRA_PROJECTS": self.jira_projects,
        }
        # No quotes: Docker and kubectl would take them for part of the value.
        lines = (f"LOCKSIGHT_{name}={to}\n" for name, to in settings.items() if to)
        # A temporary file is readable by its owner alone from its first moment.
        with tempfile.NamedTemporaryFile("w", dir=file.parent, delete=False) as draft:
            draft.writelines(lines)
            draft.flush()
            os.fsync(draft.fileno())
        Path(draft.name).replace(file)


def fixed_by_settings(known: Preliminaries) -> dict[str, str]:
    """These would win over whatever the form said."""
    github = known.github_url or (known.github_api_url and web_root(known.github_api_url))
    fixed = {
        "github_url": github,
        "public_url": known.public_url,
        "jira_url": known.jira_url,
        "jira_projects": ",".join(re.findall(r"[^\s,]+", known.jira_projects.upper())),
    }
    return {name: value.rstrip("/") for name, value in fixed.items() if value}


def is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    return host in ("localhost", "::1", "0.0.0.0") or host.startswith("127.")


def _jira_site(link: str) -> str:
    """People paste whichever page of Jira they have open."""
    if not (found := re.fullmatch(r"(https?://[^/?#]*)(.*)", link, re.IGNORECASE)):
        return link
    host, rest = found.groups()
    if host.lower().endswith(".atlassian.net"):
        return host
    return host + _JIRA_PAGE.split(rest, maxsplit=1)[0].rstrip("/")


def _address_problem(url: str, *, required: bool) -> str | None:
    if not url:
        return "Give an address." if required else None
    try:
        web_address(url)
    except ValueError as error:
        return f"The address {error}." if str(error).startswith("must") else "This is no address."
    is_plain = re.fullmatch(r"[\w:/.~%\[\]-]+", url, re.ASCII)
    return None if is_plain else "Give the address alone, with no spaces or query."

"""A Jira site and the projects whose keys count."""

from __future__ import annotations

import re
from dataclasses import dataclass

_KEY = re.compile(r"(?<![A-Z0-9])([A-Z][A-Z0-9_]*)-([1-9][0-9]{0,8})(?![A-Z0-9])", re.I | re.A)


@dataclass(frozen=True)
class Tracker:
    url: str
    projects: tuple[str, ...]

    def keys_in(self, text: str) -> list[str]:
        """In order, once each. Only configured projects count, so `UTF-8` is no key."""
        known = {project.upper() for project in self.projects}
        keys = (found[0].upper() for found in _KEY.finditer(text) if found[1].upper() in known)
        return list(dict.fromkeys(keys))

    def browse_url(self, key: str) -> str:
        return f"{self.url}/browse/{key}"

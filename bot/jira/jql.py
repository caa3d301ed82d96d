"""Builds searches. Jira parses a text twice, as JQL and then for Lucene, so only words are sent."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Literal


def mentions(name: str, field: Literal["text", "summary"] = "text") -> str:
    """Dots stay: Data Center indexes `Task.handle` whole and in parts, but not as a phrase."""
    word = ".".join(re.findall(r"\w+", name[:200]))
    word = re.sub(r"\b(AND|OR|NOT)\b", lambda operator: operator[0].lower(), word)
    return f'{field} ~ "{word}"'


def all_of(*clauses: str) -> str:
    return f"({' AND '.join(clauses)})"


def any_of(*clauses: str) -> str:
    return f"({' OR '.join(clauses)})"


def within(projects: Iterable[str], clause: str = "") -> str:
    names = ", ".join(f'"{name}"' for name in projects)
    return f"project in ({names}){clause and f' AND {clause}'} ORDER BY updated DESC"

"""An issue, read from either Data Center's or Cloud's JSON."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

FIELDS = (
    "summary",
    "status",
    "resolution",
    "description",
    "comment",
    "parent",
    "issuelinks",
    "security",
)
_KEY = re.compile(r"[A-Z][A-Z0-9_]*-[0-9]+", re.A)
_MAX_TEXT = 200_000
_WIKI_MARKUP = re.compile(r"\{(?:code|noformat|color|quote|panel)(?::[^}\n]{0,100})?\}|[{}\\]")
_INLINE_NODES = frozenset({"text", "mention", "emoji", "inlineCard", "status", "date"})


@dataclass(frozen=True)
class Relation:
    key: str
    kind: str
    """`parent`, `epic`, or the site's words for a link from this issue, such as `is caused by`."""


@dataclass(frozen=True)
class Issue:
    key: str
    """The present key, which differs from the one asked for if the issue was moved."""
    title: str
    status: str
    resolved: bool
    text: str = ""
    """The description and the comments, without markup."""
    relations: tuple[Relation, ...] = ()
    restricted: bool = False
    """It has a security level, so it is not for everyone who can read the repository."""


def read_issue(data: Any, epic_field: str | None = None) -> Issue | None:
    """Any field may be absent, null or of another shape, depending on the site."""
    key, title = _text_at(data, "key"), _text_at(data, "fields", "summary")
    if not (_KEY.fullmatch(key) and title):
        return None
    fields = data["fields"]
    comments = (
        _at(comment, "body")
        for comment in _list_at(fields, "comment", "comments")
        if not _at(comment, "visibility") and _at(comment, "jsdPublic") is not False
    )
    category = _text_at(fields, "status", "statusCategory", "key")
    return Issue(
        key=key,
        title=" ".join(title.split()),
        status=_text_at(fields, "status", "name"),
        # Some workflows leave the resolution set on an issue that was reopened.
        resolved=category == "done" if category else bool(fields.get("resolution")),
        text="\n".join(map(plain_text, (fields.get("description"), *comments)))[:_MAX_TEXT],
        relations=tuple(r for r in _relations(fields, epic_field) if _KEY.fullmatch(r.key)),
        restricted=bool(fields.get("security")),
    )


def plain_text(value: Any) -> str:
    """From wiki markup, which is a string, or from an Atlassian Document Format tree."""
    if isinstance(value, str):
        return _WIKI_MARKUP.sub("", value[:_MAX_TEXT])
    pieces, waiting = [], [value]
    while waiting:
        node = waiting.pop()
        # One word may be cut into several nodes where its formatting changes.
        if _text_at(node, "type") not in _INLINE_NODES:
            pieces.append("\n")
        pieces.append(_text_at(node, "text") or _text_at(node, "attrs", "text"))
        waiting += reversed(_list_at(node, "content"))
    return "".join(pieces).strip()


def _relations(fields: dict[str, Any], epic_field: str | None) -> Iterator[Relation]:
    parent_type = _text_at(fields, "parent", "fields", "issuetype", "name")
    yield Relation(_text_at(fields, "parent", "key"), "epic" if parent_type == "Epic" else "parent")
    if epic_field:
        yield Relation(_text_at(fields, epic_field), "epic")
    for link in _list_at(fields, "issuelinks"):
        for side in ("inward", "outward"):
            words = _text_at(link, "type", side).lower()
            yield Relation(_text_at(link, f"{side}Issue", "key"), words)


def _at(data: Any, *names: str) -> Any:
    for name in names:
        data = data.get(name) if isinstance(data, dict) else None
    return data


def _text_at(data: Any, *names: str) -> str:
    return value if isinstance(value := _at(data, *names), str) else ""


def _list_at(data: Any, *names: str) -> list[Any]:
    return value if isinstance(value := _at(data, *names), list) else []

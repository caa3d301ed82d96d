"""Keeps other people's text inert in Markdown: no markup, mention, link or hidden marker."""

from __future__ import annotations

import re

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKUP = re.compile(r"[\\*_\[\]|~$]|^[-+#=]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?=\s|$)")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "`": "&#96;"})
_AUTOLINK = re.compile(r"@(?=\w)|#(?=\d)|\bGH-(?=\d)|:(?=//)|\bwww(?=\.)", re.IGNORECASE)
_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=\w)")
_CODE_SPAN = re.compile(r"`([^`]+)`")
_ZERO_WIDTH_SPACE = "\u200b"


def printable(text: str) -> str:
    """One line without control characters, reordering marks or undecodable bytes."""
    return _UNPRINTABLE.sub(lambda found: " " if found[0].isspace() else "\ufffd", text)


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1].rstrip()}…"


def plain(text: str) -> str:
    unlinked = _AUTOLINK.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", printable(text))
    return _LIST_NUMBER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", unlinked)).translate(_ENTITIES)


def code(text: str) -> str:
    # A code span keeps a mention quiet only until someone quotes it in a reply by email.
    text = _MENTION.sub(f"@{_ZERO_WIDTH_SPACE}", printable(text))
    ticks = _longer_than_any_backticks(text, at_least=1)
    padding = " " if "`" in text else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def prose(text: str) -> str:
    """A finding's text, in which names stand in backticks and nothing else is markup."""
    parts = _CODE_SPAN.split(printable(text).strip())
    return "".join(code(part) if index % 2 else plain(part) for index, part in enumerate(parts))


def fenced(text: str, language: str) -> str:
    fence = _longer_than_any_backticks(text, at_least=3)
    return f"{fence}{language}\n{text}\n{fence}"


def link(markdown: str, url: str) -> str:
    safe_url = re.sub(r"[\s()<>\\`]", lambda found: f"%{ord(found[0]):02X}", printable(url))
    return f"[{markdown}]({safe_url})"


def _longer_than_any_backticks(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])

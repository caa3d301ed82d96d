"""Finds the commands in a comment, reading its Markdown as GitHub shows it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.token import Token

MAX_COMMANDS = 5
MAX_ARGUMENT = 300

_COMMAND = re.compile(r"\s*/locksight(?:\s+(\S+)(.*))?\s*", re.IGNORECASE | re.DOTALL)
_HTML = re.compile(r"<!--|-->|<(/?)(?:blockquote|code|pre|q|samp|tt)\b", re.IGNORECASE)
_NOT_A_COMMAND = "\N{OBJECT REPLACEMENT CHARACTER}"


@dataclass(frozen=True)
class Command:
    name: str
    argument: str = ""


def might_hold_commands(body: str) -> bool:
    return "/locksight" in body.lower()


def find_commands(body: str) -> list[Command]:
    """A command starts a line of ordinary text. Each counts once."""
    found = filter(None, map(_COMMAND.fullmatch, _spoken_lines(body)))
    commands = (
        Command(
            (match[1] or "help").lower().rstrip(".,:!")[:40],
            " ".join((match[2] or "").split())[:MAX_ARGUMENT],
        )
        for match in found
    )
    return list(dict.fromkeys(commands))[:MAX_COMMANDS]


class _Html:
    """Markdown ends an HTML block at a blank line, but a browser does not end its elements."""

    def __init__(self) -> None:
        self._in_comment = False
        self._open_tags = 0

    @property
    def is_quoting(self) -> bool:
        return self._in_comment or self._open_tags > 0

    def read(self, html: str) -> None:
        for found in _HTML.finditer(html):
            if found[0] in ("<!--", "-->"):
                self._in_comment = found[0] == "<!--"
            elif not self._in_comment:
                self._open_tags = max(self._open_tags + (-1 if found[1] else 1), 0)


def _spoken_lines(body: str) -> Iterator[str]:
    html, quotes, is_text = _Html(), 0, False
    for token in MarkdownIt("commonmark").enable("table").parse(body):
        if token.tag == "blockquote":
            quotes += token.nesting
        elif token.type == "html_block":
            html.read(token.content)
        elif token.type == "inline":
            lines = _text_of(token, html).split("\n")
            if not quotes and is_text:
                yield from lines
        # A line of dashes further down turns a paragraph into a heading.
        is_text = token.type == "paragraph_open" or token.markup in ("-", "=")


def _text_of(paragraph: Token, html: _Html) -> str:
    text = ""
    for token in paragraph.children or ():
        if token.type == "html_inline":
            html.read(token.content)
        elif token.type in ("softbreak", "hardbreak"):
            text += "\n"
        elif html.is_quoting:
            text += _NOT_A_COMMAND
        elif token.type == "code_inline":
            text += f"`{token.content}`"
        elif token.type == "text":
            text += token.content.replace("\n", " ")
    return text

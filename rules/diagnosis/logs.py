"""Takes the lines of a dump out of whatever a logger has wrapped them in."""

from __future__ import annotations

import re
from collections.abc import Iterator

import msgspec

_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_ESCAPE = re.compile(r"\\[nrt]|#01[125]")
_UNESCAPED = {"\\n": "\n", "\\r": "", "\\t": "\t", "#011": "\t", "#012": "\n", "#015": ""}
_LONGEST_LINE = 8192


def lines_of(text: str) -> Iterator[tuple[int, str]]:
    """Each with its number in the text. A prefix stays, since lines are read from their end."""
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    lines = text.split("\n" if "\n" in text else "\r")
    if re.search(r"\.go:\d+$", lines[-1][-20:]):
        lines.pop()  # It may have been cut in the middle of its number.
    for number, line in enumerate(lines, 1):
        if '{"' in line or "\\" in line or "#01" in line:
            for inner in _unwrapped(line):
                yield number, inner.rstrip()[-_LONGEST_LINE:]
        elif line:
            yield number, line.rstrip()[-_LONGEST_LINE:]


def _unwrapped(line: str, depth: int = 2) -> Iterator[str]:
    """A container's log can hold a program's JSON log, which holds the dump."""
    start = line.find('{"')
    try:
        record = msgspec.json.decode(line[start:]) if start >= 0 and depth else None
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        record = None
    if record is None or "goroutine " in line[:start]:  # A goroutine's labels look like JSON.
        is_escaped = "\\n" in line or "\\t" in line or "#01" in line
        plain = _ESCAPE.sub(lambda found: _UNESCAPED[found[0]], line) if is_escaped else line
        yield from plain.split("\n")
        return
    values = [record]
    for value in values:
        if isinstance(value, dict | list):
            values += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str):
            for inner in value.split("\n"):
                yield from _unwrapped(inner, depth - 1)

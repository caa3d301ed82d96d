"""The hidden lines by which Locksight knows what its own comments are about."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields, replace

from rules import Finding

_MARKER = re.compile(r"<!-- locksight:v1 (\{.*\}) -->")


@dataclass(frozen=True)
class Marker:
    fingerprint: str
    aliases: tuple[str, ...]
    rule: str = ""
    path: str = ""
    line: int = 0
    base: str = ""
    """The branch that the pull request targeted."""
    state: str = "open"
    """Or why it is closed: fixed, dismissed, ignored or withdrawn."""
    banner: str = ""
    """The Markdown that says so above the comment's text."""

    @classmethod
    def of(cls, finding: Finding, base: str = "") -> Marker:
        place = finding.rule, finding.path, finding.line
        return cls(finding.fingerprint, finding.aliases, *place, base)


def with_markers(text: str, findings: Iterable[Finding], base: str = "") -> str:
    return framed(text, [Marker.of(finding, base) for finding in findings])


def framed(text: str, markers: Sequence[Marker]) -> str:
    """The markers' banners, the text, and the markers themselves."""
    banners = "<br>".join(marker.banner for marker in markers if marker.banner)
    return "\n\n".join(filter(None, (banners, text, "\n".join(map(_marker_line, markers)))))


def unframed(body: str) -> str:
    markers = read_markers(body)
    lines = body.strip().replace("\r\n", "\n").split("\n")
    text = "\n".join(lines[: len(lines) - len(markers)]).strip()
    return text.partition("\n\n")[2] if any(marker.banner for marker in markers) else text


def read_markers(body: str) -> list[Marker]:
    """Only the closing lines count: quoted code further up could imitate a marker."""
    markers: list[Marker] = []
    for line in reversed(body.strip().split("\n")):
        if not (found := _MARKER.fullmatch(line.strip())):
            break
        try:
            given = json.loads(found[1])
            known = {each.name: given[each.name] for each in fields(Marker) if each.name in given}
            marker = replace(Marker(**known), aliases=tuple(map(str, given["aliases"])))
        except (ValueError, KeyError, TypeError):
            break
        markers.insert(0, marker)
    return markers


def _marker_line(marker: Marker) -> str:
    content = json.dumps({name: value for name, value in asdict(marker).items() if value != ""})
    inert = re.sub("[<>@]|-(?=-)", lambda found: f"\\u{ord(found[0]):04x}", content)
    return f"<!-- locksight:v1 {inert} -->"

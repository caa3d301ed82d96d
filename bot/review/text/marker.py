"""The hidden lines by which Locksight knows what its own comments are about."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

from rules.report import Finding

_MARKER = re.compile(r"<!-- locksight:v1 (\{.*\}) -->")


@dataclass(frozen=True)
class Marker:
    fingerprint: str
    aliases: tuple[str, ...]


def with_markers(text: str, findings: Iterable[Finding]) -> str:
    return "\n".join([text, "", *map(_marker_line, findings)]).rstrip()


def read_markers(body: str) -> list[Marker]:
    """Only the closing lines count: quoted code further up could imitate a marker."""
    markers: list[Marker] = []
    for line in reversed(body.strip().split("\n")):
        if not (found := _MARKER.fullmatch(line.strip())):
            break
        try:
            fields = json.loads(found[1])
            marker = Marker(str(fields["fingerprint"]), tuple(map(str, fields["aliases"])))
        except (ValueError, KeyError, TypeError):
            break
        markers.insert(0, marker)
    return markers


def _marker_line(finding: Finding) -> str:
    fields = json.dumps({"fingerprint": finding.fingerprint, "aliases": finding.aliases})
    unable_to_end_the_comment = fields.replace(">", r"\u003e").replace("--", r"\u002d\u002d")
    return f"<!-- locksight:v1 {unable_to_end_the_comment} -->"

"""What the lines above a file's package clause say."""

from __future__ import annotations

import re

_PACKAGE_CLAUSE = re.compile(rb"^(?:\xef\xbb\xbf)?package\s", re.M)
_GENERATED = re.compile(rb"^(?:\xef\xbb\xbf)?// Code generated .* DO NOT EDIT\.?\r?$", re.M)
_CONSTRAINT = re.compile(rb"^(?:\xef\xbb\xbf)?//(go:build| \+build) (.*)$", re.M)


def _header(source: bytes) -> bytes:
    clause = _PACKAGE_CLAUSE.search(source)
    return source[: clause.start()] if clause else b""


def is_generated(source: bytes) -> bool:
    return bool(_GENERATED.search(_header(source)))


def build_constraint(source: bytes) -> str:
    match = _CONSTRAINT.search(_header(source))
    if match is None:
        return ""
    expression = match[2].decode(errors="replace").strip()
    if match[1] == b"go:build":
        return expression
    return " || ".join(option.replace(",", " && ") for option in expression.split())

"""Keeps the results of a stage in the cache, so that no stale or damaged entry is ever read."""

from __future__ import annotations

import hashlib
import zlib
from functools import cache
from pathlib import Path

from rules.inputs import Cache

LOWERED = ("limits.py", "syntax/*.py")
BOUND = ("limits.py", "syntax/*.py", "symbols/*.py", "ir/*.py", "runtime/*.py", "catalog/*.*")
CHECKED = ("**/*.py", "catalog/*.toml")


@cache
def _version(sources: tuple[str, ...]) -> str:
    root = Path(__file__).parents[1]
    paths = (path for pattern in sources for path in sorted(root.glob(pattern)))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]


def _checksum(value: bytes) -> bytes:
    return zlib.crc32(value).to_bytes(4)


class Shelf:
    def __init__(self, cache: Cache, sources: tuple[str, ...]) -> None:
        """An entry lasts for as long as the `sources` that produce it are unchanged."""
        self._cache = cache
        self._version = _version(sources)

    def get(self, key: str) -> bytes | None:
        entry = self._cache.get(f"{self._version}-{key}") or b""
        value = entry[4:]
        return value if entry[:4] == _checksum(value) else None

    def put(self, key: str, value: bytes) -> None:
        self._cache.put(f"{self._version}-{key}", _checksum(value) + value)

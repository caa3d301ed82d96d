"""Picks the files to analyse and lowers them, through the cache and on several cores."""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import msgspec

from rules.go.syntax import File
from rules.inputs import Cache, Progress, SourceTree

_UNBUILT_FOLDERS = {"vendor", "testdata"}
_BYTES_WORTH_A_FORK = 400_000
_MOST_PROCESSES = 4


def is_analysed(path: str, *, include_tests: bool) -> bool:
    *folders, name = path.split("/")
    return (
        name.endswith(".go")
        and (include_tests or not name.endswith("_test.go"))
        and _UNBUILT_FOLDERS.isdisjoint(folders)
    )


@cache
def _format() -> str:
    """Changes whenever lowering does, so that no stale entry is ever read."""
    here = Path(__file__).parent
    sources = [here / "syntax.py", here / "parsing.py", here.parent / "limits.py"]
    sources += sorted(here.glob("lower*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


class Loader:
    """Lowers each blob once, however many trees hold it."""

    def __init__(self, cache: Cache | None, progress: Progress | None) -> None:
        self._cache = cache
        self._progress = progress
        self._files: dict[str, File] = {}
        self._decoder = msgspec.msgpack.Decoder(File)

    def load(self, tree: SourceTree, *, include_tests: bool) -> dict[str, File]:
        blobs = {
            path: blob
            for path, blob in sorted(tree.files.items())
            if is_analysed(path, include_tests=include_tests)
        }
        missing = {blob: path for path, blob in blobs.items() if not self._recall(blob)}
        sources = [tree.read(path) for path in missing.values()]
        for done, (blob, packed) in enumerate(zip(missing, _lower_all(sources), strict=True), 1):
            self._files[blob] = self._decoder.decode(packed)
            if self._cache:
                self._cache.put(f"{_format()}-{blob}", packed)
            if self._progress:
                self._progress("Parsing", done, len(missing))
        return {path: self._files[blob] for path, blob in blobs.items()}

    def _recall(self, blob: str) -> bool:
        if blob in self._files:
            return True
        packed = self._cache.get(f"{_format()}-{blob}") if self._cache else None
        if packed is None:
            return False
        try:
            self._files[blob] = self._decoder.decode(packed)
        except msgspec.DecodeError:
            return False
        return True


def _lower_packed(source: bytes) -> bytes:
    from rules.go.lower import lower  # A warm cache never needs the parser.

    return msgspec.msgpack.encode(lower(source))


def _lower_all(sources: list[bytes]) -> Iterator[bytes]:
    processes = min(os.cpu_count() or 1, _MOST_PROCESSES)
    can_fork = hasattr(os, "fork") and threading.active_count() == 1
    if processes < 2 or not can_fork or sum(map(len, sources)) < _BYTES_WORTH_A_FORK:
        yield from map(_lower_packed, sources)
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(processes, get_context("fork")) as pool:
        yield from pool.map(_lower_packed, sources, chunksize=4)

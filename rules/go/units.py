"""Binds a whole program, a file at a time, reusing what another revision or run has bound."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import msgspec

from rules.forking import Aside, shares, usable_cores
from rules.go.bind import Binder
from rules.go.ops import Unit
from rules.go.packing import pack, unpack
from rules.go.program import Source
from rules.go.shelf import BOUND, Shelf
from rules.go.surface import Surface, digest
from rules.go.types import Types
from rules.inputs import Cache, Progress

# In a very large tree, a second process would cost too much memory.
_BYTES_WORTH_A_FORK = range(500_000, 32_000_000)


class Units:
    def __init__(self, cache: Cache | None, progress: Progress | None) -> None:
        self._shelf = Shelf(cache, BOUND) if cache else None
        self._progress = progress
        self._known: dict[tuple[str, str], list[Unit]] = {}

    def of(self, types: Types, blobs: Mapping[str, str]) -> list[Unit]:
        binder, sources = Binder(types), types.program.sources
        keys = {p: f"{blobs[p]}-{found}" for p, found in self._fingerprints(binder, blobs).items()}
        missing = [path for path, key in keys.items() if not self._recall(sources[path], key)]
        for done, (path, units, packed) in enumerate(_bind_all(binder, missing), 1):
            self._known[path, keys[path]] = units
            if self._shelf:
                self._shelf.put(keys[path], packed or pack(units))
            if self._progress:
                self._progress("Resolving", done, len(missing))
        return [unit for place in keys.items() for unit in self._known[place]]

    def _fingerprints(self, binder: Binder, blobs: Mapping[str, str]) -> dict[str, str]:
        """They are kept too, since a review's base has mostly been seen before."""
        sources = binder.types.program.sources
        key = digest(f"{binder.types.catalog.extensions}{list(sources)}{sorted(blobs.items())}")
        if self._shelf and (packed := self._shelf.get(key)):
            found = msgspec.msgpack.decode(packed, type=list[str])
        else:
            found = list(map(Surface(binder).fingerprint, sources.values()))
            if self._shelf:
                self._shelf.put(key, msgspec.msgpack.encode(found))
        return {path: f for path, f in zip(sources, found, strict=True) if sources[path].keys}

    def _recall(self, source: Source, key: str) -> bool:
        place = source.path, key
        if place not in self._known and self._shelf and (packed := self._shelf.get(key)):
            self._known[place] = unpack(packed, source)
        return place in self._known


def _bind_all(binder: Binder, paths: list[str]) -> Iterator[tuple[str, list[Unit], bytes | None]]:
    """A second process takes two fifths, since its share has to be packed and unpacked."""
    sources = binder.types.program.sources
    sizes = {path: len(sources[path].file.bodies) for path in paths}
    fork = sum(sizes.values()) in _BYTES_WORTH_A_FORK and usable_cores() > 1
    theirs = [path for part in shares(sizes, 5)[3:] for path in part] if fork else []
    with Aside(binder, fork=fork) as aside:
        answer = aside.ask(_bind_packed, theirs)
        for path in sorted(sizes.keys() - theirs):
            yield path, binder.bind(sources[path]), None
        for path, packed in answer().items():
            yield path, unpack(packed, sources[path]), packed


def _bind_packed(binder: Binder, paths: list[str]) -> dict[str, bytes]:
    return {path: pack(binder.bind(binder.types.program.sources[path])) for path in paths}

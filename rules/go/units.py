"""Binds a whole program, a file at a time, reusing what another revision or run has bound."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from rules.go.bind import Binder
from rules.go.ops import Unit
from rules.go.packing import pack, unpack
from rules.go.program import Source
from rules.go.shelf import BOUND, Shelf
from rules.go.surface import Surface, digest
from rules.go.types import Types
from rules.inputs import Cache, Progress


class Units:
    def __init__(self, cache: Cache | None, progress: Progress | None) -> None:
        self._shelf = Shelf(cache, BOUND) if cache else None
        self._progress = progress
        self._known: dict[tuple[str, str], list[Unit]] = {}

    def of(self, types: Types, blobs: Mapping[str, str]) -> list[Unit]:
        binder, sources = Binder(types), types.program.sources
        fingerprints = self._fingerprints(binder, blobs)
        units: list[Unit] = []
        for done, (path, fingerprint) in enumerate(fingerprints.items(), 1):
            key = f"{blobs[path]}-{fingerprint}"
            if (path, key) not in self._known:
                self._known[path, key] = self._recall_or_bind(binder, sources[path], key)
            units += self._known[path, key]
            if self._progress:
                self._progress("Resolving", done, len(fingerprints))
        return units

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

    def _recall_or_bind(self, binder: Binder, source: Source, key: str) -> list[Unit]:
        if self._shelf and (packed := self._shelf.get(key)):
            return unpack(packed, source)
        units = binder.bind(source)
        if self._shelf:
            self._shelf.put(key, pack(units))
        return units

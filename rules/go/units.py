"""Binds a whole program, a file at a time, reusing what another revision or run has bound."""

from __future__ import annotations

from collections.abc import Mapping

from rules.go.bind import Binder
from rules.go.ops import Unit
from rules.go.packing import pack, unpack
from rules.go.program import Source
from rules.go.shelf import BOUND, Shelf
from rules.go.surface import Surface
from rules.go.types import Types
from rules.inputs import Cache, Progress


class Units:
    def __init__(self, cache: Cache | None, progress: Progress | None) -> None:
        self._shelf = Shelf(cache, BOUND) if cache else None
        self._progress = progress
        self._known: dict[tuple[str, str], list[Unit]] = {}

    def of(self, types: Types, blobs: Mapping[str, str]) -> list[Unit]:
        binder, sources = Binder(types), types.program.sources
        surface = Surface(binder)
        units: list[Unit] = []
        for done, (path, source) in enumerate(sources.items(), 1):
            if source.keys:
                key = f"{blobs[path]}-{surface.fingerprint(source)}"
                if (path, key) not in self._known:
                    self._known[path, key] = self._recall_or_bind(binder, source, key)
                units += self._known[path, key]
            if self._progress:
                self._progress("Resolving", done, len(sources))
        return units

    def _recall_or_bind(self, binder: Binder, source: Source, key: str) -> list[Unit]:
        if self._shelf and (packed := self._shelf.get(key)):
            return unpack(packed, source)
        units = binder.bind(source)
        if self._shelf:
            self._shelf.put(key, pack(units))
        return units

"""Binds a whole program, a file at a time, reusing what another revision or run has bound."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property

import msgspec

from rules.inputs import Cache, Progress
from rules.ir.bind import Binder
from rules.ir.ops import Unit
from rules.ir.packing import pack, unpack
from rules.ir.surface import Surface, digest
from rules.runtime.forking import Aside, shares, usable_cores
from rules.runtime.shelf import BOUND, Shelf
from rules.symbols.program import Source
from rules.symbols.types import Types

# In a very large tree, a second process would cost too much memory.
_BYTES_WORTH_A_FORK = range(135_000, 8_600_000)
Bound = tuple[str, list[Unit], bytes | None]
"""A file's path and functions, and those packed, if another process made them."""


class Unbound:
    def __init__(self, types: Types, blobs: Mapping[str, str]) -> None:
        self.binder, self.blobs = Binder(types), blobs
        self.sources = {path: s for path, s in types.program.sources.items() if s.keys}
        """The files that have functions."""

    @cached_property
    def key(self) -> str:
        """Two trees with the same key bind alike."""
        types = self.binder.types
        files = [(path, self.blobs[path]) for path in types.program.sources]
        return digest(f"{types.catalog.extensions}{types.program.modules.layout}{files}")

    def file_keys(self) -> dict[str, str]:
        """Two files with the same key bind alike."""
        fingerprint = Surface(self.binder).fingerprint
        return {p: f"{self.blobs[p]}-{fingerprint(source)}" for p, source in self.sources.items()}

    def bind_packed(self, paths: list[str]) -> dict[str, bytes]:
        return {path: pack(self.binder.bind(self.sources[path])) for path in paths}

    def is_worth_a_fork(self, paths: list[str]) -> bool:
        return sum(self.sizes(paths).values()) in _BYTES_WORTH_A_FORK and usable_cores() > 1

    def sizes(self, paths: list[str]) -> dict[str, int]:
        return {path: len(self.sources[path].file.bodies) for path in paths}


class Units:
    def __init__(self, cache: Cache | None, progress: Progress | None) -> None:
        self._shelf = Shelf(cache, BOUND) if cache is not None else None
        self._progress = progress
        self._known: dict[tuple[str, str], list[Unit]] = {}

    def of_one(self, tree: Unbound) -> list[Unit]:
        if self._shelf:
            return self._assemble(tree, self._file_keys(tree))
        bound = {path: units for path, units, _ in self._bind(tree, list(tree.sources))}
        return [unit for path in tree.sources for unit in bound[path]]

    def of_both(self, base: Unbound, head: Unbound) -> tuple[list[Unit], list[Unit]]:
        """While the base is read or bound, a second process sees to what is new in the head."""
        keys, sources = self._stored_keys(head), head.sources
        changed = [path for path in sources if head.blobs[path] != base.blobs.get(path)]
        fork = keys is None and head.is_worth_a_fork(list(sources))
        with Aside(head, fork=fork) as aside:
            new_keys = aside.ask(Unbound.file_keys)
            new_files = aside.ask(Unbound.bind_packed, changed if fork else [])
            before = self._assemble(base, self._file_keys(base))
            keys = self._store_keys(head, new_keys()) if keys is None else keys
            for path, packed in new_files().items():
                self._keep(keys[path], (path, unpack(packed, sources[path]), packed))
        return before, self._assemble(head, keys)

    def _assemble(self, tree: Unbound, keys: dict[str, str]) -> list[Unit]:
        sources = tree.sources
        missing = [path for path, key in keys.items() if not self._recall(sources[path], key)]
        for bound in self._bind(tree, missing):
            self._keep(keys[bound[0]], bound)
        return [unit for place in keys.items() for unit in self._known[place]]

    def _bind(self, tree: Unbound, paths: list[str]) -> Iterator[Bound]:
        for done, bound in enumerate(_bind_all(tree, paths), 1):
            yield bound
            if self._progress:
                self._progress("Resolving", done, len(paths))

    def _keep(self, key: str, bound: Bound) -> None:
        path, units, packed = bound
        self._known[path, key] = units
        if self._shelf:
            self._shelf.put(key, packed or pack(units))

    def _recall(self, source: Source, key: str) -> bool:
        place = source.path, key
        if place not in self._known and self._shelf and (packed := self._shelf.get(key)):
            self._known[place] = unpack(packed, source)
        return place in self._known

    def _file_keys(self, tree: Unbound) -> dict[str, str]:
        """They are kept too, since a review's base has mostly been seen before."""
        return self._stored_keys(tree) or self._store_keys(tree, tree.file_keys())

    def _stored_keys(self, tree: Unbound) -> dict[str, str] | None:
        packed = self._shelf.get(tree.key) if self._shelf else None
        if not packed:
            return None
        return dict(zip(tree.sources, msgspec.msgpack.decode(packed, type=list[str]), strict=True))

    def _store_keys(self, tree: Unbound, keys: dict[str, str]) -> dict[str, str]:
        if self._shelf:
            self._shelf.put(tree.key, msgspec.msgpack.encode(list(keys.values())))
        return keys


def _bind_all(tree: Unbound, paths: list[str]) -> Iterator[Bound]:
    """A second process takes two fifths, since its share has to be packed and unpacked."""
    sources, fork = tree.sources, tree.is_worth_a_fork(paths)
    theirs = [path for part in shares(tree.sizes(paths), 5)[3:] for path in part] if fork else []
    with Aside(tree, fork=fork) as aside:
        answer = aside.ask(Unbound.bind_packed, theirs)
        for path in sorted(set(paths).difference(theirs)):
            yield path, tree.binder.bind(sources[path]), None
        for path, packed in answer().items():
            yield path, unpack(packed, sources[path]), packed

"""Keeps what the rules found in a tree, for when that tree is the base of a review."""

from __future__ import annotations

from typing import NamedTuple

import msgspec

from rules.changes.revision import Revision
from rules.changes.sightings import Sighting
from rules.go.shelf import CHECKED, Shelf
from rules.go.surface import digest
from rules.inputs import Cache
from rules.locks.precedent import Guarding


class Baseline(NamedTuple):
    guarding: Guarding
    sightings: list[Sighting]


class _Stored(NamedTuple):
    baseline: Baseline
    paths: list[bytes]
    """The sightings' own, which need not be UTF-8."""


class Baselines:
    def __init__(self, cache: Cache | None) -> None:
        self._shelf = Shelf(cache, CHECKED) if cache else None

    def get(self, revision: Revision) -> Baseline | None:
        packed = self._shelf.get(_key(revision)) if self._shelf else None
        return _unpack(packed) if packed else None

    def put(self, revision: Revision, baseline: Baseline) -> None:
        if self._shelf:
            self._shelf.put(_key(revision), _pack(baseline))

    def remember(self, revision: Revision, sightings: list[Sighting]) -> None:
        """For a tree that this process has analysed."""
        if self._shelf and not self._shelf.get(_key(revision)):
            found = sorted(revision.without_base(sightings), key=lambda sighting: sighting.rule)
            self.put(revision, Baseline(revision.guarding(), found))


def _pack(baseline: Baseline) -> bytes:
    paths = [sighting.path.encode(errors="surrogatepass") for sighting in baseline.sightings]
    pathless = [sighting._replace(path="") for sighting in baseline.sightings]
    return msgspec.msgpack.encode(_Stored(baseline._replace(sightings=pathless), paths))


def _unpack(packed: bytes) -> Baseline:
    baseline, paths = msgspec.msgpack.decode(packed, type=_Stored)
    pairs = zip(baseline.sightings, paths, strict=True)
    sightings = [s._replace(path=path.decode(errors="surrogatepass")) for s, path in pairs]
    return baseline._replace(sightings=sightings)


def _key(revision: Revision) -> str:
    return digest(f"{revision.unbound.key}{[*revision.checks]}{revision.options.min_wait_seconds}")

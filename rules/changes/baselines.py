"""Keeps what the rules found in a tree, for when that tree is the base of a review."""

from __future__ import annotations

from typing import NamedTuple

import msgspec

from rules.changes.records import FaultRecord
from rules.changes.revision import Revision
from rules.inputs import Cache
from rules.ir.surface import digest
from rules.races.precedent import Guarding
from rules.runtime.shelf import CHECKED, Shelf


class Baseline(NamedTuple):
    guarding: Guarding
    records: list[FaultRecord]


class _Stored(NamedTuple):
    baseline: Baseline
    paths: list[bytes]
    """The records' own, which need not be UTF-8."""


class Baselines:
    def __init__(self, cache: Cache | None) -> None:
        self._shelf = Shelf(cache, CHECKED) if cache is not None else None

    def get(self, revision: Revision) -> Baseline | None:
        packed = self._shelf.get(key_of(revision)) if self._shelf else None
        return _unpack(packed) if packed else None

    def put(self, revision: Revision, baseline: Baseline) -> None:
        if self._shelf:
            self._shelf.put(key_of(revision), _pack(baseline))

    def remember(self, revision: Revision, records: list[FaultRecord]) -> None:
        """For a tree that this process has analysed."""
        if self._shelf and not self._shelf.get(key_of(revision)):
            found = sorted(revision.without_base(records), key=lambda record: record.rule)
            self.put(revision, Baseline(revision.guarding(), found))


def _pack(baseline: Baseline) -> bytes:
    paths = [record.path.encode(errors="surrogatepass") for record in baseline.records]
    pathless = [record._replace(path="") for record in baseline.records]
    return msgspec.msgpack.encode(_Stored(baseline._replace(records=pathless), paths))


def _unpack(packed: bytes) -> Baseline:
    baseline, paths = msgspec.msgpack.decode(packed, type=_Stored)
    pairs = zip(baseline.records, paths, strict=True)
    records = [s._replace(path=path.decode(errors="surrogatepass")) for s, path in pairs]
    return baseline._replace(records=records)


def key_of(revision: Revision) -> str:
    """Two revisions with the same key have the same faults."""
    settings = revision.options.min_wait_seconds, revision.options.lock_order
    return digest(f"{revision.unbound.key}{[*revision.checks]}{settings}")

"""Finds who holds the lock that a goroutine wants."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from rules.diagnosis.goroutines import Goroutine, Instance
from rules.ir.ops import Path

_LARGEST_OBJECT = 1 << 16
_KEPT_OF_ONE_STACK = 3


class Evidence(IntEnum):
    """That a goroutine holds the very lock that another wants. The best comes first."""

    REPORTED = 0
    SAME_LOCK = 1
    SAME_CLASS = 2
    SOME_PATHS = 3
    NESTED = 4
    """It wants that lock itself, and names the one that it holds in another way."""


class Holder(NamedTuple):
    goroutine: Goroutine
    instance: Instance


class Blockers(NamedTuple):
    holders: tuple[Holder, ...] = ()
    evidence: Evidence = Evidence.SAME_LOCK
    writer: Goroutine | None = None
    """It is ahead in the queue, and waits for the holders."""

    @property
    def is_ambiguous(self) -> bool:
        """Several goroutines hold a lock of the class, and only one can have this one."""
        count = sum(len(holder.goroutine.ids) for holder in self.holders)
        is_shared = all(holder.instance.claim.read for holder in self.holders)
        return count > 1 and not is_shared


class _Index:
    """Finds the claims that may be on a given lock, without going through them all."""

    def __init__(self, holders: Iterable[Holder], offsets: dict[Path, int]) -> None:
        self._offsets = offsets
        self._by_key: defaultdict[Hashable, list[Holder]] = defaultdict(list)
        self._by_alias: defaultdict[str, list[Holder]] = defaultdict(list)
        self._by_home: defaultdict[str, dict[int, list[Holder]]] = defaultdict(dict)
        kept: Counter[Hashable] = Counter()
        for holder in holders:
            instance, keys = holder.instance, self._keys(holder.instance)
            for key in keys:
                kept[instance.claim, key] += 1
                self._by_key[key] += [holder] * (kept[instance.claim, key] <= _KEPT_OF_ONE_STACK)
            kind = instance.claim, bool(instance.home), bool(instance.address)
            kept[kind] += 1
            for alias in instance.claim.aliases:
                self._by_alias[alias] += [holder] * (kept[kind] <= _KEPT_OF_ONE_STACK)
                if instance.home and not self._address(instance):
                    self._by_home[alias].setdefault(instance.home[0], []).append(holder)
        self._homes = {alias: sorted(homes) for alias, homes in self._by_home.items()}
        self.matching = cache(self._matching)

    def _address(self, instance: Instance) -> int | None:
        if instance.address or not instance.home or instance.home[1] not in self._offsets:
            return instance.address
        return instance.home[0] + self._offsets[instance.home[1]]

    def _keys(self, instance: Instance) -> frozenset[Hashable]:
        address = self._address(instance)
        return instance.keys | {address} if address else instance.keys

    def _matching(self, want: Instance) -> list[tuple[Holder, bool]]:
        """With each, whether it is known to be the same lock."""
        found = {id(h): (h, True) for key in self._keys(want) for h in self._by_key.get(key, ())}
        address = self._address(want)
        for alias in sorted(want.claim.aliases):
            others = [
                h for h in self._by_alias.get(alias, ()) if not self._differ(want, h.instance)
            ]
            homes = self._homes.get(alias, [])
            # A lock lies a little above the address of the object that it is part of.
            if address and (below := bisect_right(homes, address)):
                home = homes[below - 1]
                near = self._by_home[alias][home] if address - home < _LARGEST_OBJECT else []
                others += near[:_KEPT_OF_ONE_STACK]
            for holder in others:
                found.setdefault(id(holder), (holder, False))
        return sorted(found.values(), key=lambda match: match[0].goroutine.ids[0])

    def _differ(self, want: Instance, held: Instance) -> bool:
        """Unless they share a key."""
        if want.label and held.label:
            return True
        if want.home and held.home and want.home[1] == held.home[1]:
            return True
        return bool(self._address(want) and (held.home or held.address))


class Holders:
    def __init__(self, goroutines: list[Goroutine], first_fields: Iterable[Path]) -> None:
        offsets = dict.fromkeys(first_fields, 0)
        for want in (goroutine.want for goroutine in goroutines):
            if want and want.home and want.address:
                offsets[want.home[1]] = want.address - want.home[0]
        self._holds = _Index((Holder(g, h) for g in goroutines for h in g.holds), offsets)
        writers = (Holder(g, g.want) for g in goroutines if g.want and g.position.awaits_readers)
        self._writers = _Index(writers, offsets)

    def of(self, waiter: Goroutine) -> Blockers:
        want = waiter.want
        assert want is not None
        ranked = self._ranked(waiter, want)
        if reported := [h for evidence, h in ranked if evidence is Evidence.REPORTED]:
            return Blockers(tuple(reported[:1]), Evidence.REPORTED)
        readers = [each for each in ranked if each[1].instance.claim.read]
        if waiter.position.awaits_readers:
            return _best(readers)
        exclusive = _best([each for each in ranked if not each[1].instance.claim.read])
        writers = sorted(self._writers.matching(want), key=lambda match: not match[1])
        if writers:
            evidence = Evidence.SAME_LOCK if writers[0][1] else Evidence.SAME_CLASS
            if not exclusive.holders or evidence <= exclusive.evidence:
                writer = writers[0][0].goroutine
                return self.of(writer)._replace(writer=writer)
        return exclusive if exclusive.holders or want.claim.read else _best(readers)

    def _ranked(self, waiter: Goroutine, want: Instance) -> list[tuple[Evidence, Holder]]:
        matches = self._holds.matching(want)
        own = [(Holder(waiter, held), True) for held in waiter.holds if _is_reentry(held, want)]
        ranked = []
        for holder, is_same in (*own, *(m for m in matches if m not in own)):
            goroutine, held = holder
            theirs = goroutine.want
            if is_same and held.label and held.label == want.label:
                evidence = Evidence.REPORTED
            elif not held.claim.is_certain and theirs and theirs.claim.op is held.claim.op:
                continue  # Left over from an earlier turn of a loop, by any of those that wait.
            elif not held.claim.is_certain:
                evidence = Evidence.SOME_PATHS
            elif is_same:
                evidence = Evidence.SAME_LOCK
            elif theirs and _is_reentry(held, theirs):
                if theirs.address and want.address and theirs.address != want.address:
                    continue
                evidence = Evidence.SAME_LOCK if theirs.keys & want.keys else Evidence.SAME_CLASS
            elif goroutine is waiter or (theirs and theirs.keys & want.keys):
                evidence = Evidence.NESTED
            else:
                evidence = Evidence.SAME_CLASS
            ranked.append((evidence, holder))
        return ranked


def _is_reentry(held: Instance, want: Instance) -> bool:
    """Both are one goroutine's."""
    return bool(held.keys & want.keys or held.claim.names & want.claim.names)


def _best(ranked: list[tuple[Evidence, Holder]]) -> Blockers:
    if not ranked:
        return Blockers()
    best = min(evidence for evidence, _ in ranked)
    is_shared = all(holder.instance.claim.read for _, holder in ranked)
    enough = max(best, Evidence.SAME_CLASS) if is_shared else best
    holders = {h.goroutine: h for evidence, h in reversed(ranked) if evidence <= enough}
    return Blockers(tuple(reversed(holders.values())), best)

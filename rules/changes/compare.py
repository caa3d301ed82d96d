"""Decides which faults a change introduces, and which it removes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Set

from rules import grounds
from rules.changes.moves import Moves
from rules.changes.records import FaultRecord, WaitLength
from rules.report import SEVERITY_RANK
from rules.symbols.program import short
from rules.symbols.types import owner

# From exact to loose. The later ones pair what is left when a function was renamed or extracted, a
# callee or field was renamed, or a package moved.
_KEYS: tuple[Callable[[FaultRecord], Hashable], ...] = (
    lambda s: (s.key, s.line if s.spelling is None else s.spelling),
    lambda s: (s.key, s.severity == "note"),
    lambda s: s.key,
    lambda s: (s.rule, short(s.cls), s.kind, short(s.target), s.severity == "note"),
    lambda s: (s.rule, short(s.cls), s.kind, short(s.target)),
    lambda s: (s.rule, short(s.cls), s.function, s.kind, s.severity == "note"),
    lambda s: (s.rule, s.kind, s.target.rpartition(".")[2], s.severity == "note"),
    lambda s: (s.rule, owner(s.cls), s.unit, s.kind, owner(s.target), s.severity == "note"),
)
# How the rest of the code behaves is not the doing of one change.
_OF_OTHER_CODE = frozenset(
    ground.code
    for ground in (
        grounds.RARELY_KEPT,
        grounds.SPECIAL_LOCK,
        grounds.USUAL_ORDER,
        grounds.SERIALISES,
        grounds.NO_VICTIM,
        grounds.NO_GETTER,
        grounds.UNUSED,
        grounds.LONG_ROUTE,
        grounds.MANY_FORKS,
        grounds.FAR_WAIT,
        grounds.STRAY_USE,
        grounds.NO_WITNESS,
        grounds.SET_ONCE,
        grounds.WORKFLOW,
        grounds.INCIDENTAL_LOCK,
        grounds.HELD_UNSEEN,
        grounds.GUESSED_TARGET,
    )
)
# A function that is being rewritten is no likelier to race than one that is left alone.
_UNSHOWN_RACES = frozenset({grounds.STRAY_USE.code, grounds.NO_WITNESS.code})
_OF_BRIEF_WAITS = frozenset(
    ground.code for ground in (grounds.SHORT_WAIT, grounds.HAS_ROOM, grounds.ROOM_CHECKED)
)
_OFTEN_LATENT = frozenset({"stale-check", "write-under-read-lock"})
_OF_STANDING_RULES = frozenset({grounds.GUARDED_BEFORE.code, grounds.BORNE_OUT.code})


def compare(
    base: list[FaultRecord], head: list[FaultRecord], moves: Moves, altered: Set[str]
) -> tuple[list[FaultRecord], list[FaultRecord]]:
    """The head's new faults, and the base's fixed ones. A second identical fault is new."""
    old, new, grown = _worst_first(base), _worst_first(head), []

    def has_moved(a: FaultRecord, b: FaultRecord) -> bool:
        return moves.between(a.unit, b.unit)

    def is_renamed(a: FaultRecord, b: FaultRecord) -> bool:
        return (
            moves.is_of_renamed_type(a.unit, b.unit)
            or moves.is_under_new_names(a, b)
            or moves.has_moved_at_both_ends(a, b)
        )

    rounds: list[tuple[Callable[[FaultRecord], Hashable], Callable[..., bool]]]
    rounds = [(key, has_moved) for key in _KEYS]
    for key, are_alike in (*rounds, (_regardless_of_names, is_renamed)):
        waiting: dict[Hashable, list[FaultRecord]] = {}
        for record in old:
            waiting.setdefault(key(record), []).append(record)
        unmatched = []
        for record in new:
            twins = waiting.get(key(record), [])
            near = (twin for twin in twins if are_alike(twin, record))
            twin = next((twin for twin in near if not _was_mended_in_place(twin, record)), None)
            if twin is None:
                unmatched.append(record)
                continue
            twins.remove(twin)
            if _has_lost_its_check(twin, record):
                grown.append(
                    record._replace(evidence=grounds.CHECK_REMOVED.code, severity="warning")
                )
            elif _has_grown(twin, record, altered):
                grown.append(record)
        left = {record for twins in waiting.values() for record in twins}
        old, new = [record for record in old if record in left], unmatched
    known, ordered = (
        _Known(base, moves, altered),
        {(s.cls, s.target) for s in base if s.kind == "order"},
    )
    new = [_as_party_to_a_deadlock(record, ordered, altered) for record in new]
    unveiled = _no_longer_ignored(base, head, new + grown)
    return [*map(known.weigh, new), *map(known.weigh_grown, grown), *unveiled], old


def _regardless_of_names(record: FaultRecord) -> Hashable:
    return record.rule, record.kind, record.severity == "note"


def _was_mended_in_place(old: FaultRecord, new: FaultRecord) -> bool:
    """The old leak's exit is still there, and the new one's is an addition."""
    if old.rule != "lock-leak" or old.body != new.body or not (old.spelling and new.spelling):
        return False
    is_kept = new.neighbours.count(old.spelling) >= old.neighbours.count(old.spelling)
    return is_kept and new.spelling not in old.neighbours


def _has_lost_its_check(old: FaultRecord, new: FaultRecord) -> bool:
    """Its authors expected the channel to fill up, whatever now suggests that it won't."""
    is_lost = grounds.ROOM_CHECKED.code in set(old.codes) - set(new.codes)
    is_not_replaced = not new.target and new.tests < old.tests
    is_told_otherwise = new.is_deadlock or grounds.TEST_DOUBLE.code in new.codes
    return is_lost and is_not_replaced and not is_told_otherwise


def _as_party_to_a_deadlock(
    new: FaultRecord, ordered: set[tuple[str, str]], altered: Set[str]
) -> FaultRecord:
    if new.kind == "order" and altered.isdisjoint(new.parties):
        return new._replace(is_bystander=True)
    if new.rule == "double-lock" and new.target in altered and new.unit not in altered:
        return new._replace(is_bystander=True)
    is_only_usual = new.codes[1:] == (grounds.USUAL_ORDER.code,)
    if is_only_usual and (new.cls, new.target) not in ordered:
        return new._replace(evidence=grounds.NEW_CYCLE.code, severity="warning")
    return new


def _has_grown(old: FaultRecord, new: FaultRecord, altered: Set[str]) -> bool:
    """A wait is longer or can now deadlock, or the change took away what made a fault a note."""
    if new.bound > old.bound > 0 or new.is_deadlock > old.is_deadlock:
        return True
    is_shown = new.codes[0] == grounds.LOCK_TAKEN_AWAY.code
    lost = set(old.codes[1:]) - set(new.codes) - _OF_OTHER_CODE
    # Once code has moved, what excused it may only have dropped out of sight.
    is_likelier = bool(lost) and old.body == new.body and _UNSHOWN_RACES.isdisjoint(new.codes)
    is_promoted = old.severity == "note" != new.severity and (is_shown or is_likelier)
    return is_promoted and not altered.isdisjoint(new.parties)


def _worst_first(records: list[FaultRecord]) -> list[FaultRecord]:
    return sorted(records, key=lambda s: (SEVERITY_RANK[s.severity], -s.bound))


def _no_longer_ignored(
    base: list[FaultRecord], head: list[FaultRecord], new: list[FaultRecord]
) -> list[FaultRecord]:
    """Old faults whose marker the change takes away."""
    ignored = {s.key for s in base if s.markers} - {s.key for s in base if not s.markers}
    ignored -= {record.key for record in new}
    return [record for record in head if record.key in ignored and not record.markers]


class _Known:
    """What the base already did under each lock."""

    def __init__(self, base: list[FaultRecord], moves: Moves, altered: Set[str]) -> None:
        self._existed, self._altered = moves.existed, altered
        self._is_new_lock = moves.is_new_lock
        self._routes = {record.waiting_place for record in base if record.severity != "note"}
        hangs = (r for r in base if r.is_deadlock and r.severity != "note")
        self._deadlocks = {record.waiting_place for record in hangs}
        self._orders = {r.key for r in base if r.kind == "order" and r.severity != "note"}
        self._waits: dict[tuple[str, str], list[WaitLength]] = {}
        self._longest_bound: dict[str, float] = {}
        """For each lock that was slow."""
        slow = (r for r in base if r.wait and _OF_BRIEF_WAITS.isdisjoint(r.codes))
        self._slow_holds = {(record.unit, record.cls) for record in slow}
        for record in base:
            if record.wait and record.severity != "note":
                longest = self._longest_bound.get(record.cls, 0)
                self._longest_bound[record.cls] = max(longest, record.bound)
                self._waits.setdefault((record.unit, record.cls), []).append(record.wait)

    def recall(self, record: FaultRecord) -> FaultRecord:
        earlier = self._waits.get((record.unit, record.cls), ()) if record.wait else ()
        return record._replace(earlier=tuple(earlier))

    def weigh_grown(self, record: FaultRecord) -> FaultRecord:
        objection = grounds.EXPOSED.code * self._is_only_exposed(record)
        return self.recall(record)._replace(objection=objection or record.objection)

    def _is_only_exposed(self, record: FaultRecord) -> bool:
        """Such a fault is all there before some other code comes to show it."""
        is_latent = record.rule in _OFTEN_LATENT or record.codes[0] == grounds.LIKELY_STANDOFF.code
        # Accessors that only change over to another mutex leave their caller's gap as it was.
        is_relocked = record.rule == "stale-check" and self._is_new_lock(record.cls)
        is_left_alone = self._altered.isdisjoint([record.unit] if is_relocked else record.parties)
        return is_latent and is_left_alone and record.severity != "note"

    def weigh(self, record: FaultRecord) -> FaultRecord:
        """Another route to a callee that already waited under that lock is only a note."""
        record = self.recall(record)
        waits_in_callee = record.wait and record.target
        is_known = record.waiting_place in self._routes
        is_more_of_the_same = record.is_doubtful and record.earlier and not record.hook
        is_old = waits_in_callee and (is_known or is_more_of_the_same) and not record.is_deadlock
        # Where older holders live with a doubtful deadlock, what spares them spares one more.
        is_likely = record.codes[0] == grounds.LIKELY_STANDOFF.code
        if is_old or (waits_in_callee and is_likely and record.waiting_place in self._deadlocks):
            return record._replace(objection=grounds.KNOWN_WAIT.code)
        if self._is_only_exposed(record) or record.key in self._orders:
            return record._replace(objection=grounds.EXPOSED.code)
        if record.only_if_new and record.severity != "note" and not self._worsens(record):
            return record._replace(objection=grounds.NOTHING_WORSENED.code)
        return record

    def _worsens(self, record: FaultRecord) -> bool:
        """It rewrites or hangs an older function, slows a quick lock, or breaks a standing rule."""
        is_rewrite = any(self._existed(key) and key in self._altered for key in record.parties)
        if record.is_deadlock:
            return is_rewrite or self._existed(record.unit)
        if record.wait:
            return self._slows_its_lock(record) or (is_rewrite and bool(record.hook))
        if record.codes[0] in _OF_STANDING_RULES:
            is_written = record.unit in self._altered or grounds.STRAY_USE.code not in record.codes
            return is_written and grounds.NO_WITNESS.code not in record.codes
        return is_rewrite and _UNSHOWN_RACES.isdisjoint(record.codes)

    def _slows_its_lock(self, record: FaultRecord) -> bool:
        """A new function that waits under a lock, or a new lock around a wait, is mostly meant."""
        longest = self._longest_bound.get(record.cls)
        if not self._existed(record.victim) or self._is_new_lock(record.cls):
            return False
        if record.codes[0] == grounds.TIMED_WAIT.code:
            return longest is None or record.bound > longest
        was_quick = longest is None and (record.unit, record.cls) not in self._slow_holds
        return was_quick and self._existed(record.unit)

"""Weighs each access of guarded state that runs without the guard."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from rules import grounds
from rules.concurrency.contexts import Contexts
from rules.ir.ops import Body
from rules.locksets.traversal import reachable
from rules.pointers.identity import source_name
from rules.races.accesses import Access, Accesses, Location
from rules.races.conventions import Conventions
from rules.races.guards import Guard, Guards
from rules.races.lapses import Lapses, Race
from rules.races.likelihood import Likelihood
from rules.races.precedent import EarlierGuard, Precedent
from rules.symbols.types import owner
from rules.thresholds import (
    ASTRAY_FOR_EACH_TAKER,
    LOCKED_SHARE_OF_A_HABIT,
    LOCKED_SHARE_OF_FEW_USES,
    RIVALS_WEIGHED,
    USES_THAT_SHOW_A_HABIT,
)
from rules.verdicts import Citation, decide

_OF_A_MAKER = frozenset({grounds.IDLE_WORKERS.code, grounds.JUST_MADE.code})
_OF_FAR_HOLDERS = frozenset({grounds.HELD_UNSEEN.code, grounds.INCIDENTAL_LOCK.code})


@dataclass(eq=False)
class Races:
    accesses: Accesses
    guards: Guards
    lapses: Lapses
    conventions: Conventions
    likelihood: Likelihood
    contexts: Contexts

    def __post_init__(self) -> None:
        self._against = cache(self._objections_by_convention)

    def given(self, base: Precedent | None) -> list[Race]:
        """The cleared ones too."""
        earlier = base.guards if base else {}
        kept = {location for location, guard in earlier.items() if guard.was_kept}
        found = [
            race
            for location in self.accesses.at
            if (guard := self._guard(location, earlier.get(location)))
            for race in self._races_at(location, guard, earlier.get(location), base)
        ]
        unguarded = (at for at in self.accesses.at if at.is_local and not self.guards.guard(at))
        found += (
            race for at in unguarded if at not in earlier for race in self.lapses.piled_up(at)
        )
        flows = self.guards.protections.flows.values()
        takers = _units_by_class((h.lock.cls, f.body) for f in flows for h in f.acquires.values())
        astray = _units_by_class(
            (race.cls, race.body) for race in found if race.rivals and not race.guard.is_of_readers
        )

        lapses_in: dict[tuple[Body, str], list[Race]] = {}
        for race in (race for race in found if race.verdict.is_comment):
            lapses_in.setdefault((race.body, race.cls), []).append(race)
        strays = _units_by_class((cls, body) for body, cls in lapses_in)

        def objections(race: Race) -> Iterator[Citation]:
            cls, location = race.cls, race.access.location
            is_special = astray[cls] >= ASTRAY_FOR_EACH_TAKER * max(takers[cls], 2)
            is_shown = race.verdict.reasons[0].kind != "statistic" or location in kept
            if is_special and not is_shown:
                yield grounds.SPECIAL_LOCK.at(race.body, race.line, lock=source_name(cls))
            if race.verdict.is_comment and not self.likelihood.is_proved(race):
                lapses = lapses_in[race.body, cls]
                is_rewritten = base is not None and race.body.unit.key in base.holdings
                yield from self.likelihood.as_a_stray(
                    race, lapses, strays[cls], is_rewritten=is_rewritten
                )
                yield from self.likelihood.lack_of_a_witness(race)
            if _is_taken_away(race):
                yield from self.likelihood.against_a_lost_hold(race, was_kept=location in kept)
            is_abandoned = location in earlier and not (takers[cls] or _is_taken_away(race))
            if is_abandoned and not (location.elements and self.guards.is_map(location)):
                yield grounds.LOCK_DELETED.at(race.body, race.line)
            if base and _is_older(race, base, earlier.get(location)):
                yield grounds.EXPOSED.at(race.body, race.line)

        return [replace(race, verdict=race.verdict.citing(objections(race))) for race in found]

    def _guard(self, location: Location, earlier: EarlierGuard | None) -> Guard | None:
        guard = self.guards.guard(location)
        if not earlier or (guard and guard.declared) or not self.guards.live_writes(location):
            return guard
        if guard and not guard.is_of_readers:
            is_same = not set(earlier.classes).isdisjoint(guard.classes)
            if set(guard.classes) < set(earlier.classes) <= set(self.guards.candidates(location)):
                return guard._replace(classes=earlier.classes)
            writes = self.guards.live_writes(location)
            ways = ([self.guards.protection(w, cls) for cls in guard.classes] for w in writes)
            is_joint = any(all(way.locked for way in each) for each in ways)
            if (is_same and (is_joint or len(earlier.classes) > 1)) or not self.guards.locked(
                location, earlier.classes
            ):
                return guard
        is_still_there = set(earlier.classes) <= set(self.guards.candidates(location))
        return Guard(earlier.classes, None) if is_still_there else guard

    def _races_at(
        self,
        location: Location,
        guard: Guard,
        earlier: EarlierGuard | None,
        base: Precedent | None,
    ) -> list[Race]:
        altered = base.altered if base else set()
        crowded = list(self.lapses.fanned_out(location, guard))
        told = {race.access for race in crowded}
        lapses = [race for race in self.lapses.at(location, guard) if race.access not in told]
        if earlier and (rewritten := earlier.keepers & altered):
            own = (a for a in self.accesses.at[location] if a.body.unit.key in rewritten)
            lapses += filter(None, (self.lapses.unaided(access, guard) for access in own))
        live = [race for race in lapses if race.rivals and not race.verdict.severity]
        if not live:
            return crowded + lapses
        locked = self.guards.locked(location, guard.classes)
        uses = len({*locked, *(race.access for race in live)})
        # A reader also counts the unlocked uses that have been cleared.
        all_uses = {*locked, *self.guards.live(location)}
        always = set(locked).difference(race.access for race in live)
        locked_lines, lines = (len({(a.body, a.line) for a in some}) for some in (always, all_uses))
        usual = (
            LOCKED_SHARE_OF_FEW_USES if uses < USES_THAT_SHOW_A_HABIT else LOCKED_SHARE_OF_A_HABIT
        )
        astray = len({race.body.unit for race in live})
        is_kept = self.guards.is_kept(location, locked, astray)
        is_kept &= len(locked) >= usual * uses or location.elements or astray == 1

        def weighed(lapse: Race) -> Race:
            lapse = self._past_construction(lapse)
            race = replace(
                lapse, locked=len(locked), uses=uses, locked_lines=locked_lines, lines=lines
            )
            blamed, access = (race.body, race.line), race.access
            involved = {access.body.unit.key, *(e.caller.body.unit.key for e in race.chain.edges)}
            is_taken_away = bool(earlier and not earlier.keepers.isdisjoint(involved & altered))
            if is_taken_away:
                evidence = grounds.LOCK_TAKEN_AWAY.at(*blamed, lock=source_name(race.cls))
            else:
                was_kept = earlier is not None and earlier.was_kept
                evidence = self._evidence(race, is_kept=is_kept, was_kept=was_kept)
            objections = [*self._against(lapse, is_taken_away)]
            is_excused = any(citation.reason.code in _OF_FAR_HOLDERS for citation in objections)
            if base and is_taken_away and is_excused and self._was_its_own_job(race, base):
                objections = [c for c in objections if c.reason.code not in _OF_FAR_HOLDERS]
            if self._is_in_another_phase(race, locked):
                objections.append(grounds.OTHER_PHASE.at(*blamed, lock=source_name(race.cls)))
            return replace(race, verdict=decide(evidence, () if guard.declared else objections))

        settled = (race for race in lapses if race.verdict.severity or not race.rivals)
        return [*crowded, *map(weighed, live), *settled]

    def _past_construction(self, race: Race) -> Race:
        """What excuses the maker's call does not excuse the others."""
        if not (race.chain.sharing and race.chain.edges) or race.guard.is_of_readers:
            return race
        if _OF_A_MAKER.isdisjoint(citation.reason.code for citation in self._against(race, False)):
            return race
        return self.lapses.once_made(race) or race

    def _was_its_own_job(self, race: Race, base: Precedent) -> bool:
        """The function took the lock itself, and the change tells no caller to do so instead."""
        unit, graph = race.body.unit, self.lapses.graph
        if not base.holding(race.body, race.cls) or race.body in self.guards.protections.promised:
            return False
        methods = (body for body in self.guards.releasers(race.cls) if body.is_method)
        is_of_a_handle = any(owner(body.key) == owner(unit.key) for body in methods)
        if is_of_a_handle and not self.guards.protections.has_let_go(race.access, race.cls):
            return False  # Its object may hold the lock from one call to the next.
        frames = (frame for body in unit.bodies for frame in graph.frames_of[body].values())
        above = reachable(frames, lambda frame: [edge.caller for edge in frame.callers])
        return not any(base.changes(frame.body) for frame in above if frame.body.unit is not unit)

    def _objections_by_convention(self, race: Race, is_taken_away: bool) -> list[Citation]:
        against = self.conventions.whoever_wrote_it if is_taken_away else self.conventions.against
        return [*against(race.access, race.cls, race.chain, (race.body, race.line), race.rivals)]

    def _is_in_another_phase(self, race: Race, locked: list[Access]) -> bool:
        """Only other uses without the lock are left as its rivals, so no lock is meant for this."""
        is_ordered = race.verdict.reasons[0].code == grounds.ORDERED.code
        starts_of_top = self.contexts.starts_of(race.chain.top(race.access.body))
        go = race.chain.started or next(iter(starts_of_top), None)
        calls = [e.call for e in race.chain.edges if e.call.has_receiver]
        is_crowded = go and self.contexts.fans_out(go, calls[0].args[0].path if calls else ())
        is_all = len(race.rivals) < RIVALS_WEIGHED and set(locked).isdisjoint(race.rivals)
        if not (is_ordered and is_all) or is_crowded:
            return False
        roots = [root for rival in race.rivals for root in self.contexts.all_roots(rival.body)]
        starts = {start.call for root in roots for start in root.started_by}
        fronts = self.guards.forwarders.fronts(race.body)
        is_offered = any(root.body in fronts and not root.started_by for root in roots)
        return not is_offered and starts <= {go.call if go else None}

    def _evidence(self, race: Race, *, is_kept: bool, was_kept: bool) -> Citation:
        access, location = race.access, race.access.location
        if race.guard.declared:
            ground = grounds.DECLARED_GUARD
        elif was_kept:
            ground = grounds.GUARDED_BEFORE
        elif race.guard.is_of_readers:
            ground = grounds.READERS_LOCK if is_kept else grounds.RARELY_KEPT
        elif location.is_local:
            ground = grounds.LOCAL_GUARD
        elif not is_kept:
            ground = grounds.RARELY_KEPT
        elif access.getter:
            ground = grounds.USED_AFTER_ESCAPE
        elif location.elements and self.guards.is_map(location):
            ground = grounds.GUARDED_MAP
        elif self.lapses.takes(access.body, race.cls):
            ground = grounds.OUTSIDE_OWN_REGION
        else:
            ground = grounds.KEPT_GUARD
        counts = {"locked": race.locked_lines, "user": access.body.name}
        counts["uses"] = f"{race.lines} use{'s' * (race.lines != 1)}"
        return ground.at(race.body, race.line, lock=source_name(race.cls), **counts)


def _is_older(race: Race, base: Precedent, earlier: EarlierGuard | None) -> bool:
    """The function did without the lock before, and has not had one to give up."""
    if race.access.location in base.unguarded:
        return not base.changes(race.body)
    keys = [race.body.unit.key, *(edge.caller.body.unit.key for edge in race.chain.edges)]
    had_the_lock = any(race.cls in base.holdings.get(key, ()) for key in keys)
    is_known = earlier is not None and keys[0] in (
        earlier.stray_writers if race.access.write else earlier.strays
    )
    if earlier and not race.access.write:
        # The read may have moved into a new helper of the function that made it.
        older = (key for key in (keys[0], *reversed(keys[1:])) if not base.adds(key))
        is_known |= next(older, "") in earlier.stray_users
    return is_known and not (_is_taken_away(race) or had_the_lock)


def _is_taken_away(race: Race) -> bool:
    return race.verdict.reasons[0].code == grounds.LOCK_TAKEN_AWAY.code


def _units_by_class(pairs: Iterable[tuple[str, Body]]) -> Counter[str]:
    return Counter(cls for cls, _ in {(cls, body.unit) for cls, body in pairs})

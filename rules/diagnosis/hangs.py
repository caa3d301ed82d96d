"""Follows each goroutine that waits for a lock to the cause: a cycle, a holder, or nobody."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from rules.checks.analysis import Analysis
from rules.diagnosis.goroutines import Goroutine
from rules.diagnosis.holders import Blockers, Holders
from rules.diagnosis.partners import Partners
from rules.ir.ops import Path
from rules.symbols.types import owner


@dataclass(eq=False, slots=True)
class Hang:
    kind: Literal["cycle", "holder", "no holder"]
    core: list[Goroutine]
    """The cycle in order, the holder, or one goroutine that waits for nobody."""
    waiters: list[Goroutine] = field(default_factory=list)
    """The others that are stuck because of it."""
    times: int = 1
    """How often the dump has it, with other goroutines."""

    @property
    def key(self) -> Hashable:
        if self.kind == "no holder" and self.core[0].want:
            return self.core[0].want.claim.cls
        held = {(h.claim.site.body, h.claim.op.line) for g in self.core for h in g.holds}
        return self.kind, frozenset(g.position.place for g in self.core), frozenset(held)


class WaitGraph:
    def __init__(self, analysis: Analysis, goroutines: list[Goroutine]) -> None:
        holders = Holders(goroutines, _first_fields(analysis, goroutines))
        self.blockers: dict[Goroutine, Blockers] = {g: holders.of(g) for g in goroutines if g.want}
        self.partners = Partners(analysis, goroutines)
        self._edges = self._connect()
        self._stuck = self._never_freed()

    def hangs(self) -> list[Hang]:
        """Cycles first, and then by how many goroutines each holds up."""
        causes: dict[Goroutine, Hang] = {}
        for start in self.blockers:
            path: dict[Goroutine, None] = {}
            goroutine: Goroutine | None = start
            while goroutine and goroutine not in causes and goroutine not in path:
                path[goroutine] = None
                goroutine = self._next(goroutine)
            trail = list(path)
            hang = causes.get(goroutine) if goroutine else None
            if hang is None:
                hang = self._cause(trail, goroutine)
            hang.waiters += (g for g in trail if g not in hang.core and (g.want or g.holds))
            causes.update(dict.fromkeys(trail, hang))
        folded: dict[Hashable, Hang] = {}
        for hang in dict.fromkeys(causes.values()):
            first = folded.setdefault(hang.key, hang)
            if first is not hang:
                first.times += hang.kind != "no holder"
                first.waiters += (each for each in (*hang.core, *hang.waiters) if each.want)
        return sorted(
            folded.values(), key=lambda h: (h.kind != "cycle", -sum(len(g.ids) for g in h.waiters))
        )

    def _cause(self, trail: list[Goroutine], repeated: Goroutine | None) -> Hang:
        if repeated:
            cycle = trail[trail.index(repeated) :]
            start = min(cycle, key=lambda g: (not g.holds, g.ids[0]))
            return Hang("cycle", cycle[cycle.index(start) :] + cycle[: cycle.index(start)])
        return Hang("no holder" if trail[-1].want else "holder", trail[-1:])

    def _connect(self) -> dict[Goroutine, list[Goroutine]]:
        edges: dict[Goroutine, list[Goroutine]] = {}
        pending = list(self.blockers)
        for goroutine in pending:
            if goroutine not in edges:
                if blockers := self.blockers.get(goroutine):
                    held_by = [holder.goroutine for holder in blockers.holders]
                    edges[goroutine] = [blockers.writer] if blockers.writer else held_by
                else:
                    edges[goroutine] = self.partners.of(goroutine)
                pending += edges[goroutine]
        return edges

    def _never_freed(self) -> set[Goroutine]:
        """One stuck holder keeps a lock, but any one partner can end a wait on a channel."""
        waiting_for = defaultdict(list)
        lives = {}
        for goroutine, targets in self._edges.items():
            wait = goroutine.position.wait
            needs_all = goroutine.want or (wait and wait.kind == "group")
            lives[goroutine] = len(targets) if needs_all else min(len(targets), 1)
            for target in targets:
                waiting_for[target].append(goroutine)
        freed = [goroutine for goroutine, left in lives.items() if not left]
        for goroutine in freed:
            for waiter in waiting_for[goroutine]:
                lives[waiter] -= 1
                freed += [waiter] * (lives[waiter] == 0)
        return set(self._edges).difference(freed)

    def _next(self, goroutine: Goroutine) -> Goroutine | None:
        targets = self._edges[goroutine]
        if goroutine in self._stuck:
            stuck = (target for target in targets if target in self._stuck)
            return min(stuck, key=lambda t: (t is not goroutine, goroutine not in self._edges[t]))
        if not goroutine.want:
            return None
        return min(targets, key=lambda t: (t.state.startswith("runn"), -t.minutes), default=None)


def _first_fields(analysis: Analysis, goroutines: list[Goroutine]) -> Iterator[Path]:
    """The ways to a lock that lies at the very address of its object."""
    instances = (i for g in goroutines for i in (g.want, *g.holds))
    for steps in {instance.home[1] for instance in instances if instance and instance.home}:
        firsts = (next(analysis.program.fields(owner(step)), None) for step in steps)
        if all(f and s.endswith(f".{f[0].name}") for f, s in zip(firsts, steps, strict=True)):
            yield steps

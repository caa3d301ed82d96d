"""Turns the hangs of one dump into problems."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import cache

from rules.checks.analysis import Analysis
from rules.diagnosis.dumps import Dump
from rules.diagnosis.goroutines import Crowd, Goroutine
from rules.diagnosis.hangs import Hang, WaitGraph
from rules.diagnosis.holders import Blockers, Evidence
from rules.diagnosis.leaks import leaks
from rules.diagnosis.parties import (
    counted,
    doing,
    folded,
    holder_ids,
    listed,
    named,
    names,
    party,
    sentence,
)
from rules.diagnosis.positions import Claim
from rules.diagnosis.results import Party, Problem, Stop
from rules.report import Finding, Step

_MOST_HOLDERS = 3
_NO_NEW_READERS = "A waiting writer keeps new readers out."


class HangText:
    def __init__(
        self, analysis: Analysis, dump: Dump, crowd: Crowd, findings: Sequence[Finding]
    ) -> None:
        self._dump, self._crowd = dump, crowd
        self._graph = WaitGraph(analysis, crowd.goroutines)
        self._blockers = self._graph.blockers
        self._hangs = self._graph.hangs()
        self._leaks = cache(lambda claim: leaks(analysis, claim, findings))

    def problems(self) -> Iterator[Problem]:
        wording = {"cycle": self._cycle, "holder": self._holder, "no holder": self._no_holder}
        return (wording[hang.kind](hang) for hang in self._hangs)

    def blocked(self) -> list[Party]:
        """The goroutines that a problem is about are never folded into others."""
        apart = {
            goroutine for hang in self._hangs if hang.kind == "cycle" for goroutine in hang.core
        }
        stuck = [
            g
            for g in self._crowd.goroutines
            if g.want or (g.holds and g.has_stack and not g.state.startswith("runn"))
        ]
        keys: dict[Goroutine, Hashable] = {g: g if g in apart else self._likeness(g) for g in stuck}
        return [self._party(group) for group in folded(stuck, keys)]

    def _likeness(self, goroutine: Goroutine) -> tuple[Hashable, ...]:
        blockers = self._blockers.get(goroutine, Blockers())
        held_by = tuple(holder.goroutine for holder in blockers.holders)
        return goroutine.position, held_by, blockers.writer

    def _party(self, group: Sequence[Goroutine], subject: str = "") -> Party:
        want, blockers = group[0].want, self._blockers.get(group[0])
        found = self._leaks(want.claim) if want and blockers and not blockers.holders else ()
        left = tuple(
            Step(leak.body.file, leak.taken, f"`{leak.body.name}` takes it") for leak in found
        )
        return party(group, blockers, left, subject)

    def _waiters(self, goroutines: Sequence[Goroutine]) -> tuple[Party, ...]:
        """For people, those on one line with the same locks are alike, whoever called them."""
        keys: dict[Goroutine, Hashable] = {
            g: (g.position.place, names(held.claim for held in g.holds)) for g in goroutines
        }
        parties = []
        for group in folded(goroutines, keys):
            has_one_cause = len({self._likeness(g)[1:] for g in group}) == 1
            parties.append(self._party(group) if has_one_cause else party(group, None))
        return tuple(sorted(parties, key=lambda each: (not each.holds, -len(each.alike))))

    def _cycle(self, hang: Hang) -> Problem:
        core, is_order = hang.core, self._dump.kind == "order"
        ids = [goroutine.ids[0] for goroutine in core]
        locks = names(g.want.claim for g in core if g.want)
        spelt = listed([f"`{lock}`" for lock in locks])
        waiting = next((g for g in core if not g.want), None)
        links = [self._blockers[g] for g in core if g.want]
        details = self._doubts(links)
        if is_order:
            what = spelt if len(locks) > 1 else f"two locks of {spelt}"
            message = f"{what} are taken in both orders"
            details.append("go-deadlock saw each order. Nothing has to have hung yet.")
        elif len(core) == 1:
            message = f"{named(ids)} wants {spelt}, which it already holds"
        elif waiting:
            partner = core[(core.index(waiting) + 1) % len(core)]
            held = [f"`{name}`" for name in names(h.claim for h in waiting.holds) if name in locks]
            need = f"needs `{partner.want.claim.name}`" if partner.want else "waits too"
            message = f"{named(waiting.ids[:1])} {f'holds {listed(held)} and ' * bool(held)}"
            message += f"{doing(waiting)}; {named(partner.ids[:1])} could end that wait, but {need}"
        elif len(core) == 2 and (
            reader := next((g for g in core if self._blockers[g].writer), None)
        ):
            message = f"{named(reader.ids[:1])} holds {spelt} for reading and wants it again"
            message += ", behind a writer that waits for it"
        else:
            what = spelt if len(locks) > 1 else f"locks of {spelt}"
            message = f"{named(ids)} wait for each other, over {what}"
        if any(link.writer for link in links):
            details.insert(0, _NO_NEW_READERS)
        is_certain = not self._doubts(links)
        is_potential = is_order or (self._dump.kind == "recursion" and _only_reads(core[0]))
        label = (
            "Possible deadlock" if is_potential else "Deadlock" if is_certain else "Likely deadlock"
        )
        subjects = ["one goroutine", "another"] if is_order else [""] * len(core)
        return Problem(
            "lock-order" if is_order else "deadlock",
            f"{label}: {message}.",
            tuple(self._party([g], subject) for g, subject in zip(core, subjects, strict=False)),
            locks,
            " ".join(details),
            self._waiters(hang.waiters),
            cycle=tuple(ids),
            is_certain=is_certain,
            times=hang.times,
        )

    def _holder(self, hang: Hang) -> Problem:
        [root] = hang.core
        link, claim = next(
            (blockers, holder.instance.claim)
            for blockers in (self._blockers[g] for g in hang.waiters if g.want)
            for holder in blockers.holders
            if holder.goroutine is root
        )
        stuck = _stuck([goroutine for goroutine in hang.waiters if goroutine.want])
        if not root.has_stack and link.evidence is Evidence.REPORTED:
            return self._ended(hang, claim, stuck)
        holders = list(dict.fromkeys((root, *(holder.goroutine for holder in link.holders))))
        keys: dict[Goroutine, Hashable] = {g: g.position for g in holders}
        details, ids = self._doubts([link]), holder_ids(link)
        if link.is_ambiguous:
            message = f"{stuck} behind {named(ids, 'or')}, which holds `{claim.name}`"
        else:
            s = "s" * (len(root.ids) == 1)
            verb = f"hold{s}" if claim.is_certain else "may hold"
            message = f"{stuck} behind {named(root.ids)}, which {verb} `{claim.name}`"
            message += f" and {doing(root, s)}"
            details += self._about_the_wait(root)
        if any(self._blockers[g].writer for g in hang.waiters if g.want and g.want.claim.read):
            details.insert(0, _NO_NEW_READERS)
        return Problem(
            "holder",
            sentence(message),
            tuple(self._party(group) for group in folded(holders, keys)[:_MOST_HOLDERS]),
            (claim.name,),
            " ".join(details),
            self._waiters(hang.waiters),
            is_certain=not self._doubts([link]),
            times=hang.times,
        )

    def _about_the_wait(self, holder: Goroutine) -> list[str]:
        wait = holder.position.wait
        if holder.state.startswith("runn"):
            return ["If a later dump shows another holder, this is contention and no hang."]
        if wait is None or not wait.on or wait.has_timeout:
            return []
        if partners := self._graph.partners.of(holder):
            places = dict.fromkeys(f"`{g.position.sites[-1].body.name}`" for g in partners)
            ids = sorted(goroutine.ids[0] for goroutine in partners)
            return [
                sentence(
                    f"{named(ids, 'or')}, in {listed(list(places)[:3], 'or')}, could end that wait"
                )
            ]
        enders = dict.fromkeys(f"`{s.frame.body.name}`" for s in self._graph.partners.signals(wait))
        if not enders or self._dump.kind not in ("goroutines", "profile") or self._dump.is_cut:
            return []
        who = listed(list(enders)[:3], "or")
        return [f"{who} would end that wait, but no goroutine was found on its way there."]

    def _ended(self, hang: Hang, claim: Claim, stuck: str) -> Problem:
        body, who = claim.site.body, named(hang.core[0].ids)
        stops = [Stop(body.name, body.file, claim.op.line, f"{who} took `{claim.name}` here")]
        stops += (
            Stop(body.name, body.file, leak.left, "leaves it held")
            for leak in self._leaks(claim)
            if (leak.body, leak.taken) == (body, claim.op.line)
        )
        return Problem(
            "no-holder",
            sentence(f"{stuck} on `{claim.name}`, which {who} took and never released"),
            self._waiters(hang.waiters)[:1],
            (claim.name,),
            "The report has no stack for that goroutine, as happens when one has ended.",
            self._waiters(hang.waiters)[1:],
            left_locked=tuple(stops),
        )

    def _no_holder(self, hang: Hang) -> Problem:
        want = hang.core[0].want
        assert want is not None
        everyone, lock = [*hang.core, *hang.waiters], f"`{want.claim.name}`"
        found, stops = self._leaks(want.claim), []
        for leak in found:
            place = leak.body.name, leak.body.file
            stops.append(Stop(*place, leak.taken, f"takes {lock}"))
            stops += [Stop(*place, leak.left, "leaves it held")] * (leak.left != leak.taken)
        gap = self._gap()
        stuck = _stuck([goroutine for goroutine in everyone if goroutine.want])
        message = f"{stuck} on {lock}, which no stack {'that could be read ' * bool(gap)}holds"
        details = [gap] * bool(gap)
        if found:
            culprits = listed(list(dict.fromkeys(f"`{leak.body.name}`" for leak in found)), "or")
            message += f": {culprits} can leave it locked"
        elif not gap:
            details.append(
                "It may have been released just as the dump was taken. Otherwise it was copied "
                "while locked, left locked by a panic that was recovered, or taken by code outside "
                "this tree."
            )
        parties = self._waiters(everyone)
        first = next(each for each in parties if each.wants == want.claim.name)
        return Problem(
            "no-holder",
            sentence(message),
            (first,),
            (want.claim.name,),
            " ".join(details),
            tuple(each for each in parties if each is not first),
            is_certain=len(found) == 1 and not gap,
            left_locked=tuple(stops),
        )

    def _gap(self) -> str:
        if self._crowd.mismatches:
            return "The holder may be among the stacks that do not match the source."
        if self._dump.is_cut:
            return "The dump is cut short, and the holder may be in the part that is missing."
        if self._dump.kind not in ("goroutines", "profile"):
            return "The report shows only some goroutines."
        return ""

    def _doubts(self, links: Sequence[Blockers]) -> list[str]:
        doubts = []
        for link in links:
            lock = f"`{link.holders[0].instance.claim.name}`"
            if link.is_ambiguous:
                who = named(holder_ids(link))
                doubts.append(
                    f"{who} each hold a {lock}, and the dump does not show whose is wanted"
                )
            elif link.evidence is Evidence.SOME_PATHS:
                doubts.append(
                    f"{named(holder_ids(link))} holds {lock} on only some paths to its line"
                )
            elif link.evidence is Evidence.NESTED:
                doubts.append(f"the dump does not show that the {lock} held is the one wanted")
        return [sentence(doubt) for doubt in dict.fromkeys(doubts)]


def _stuck(goroutines: Sequence[Goroutine]) -> str:
    count = sum(len(goroutine.ids) for goroutine in goroutines)
    return f"{counted(count, 'goroutine')} {'is' if count == 1 else 'are'} stuck"


def _only_reads(goroutine: Goroutine) -> bool:
    return all(each.claim.read for each in (goroutine.want, *goroutine.holds) if each)

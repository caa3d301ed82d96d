"""Words what a goroutine holds and waits for."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

from rules.diagnosis.goroutines import Goroutine
from rules.diagnosis.holders import Blockers
from rules.diagnosis.positions import Claim, Position
from rules.diagnosis.results import Party, Stop
from rules.ir.ops import ChannelOp, LockOp, Select
from rules.report import Step

_MOST_NAMED = 3
_MOST_STOPS = 12


def listed(words: Sequence[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def named(ids: Sequence[int], conjunction: str = "and") -> str:
    """`goroutine 7`, `goroutines 7 and 9`, `goroutines 7, 9 and 40 more`."""
    words = [str(number) for number in ids[:_MOST_NAMED]]
    if len(ids) > _MOST_NAMED:
        words[-1] = f"{len(ids) - _MOST_NAMED + 1:,} more"
    is_plural = len(ids) > 1 and conjunction == "and"
    return f"goroutine{'s' * is_plural} {listed(words, conjunction)}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def lock_of(claim: Claim) -> str:
    return f"`{claim.name}`{' for reading' * claim.read}"


def holder_ids(blockers: Blockers) -> list[int]:
    return sorted({number for holder in blockers.holders for number in holder.goroutine.ids})


def folded(
    goroutines: Iterable[Goroutine], key: dict[Goroutine, Hashable]
) -> list[list[Goroutine]]:
    groups: dict[Hashable, list[Goroutine]] = {}
    for goroutine in goroutines:
        groups.setdefault(key[goroutine], []).append(goroutine)
    return list(groups.values())


def party(
    group: Sequence[Goroutine],
    blockers: Blockers | None,
    left_locked: tuple[Step, ...] = (),
    subject: str = "",
) -> Party:
    first, ids = group[0], sorted(number for goroutine in group for number in goroutine.ids)
    position, claims = first.position, [held.claim for held in first.holds]
    s = "s" * (len(ids) == 1)
    clauses = holding(claims, s)
    if first.want:
        again = " again" * bool(blockers and holder_ids(blockers) == ids == first.ids and s)
        clauses.append(f"want{s} {lock_of(first.want.claim)}{again}")
    else:
        clauses.append(doing(first, s))
    text = f"{subject or named(ids)} {listed(clauses)}"
    if blockers and blockers.writer:
        text += f", behind the waiting writer, {named(blockers.writer.ids[:1])}"
    elif blockers and blockers.holders and not subject and holder_ids(blockers) != ids:
        others = [number for number in holder_ids(blockers) if [number] != ids]
        verb = "holds" if blockers.is_ambiguous or len(others) == 1 else "hold"
        text += f", which {named(others, 'or' if blockers.is_ambiguous else 'and')} {verb}"
    if minutes := max(goroutine.minutes for goroutine in group):
        text += f" ({counted(minutes, 'minute')} so far)"
    note = f"wants {lock_of(first.want.claim)}" if first.want else doing(first, "s")
    return Party(
        ids[0],
        position.sites[-1].body.name,
        *position.place,
        first.want.claim.name if first.want else None,
        names(claim for claim in claims if claim.is_certain),
        sentence(text),
        first.state,
        tuple(ids[1:]),
        names(claim for claim in claims if not claim.is_certain),
        tuple(holder_ids(blockers)) if blockers else (),
        blockers.writer.ids[0] if blockers and blockers.writer else None,
        left_locked,
        trace(position, claims, note) if first.has_stack else tuple(map(_taking, claims)),
    )


def names(claims: Iterable[Claim]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(claim.name for claim in claims))


def holding(claims: Sequence[Claim], s: str) -> list[str]:
    sure = list(dict.fromkeys(lock_of(claim) for claim in claims if claim.is_certain))
    unsure = list(dict.fromkeys(lock_of(claim) for claim in claims if not claim.is_certain))
    return [f"hold{s} {listed(sure)}"] * bool(sure) + [f"may hold {listed(unsure)}"] * bool(unsure)


def doing(goroutine: Goroutine, s: str = "s") -> str:
    """Of one that wants none of the tree's locks."""
    position, state, be = goroutine.position, goroutine.state, "is" if s else "are"
    op = position.sites[-1].ops[0] if position.sites and position.sites[-1].ops else None
    inside = position.inside
    call = getattr(op, "text", "") or (inside.name if inside else "")
    if not goroutine.has_stack:
        return f"{'has' if s else 'have'} no stack in the report"
    if position.is_locking:
        return f"wait{s} for a lock inside `{call}`"
    if state.startswith("runn"):
        return f"{be} running"
    if type(op) is ChannelOp:
        return f"wait{s} to {'send on' if op.action == 'send' else 'receive from'} `{op.text}`"
    if type(op) is Select:
        channels = [f"`{text}`" for text in dict.fromkeys(c.text for c in op.cases) if text]
        return f"wait{s} in a `select`" + (f" on {listed(channels[:4])}" if channels else "")
    if state == "sleep":
        return f"sleep{s} in `{call}`"
    if inside and inside.package != "runtime":
        return f"wait{s} in `{call}`" if state else f"{be} in `{call}`"
    return f"wait{s} (`{state}`)" if state else f"{be} running"


def trace(
    position: Position, claims: Sequence[Claim], note: str, start: int = -1
) -> tuple[Stop, ...]:
    """Frames above the first that holds a lock are left out, but for a few with no lock at all."""
    sites = position.sites
    holders = [depth for depth, site in enumerate(sites) if any(c.site is site for c in claims)]
    stops = [_taking(claim) for claim in claims if claim.site not in sites]
    for site in sites[0 if stops else min([*holders, max(len(sites) + start, 0)]) :]:
        stops += (_taking(claim) for claim in claims if claim.site is site)
        stops.append(Stop(site.body.name, site.body.file, site.line, note * (site is sites[-1])))
    noted = {(stop.path, stop.line) for stop in stops if stop.note}
    kept = [stop for stop in stops if stop.note or (stop.path, stop.line) not in noted]
    kept = list(dict.fromkeys(kept))
    if len(kept) > _MOST_STOPS:
        ends = {*kept[: _MOST_STOPS // 3], *kept[-_MOST_STOPS // 3 :]}
        kept = [stop for stop in kept if stop.note or stop in ends]
    return tuple(kept)


def _taking(claim: Claim) -> Stop:
    body, verb = claim.site.body, "takes" if type(claim.op) is LockOp else "returns with"
    return Stop(body.name, body.file, claim.op.line, f"{verb} {lock_of(claim)}")

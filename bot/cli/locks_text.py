"""The map of locks, for a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from bot.cli.terminal import paragraphs
from bot.review.text.escape import printable
from bot.review.text.summary import counted
from rules import LockMap, MappedLock, OrderEdge, Step

_FEW, _SOME = 3, 12
_LABEL = 12
_BASES = {
    "annotation": "by its annotation",
    "comment": "by its doc comment",
    "releases": "it releases the lock",
    "callers": "every caller holds it",
}


def render_overview(found: LockMap, *, everything: bool) -> str:
    if not found.locks:
        return "No locks were found."
    order = [edge for edge in found.order if everything or not edge.indirect or edge.backward]
    blocks = [
        *(_in_brief(lock, None if everything else _FEW) for lock in found.locks),
        _section("Order: held → taken, with one function that does so", _order(order)),
        _section("Cycles", _cycles(found, None if everything else _SOME)),
    ]
    counts = counted(len(found.locks), "lock"), counted(len(found.order), "step")
    total = f"{counts[0]}, {counts[1]} in their order, {counted(len(found.cycles), 'cycle')}."
    if hidden := len(found.order) - len(order):
        total += f" --all adds the {counted(hidden, 'step')} that only indirect calls may take."
    return "\n\n".join(filter(None, [*blocks, f"{total}\n--lock NAME shows one lock in full."]))


def render_locks(found: LockMap, *, everything: bool) -> str:
    most = None if everything else _SOME
    blocks = [block for lock in found.locks for block in _in_full(lock, found, most)]
    blocks.append(_section("Cycles", _cycles(found, most)))
    return "\n\n".join(filter(None, blocks))


def _in_brief(lock: MappedLock, most: int | None) -> str:
    guards = (f"{_member(g.field, lock)} {g.locked}/{g.uses}" for g in lock.guards)
    rows = [("guards", _listed(guards, most and _SOME))]
    for mode, label in (("write", "locked by"), ("read", "read by")):
        rows.append((label, _listed((t.function for t in lock.takers if t.mode == mode), most)))
    waits = (
        f"{wait.what}{_lasting(wait.seconds)} in {wait.holders[0]}{' (indirect)' * wait.indirect}"
        for wait in lock.waits
    )
    rows.append(("waits", _listed(waits, most)))
    rows.append(("expected by", _listed((each.function for each in lock.expected_by), most)))
    lines = [
        f"  {label:{_LABEL}}{paragraphs(text, ' ' * (_LABEL + 2)).lstrip()}"
        for label, text in rows
        if text
    ]
    return "\n".join([_heading(lock), *lines])


def _in_full(lock: MappedLock, found: LockMap, most: int | None) -> Iterator[str]:
    yield _heading(lock)
    yield _section("Guards", _guards(lock, most and _FEW))
    takers = (
        (t.mode, t.function + (f", through {t.through}" if t.through else ""), f"{t.path}:{t.line}")
        for t in sorted(lock.takers, key=lambda taker: taker.mode == "read")
    )
    yield _section("Taken by", _cut(_table(takers), most and 5 * most))
    waits = [
        _told(
            f"{wait.what}{_lasting(wait.seconds)} ({wait.call}), held by "
            f"{_listed(wait.holders, most and _FEW)}{_marks(indirect=wait.indirect)}",
            wait.trace,
        )
        for wait in lock.waits
    ]
    yield _section("Waits under it", _cut(waits, most))
    expecters = ((e.function, f"{e.path}:{e.line}", _BASES[e.basis]) for e in lock.expected_by)
    yield _section("Expected to be held by", _cut(_table(expecters), most and 5 * most))
    surest = sorted(found.order, key=lambda edge: (not edge.backward, edge.indirect))
    before = [_witnessed(edge) for edge in surest if edge.taken == lock.name]
    after = [_witnessed(edge) for edge in surest if edge.held == lock.name]
    yield _section("Taken while these are held", _cut(before, most))
    yield _section("Held while these are taken", _cut(after, most))
    yield _section("Held while another object's is taken", _trace(lock.nested, ""))


def _heading(lock: MappedLock) -> str:
    unused = "" if lock.takers else "  (nothing is seen to take it)"
    return printable(f"{lock.name}  {lock.path}:{lock.line}{unused}")


def _guards(lock: MappedLock, most: int | None) -> list[str]:
    rows = []
    for guarded in lock.guards:
        either = "".join(f" or {other}" for other in guarded.other_locks)
        notes = ["annotated"] * guarded.annotated
        if guarded.without:
            places = (f"{use.function} ({use.path}:{use.line})" for use in guarded.without)
            notes.append(f"not in {_listed(places, most)}")
        kept = f"{guarded.locked} of {counted(guarded.uses, 'use')} under it{either}"
        rows.append((guarded.field, "; ".join([kept, *notes])))
    return _table(rows)


def _order(edges: Iterable[OrderEdge]) -> list[str]:
    return _table(
        (f"{edge.held} → {edge.taken}", f"{edge.function}  {_place(edge)}{_marks_of(edge)}")
        for edge in edges
    )


def _cycles(found: LockMap, most: int | None) -> list[str]:
    edges = {(edge.held, edge.taken): edge for edge in found.order}
    told = []
    for cycle in found.cycles:
        # A doubtful cycle's first reason is the evidence for it, and the others speak against it.
        reasons = cycle.reasons[cycle.standing == "doubtful" :]
        why = " ".join(reason.text for reason in reasons) or "The rule follows no cycle like this."
        lines = [
            printable(" → ".join((*cycle.locks, cycle.locks[0]))),
            paragraphs(f"{cycle.standing.capitalize()}: {why}", "  "),
            *(f"  {row}" for row in _order(edges[step] for step in cycle.steps)),
        ]
        told.append("\n".join(lines))
    return _cut(told, most)


def _witnessed(edge: OrderEdge) -> str:
    holders = f", in {counted(edge.functions, 'function')}"
    return _told(f"{edge.held} → {edge.taken}{holders}{_marks_of(edge)}", edge.trace)


def _place(edge: OrderEdge) -> str:
    """Where the holder goes for the second lock."""
    return f"{edge.trace[1].path}:{edge.trace[1].line}"


def _marks_of(edge: OrderEdge) -> str:
    return _marks(indirect=edge.indirect, cycle=edge.backward, broken=edge.declared == "broken")


def _marks(*, indirect: bool, cycle: bool = False, broken: bool = False) -> str:
    marks = ["closes a cycle"] * cycle + ["against the declared order"] * broken
    marks += ["indirect"] * indirect
    return f"  [{', '.join(marks)}]" if marks else ""


def _told(heading: str, trace: Sequence[Step]) -> str:
    return "\n".join([printable(heading), *_trace(trace, "  ")])


def _trace(trace: Sequence[Step], margin: str) -> list[str]:
    return [printable(f"{margin}{step.path}:{step.line}  {step.note}") for step in trace]


def _member(field: str, lock: MappedLock) -> str:
    return field.removeprefix(lock.spellings[0].rpartition(".")[0] + ".")


def _lasting(seconds: float | None) -> str:
    return f" of up to {seconds:.6g} s" if seconds else ""


def _listed(items: Iterable[str], most: int | None) -> str:
    unique = list(dict.fromkeys(items))
    if most is None or len(unique) <= most + 1:
        return ", ".join(unique)
    return f"{', '.join(unique[:most])} and {len(unique) - most} more"


def _cut(rows: list[str], most: int | None) -> list[str]:
    if most is None or len(rows) <= most:
        return rows
    return [*rows[:most], f"and {len(rows) - most} more; --all shows them"]


def _table(rows: Iterable[tuple[str, ...]]) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 56) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _section(title: str, rows: Sequence[str]) -> str:
    lines = (f"  {line}" for row in rows for line in row.split("\n"))
    return "\n".join([title, *lines]) if rows else ""

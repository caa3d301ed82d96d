"""Mends that add an unlock, or change which of a lock's methods is called."""

from __future__ import annotations

from collections.abc import Iterable

from rules.mends import needs
from rules.mends.patches import GoSource, NotMechanical, Patch
from rules.mends.statements import (
    calls,
    exits,
    following,
    inside,
    is_plain,
    only,
    receiver_of,
    statement_of,
    terminates,
)
from rules.report import Mend
from rules.syntax.concrete import Element


def release_at(patch: Patch, way_out: Element, unlock: str, *, needs_the_lock: bool) -> None:
    """A deferred unlock lets a `return` work out its results first."""
    patch.before(way_out, f"defer {unlock}" if needs_the_lock else unlock)


def add_unlocks(source: GoSource, need: needs.Unlock, *, trusting_names: bool) -> Mend:
    """`trusting_names` takes it that no bare name in a `return` is of guarded state."""
    take, release = ("RLock", "RUnlock") if need.read else ("Lock", "Unlock")
    call = only(calls(source.elements(need.line), take))
    patch, lock, taking = Patch(source), receiver_of(call), statement_of(call)
    unlock, title = f"{lock}.{release}()", f"Unlock `{lock}` on every way out"
    for kind, line in need.exits:
        if kind == "never":
            if any(each.kind == "for_statement" for each in taking.ancestors()):
                raise NotMechanical
            patch.after(taking, f"defer {unlock}")
        elif kind in ("defer in loop", "next turn"):
            _release_each_turn(patch, taking, unlock, is_deferred=kind == "defer in loop")
            title = f"Unlock `{lock}` at the end of each turn"
        elif kind in ("return", "continue", "break"):
            _release_on_line(patch, line, kind, unlock, trusting_names=trusting_names)
        else:
            raise NotMechanical
    return patch.mend(title)


def _release_on_line(
    patch: Patch, line: int, keyword: str, unlock: str, *, trusting_names: bool
) -> None:
    elements = list(patch.source.elements(line))
    if found := [e for e in elements if e.kind == f"{keyword}_statement" and e.line == line]:
        is_free = is_plain(only(found)) and (trusting_names or not found[0].parts)
        release_at(patch, found[0], unlock, needs_the_lock=keyword == "return" and not is_free)
    else:
        body = only(e for e in elements if e.role == "body" and e.end_line == line)
        patch.after(body.statements[-1], unlock)


def _release_each_turn(patch: Patch, taking: Element, unlock: str, *, is_deferred: bool) -> None:
    loop = taking.parent and taking.parent.parent
    rest = following(taking)
    if not (loop and loop.kind == "for_statement" and rest):
        raise NotMechanical
    if is_deferred:
        # Other deferred calls would have run before the unlock.
        deferred = only(each for each in inside(rest) if each.kind == "defer_statement")
        if deferred.text != f"defer {unlock}" or deferred is not rest[0] or len(rest) < 2:
            raise NotMechanical
        patch.delete(deferred)
        for way_out in exits(rest):
            release_at(patch, way_out, unlock, needs_the_lock=not is_plain(way_out))
    if not terminates(rest[-1]):
        patch.after(rest[-1], unlock)


def call_other_method(source: GoSource, need: needs.OtherMethod) -> Mend:
    patch = Patch(source)
    _rename(patch, (only(calls(source.elements(n), need.old)) for n in need.lines), need.new)
    return patch.mend(f"Call `{need.new}` instead of `{need.old}`")


def take_write_lock(source: GoSource, need: needs.WriteLock) -> Mend:
    patch = Patch(source)
    taken = [only(calls(source.elements(line), "RLock")) for line in need.taken]
    lock = receiver_of(taken[0])
    _rename(patch, taken, "Lock")
    for line in need.released:
        # The whole statement, as the unlock may lie in a deferred closure.
        statements = [each for each in source.elements(line) if each.role == "statement"]
        within = statements[-1].walk() if statements else ()
        _rename(patch, calls(within, "RUnlock", lock), "Unlock")
    return patch.mend(f"Take `{lock}` for writing")


def _rename(patch: Patch, found: Iterable[Element], method: str) -> None:
    for call in found:
        patch.replace(call.parts[0].parts[1], method)

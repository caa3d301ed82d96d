"""Folds the goroutines of a dump, and tells their locks apart by the addresses that it prints."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from rules.diagnosis.dumps import Dump, Stack, StackFrame
from rules.diagnosis.positions import Claim, Position, Positions
from rules.diagnosis.sites import Mismatch, Sites
from rules.ir.ops import Path

_GIVEN_THE_MUTEX = ("Mutex.lockSlow", "Mutex.Lock", "RWMutex.Lock", "RWMutex.RLock")


class Instance(NamedTuple):
    """A claim, with what one goroutine's frames say about which lock it is on."""

    claim: Claim
    keys: frozenset[Hashable]
    """Two instances that share one are the same lock."""
    home: tuple[int, Path] | None = None
    """The address of an object that the lock lies within, and the way from there."""
    address: int | None = None
    label: str = ""
    """What go-deadlock calls it."""


@dataclass(eq=False, slots=True)
class Goroutine:
    """One, or several that nothing tells apart."""

    ids: list[int]
    position: Position
    state: str = ""
    minutes: int = 0
    want: Instance | None = None
    holds: list[Instance] = field(default_factory=list)
    has_stack: bool = True
    """False if go-deadlock only says that it took a lock."""


class Crowd(NamedTuple):
    goroutines: list[Goroutine]
    mismatches: list[str]
    """Of the stacks that are left out."""


class Reader:
    def __init__(self, sites: Sites, positions: Positions) -> None:
        self._sites, self._positions = sites, positions
        self._known: dict[tuple[tuple[StackFrame, ...], str], Position | str] = {}

    def position(self, stack: Stack) -> Position | str:
        """Or else how the source differs from it."""
        key = tuple(stack.frames), stack.state
        if key not in self._known:
            try:
                self._known[key] = self._positions.of(stack.frames, self._sites.of(*key))
            except Mismatch as mismatch:
                self._known[key] = str(mismatch)
        return self._known[key]

    def crowd(self, dump: Dump) -> Crowd:
        mismatches: dict[str, None] = {}
        labels = {stack.goroutines[0]: stack.lock for stack in dump.stacks if stack.lock}
        # go-deadlock can show a goroutine twice, and Go's own account of it comes last.
        stacks = {stack.goroutines[0]: stack for stack in dump.stacks if stack.frames}
        folded: dict[Hashable, Goroutine] = {}
        for number, stack in stacks.items():
            position = self.position(stack)
            if isinstance(position, str):
                mismatches[position] = None
                continue
            wanted, label = position.want, labels.get(number, "")
            want = _instance(wanted, stack, label, is_wanted=True) if wanted else None
            holds = [_instance(claim, stack) for claim in position.holds]
            key = number if dump.grabs else (position, want, *holds)
            alike = folded.setdefault(key, Goroutine([], position, stack.state, 0, want, holds))
            alike.ids += stack.goroutines
            alike.minutes = max(alike.minutes, stack.minutes)
        for grab in dump.grabs:
            position, [number] = self.position(grab), grab.goroutines
            if isinstance(position, str):
                mismatches[position] = None
            elif position.want:
                holder = folded.setdefault(number, Goroutine([number], position, has_stack=False))
                holder.holds = [h for h in holder.holds if h.claim.op is not position.want.op]
                holder.holds.append(_instance(position.want, grab, grab.lock))
        return Crowd(list(_with_rivals_apart(folded.values())), list(mismatches))


def _with_rivals_apart(goroutines: Iterable[Goroutine]) -> Iterable[Goroutine]:
    """Two goroutines with one stack can wait for each other."""
    for goroutine in goroutines:
        goroutine.ids.sort()
        want, holds = goroutine.want, goroutine.holds
        if want and len(goroutine.ids) > 1 and any(h.claim.cls == want.claim.cls for h in holds):
            first = [goroutine.ids.pop(0)]
            yield Goroutine(
                first, goroutine.position, goroutine.state, goroutine.minutes, want, [*holds]
            )
        yield goroutine


def _instance(claim: Claim, stack: Stack, label: str = "", is_wanted: bool = False) -> Instance:
    keys: set[Hashable] = {path for level, path in claim.names if level < 0}
    home = address = None
    for argument in claim.arguments if stack.arguments else ():
        if pointer := _word(stack.arguments[argument.frame], argument.number):
            keys.add((pointer, argument.steps))
            home = home or ((pointer, argument.steps) if argument.is_inline else None)
    if is_wanted:
        for frame, printed in zip(stack.frames, stack.arguments, strict=False):
            is_given = frame.name in _GIVEN_THE_MUTEX and frame.package.endswith("sync")
            if is_given and (address := _word(printed, 0)):
                keys.add(address)
                break
    return Instance(claim, frozenset({*keys, label} - {""}), home, address, label)


def _word(printed: str, number: int) -> int | None:
    """Go puts a question mark after a value that may be stale."""
    words = printed.split(",", number + 1)
    try:
        return int(words[number], 16) if "{" not in "".join(words[:number]) else None
    except (IndexError, ValueError):
        return None

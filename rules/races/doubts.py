"""Signs that an access without its guard is meant, or safe for a reason that can't be proved."""

from __future__ import annotations

import re
from functools import cache

from msgspec.structs import replace

from rules.ir.ops import Body
from rules.locksets.state import Flow
from rules.races.accesses import Access, Location
from rules.races.goroutines import Goroutines
from rules.races.guards import Guards
from rules.races.orderings import Orderings
from rules.races.protection import Chain
from rules.symbols.types import owner

_EXPLAINS = re.compile(
    r"(?i)(?<!not )(?<![\w-])(?<!thread )safe (?:to|as|because|since|here)\b"
    r"|(?:is|are|it's) safe\b|\bno (?:need (?:to|for) (?:\w+ ){0,2})?lock"
    r"|\b(?:without|outside) (?:\w+ ){0,3}\S*(?:lock|mutex|mu)\b"
)
_RESTRICTS = re.compile(
    r"(?i)\b(?:only|for)(?: be| used| in| on| by| for)* test(?:s|ing)\b"
    r"|\bmust (?:only )?be called (?:only )?(?:from|within)\b"
    r"|\bmust not be called (?:until|before)\b"
)
_SORTING = frozenset({"Len", "Less", "Swap"})
_MOST_CALLS_BELOW_A_GUARD = 2


class Doubts:
    def __init__(self, guards: Guards, goroutines: Goroutines) -> None:
        self._guards = guards
        self._orderings = Orderings(guards, goroutines)
        self._is_only_far_above = cache(self._is_taken_only_far_above)

    def about(self, access: Access, cls: str, chain: Chain, blamed: tuple[Body, int]) -> bool:
        return (
            self.are_stated(access, blamed)
            or self._may_be_held_unseen(access, cls, chain)
            or self._serves_a_library(blamed[0])
            or self._is_weak_guard(access, cls)
            or self._is_other_storage(access)
            or self._orderings.keep_apart(access, cls, blamed[0])
            or _is_peek(access, cls, self._guards.covers.flows[access.body])
        )

    def are_stated(self, access: Access, blamed: tuple[Body, int]) -> bool:
        """The code's own names or comments give them."""
        return (
            access.body.is_test_support
            or _is_explained(*blamed)
            or _has_restricted_callers(blamed[0])
        )

    def _may_be_held_unseen(self, access: Access, cls: str, chain: Chain) -> bool:
        covers = self._guards.covers
        is_promised = cls in covers.promised.get(access.body, ())
        comes_from_outside = not chain.started and (not chain.edges or cls in covers.offered)
        guard = self._guards.guard(access.location)
        is_lent = not self._guards.lent.isdisjoint(guard.classes if guard else (cls,))
        return is_lent or (is_promised and comes_from_outside)

    def _serves_a_library(self, body: Body) -> bool:
        """A sort calls it under its caller's lock, and a decoder on an object that is new."""
        name = body.name.rpartition(".")[2]
        is_sortable = _SORTING.issubset(self._guards.types.method_names(owner(body.unit.key)))
        return (name in _SORTING and is_sortable) or name.startswith("Unmarshal")

    def _is_weak_guard(self, access: Access, cls: str) -> bool:
        """The lock covers the writes only in another build, or by chance from far above."""
        writes = self._guards.live_writes(access.location)
        if all(
            not w.body.unit.source.in_usual_build and w.body.file != access.body.file
            for w in writes
        ):
            return True
        return self._is_only_far_above(access.location, cls)

    def _is_taken_only_far_above(self, location: Location, cls: str) -> bool:
        writes = self._guards.live_writes(location)
        chains = [chain for write in writes for chain in self._guards.cover(write, cls).locked]
        return bool(chains) and all(len(c.edges) > _MOST_CALLS_BELOW_A_GUARD for c in chains)

    def _is_other_storage(self, access: Access) -> bool:
        """What is touched may be an old value that the writers have replaced, not changed."""
        guards, location = self._guards, access.location
        writes = guards.live_writes(location)
        is_replaced = guards.live_writes(replace(location, elements=False))
        if access.is_of_copy and (location.inner or is_replaced):
            return True
        if access.is_of_copy and all(write.depth < access.depth for write in writes):
            return True
        is_behind_pointer = guards.types.declared_type(location.anchor).kind != "named"
        has_one_writer = all(write.body is writes[0].body for write in writes)
        return bool(location.inner) and is_behind_pointer and has_one_writer


def _is_peek(access: Access, cls: str, flow: Flow) -> bool:
    """A nil check only spares the lock when there is nothing to look at under it."""
    is_set = {(test, True) for test in access.tests if test.nil_check}
    return any(
        event.op in flow.acquires
        and flow.acquires[event.op].lock.cls == cls
        and not is_set.isdisjoint(event.block.tests[-1:])
        for event in (flow.events if is_set else ())
    )


def _is_explained(body: Body, line: int) -> bool:
    """A comment on the statement says why it does without the lock."""
    return any(
        comment.covers[0] <= line <= comment.covers[1]
        and max(body.line, line - 3) < comment.covers[0]
        and _EXPLAINS.search(" ".join(comment.lines))
        for comment in body.unit.source.file.comments
    )


def _has_restricted_callers(body: Body) -> bool:
    """Its name or doc comment keeps it for tests, or for a time or goroutine that is safe."""
    if body.name.rpartition(".")[2].lower().startswith("unsafe"):
        return True
    comments = body.unit.source.file.comments
    return any(c.covers[0] == body.line and _RESTRICTS.search(" ".join(c.lines)) for c in comments)

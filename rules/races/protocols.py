"""Ways in which goroutines agree who may use some state, so that one can do without its lock.

Whether every party keeps to the agreement at all times is not checked, so these are conventions.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from rules import grounds
from rules.concurrency.contexts import Contexts
from rules.concurrency.flags import atomic_call, copied_into_variables
from rules.ir.builder import NO_VALUE
from rules.ir.ops import Assign, Block, Body, Call, MemoryOp, Op, Path, Test
from rules.locksets.effects import Effects
from rules.locksets.sweeps import Sweeps
from rules.races.accesses import Access, Accesses
from rules.races.promises import is_a_promise
from rules.races.protection import Chain
from rules.races.states import States, Stop
from rules.symbols.types import owner
from rules.verdicts import Ground


class Protocols:
    def __init__(self, effects: Effects, contexts: Contexts, accesses: Accesses) -> None:
        self._effects, self._contexts = effects, contexts
        self._sweeps, self._states = Sweeps(effects), States(effects, accesses)
        self._copies = cache(copied_into_variables)
        self._conditions = cache(_stored_conditions)

    def kept_by(
        self, access: Access, cls: str, chain: Chain, rivals: list[Access]
    ) -> Iterator[Ground]:
        stops: list[Stop] = [
            (edge.caller.body, edge.call, edge.event.block) for edge in chain.edges
        ]
        stops.append((access.body, access.op, access.events[0].block))
        if any(self._sweeps.cover(body, op, cls) for body, op, _ in stops):
            yield grounds.SWEPT
        others = [rival for rival in rivals if all(rival.body is not body for body, *_ in stops)]
        if self._states.is_claimed(access, cls, stops, rivals):
            yield grounds.CLAIMED
        tests = ((body, *test) for body, _, block in stops for test in block.tests)
        if any(self._has_counted_to_zero([access, *others], *test) for test in tests):
            yield grounds.LAST_ONE_OUT
        if is_a_promise(self._effects, [access, *rivals]):
            yield grounds.PROMISED
        if are_elected(access, chain, rivals):
            yield grounds.ELECTED
        if access.holder and self._is_recycled(access, chain):
            yield grounds.RECYCLED
        if others and self._precedes_serving(stops[0]) and all(map(self._is_served, others)):
            yield grounds.DURING_START

    def _has_counted_to_zero(
        self, uses_of_it: list[Access], body: Body, test: Test, truth: bool
    ) -> bool:
        """The test shows that the function, or a helper, has dropped the last reference."""
        sign, given = test.against_zero, test.uses
        for op in self._conditions(body).get(test.key, ()):
            _, compared, constant = body.unit.comparisons.get(op.condition, ("", "", None))
            sign, given, truth = compared * (constant == 0), op.uses, truth != op.is_negated
        uses = [self._copies(body).get(use) if isinstance(use, str) else use for use in given]
        if sign == ("==" if truth else ">"):
            reads = (use for use in uses if type(use) is MemoryOp)
            counts = (self._counts_references(uses_of_it, body, read) for read in reads)
            return any(map(_counts_down, uses)) or any(counts)
        last = uses[-1] if truth and uses and not test.key.startswith("( ") else None
        helper = self._effects.values.bodies.get(last.name) if type(last) is Call else None
        worker = self._effects.identity.forwarders.worker
        return helper is not None and _answers_if_last(worker(helper))

    def _counts_references(self, uses: list[Access], body: Body, read: MemoryOp) -> bool:
        """It has just changed the object's count, which no rival raises without a look."""
        own, *rivals = uses
        field, control = read.path[-1], self._effects.control(body)
        if owner(field) != owner(own.location.anchor) or read not in control.place:
            return False
        raising = (rival.events[0].block for rival in rivals if _updates(rival.body, field))
        is_final = all(field in _fields_tested(block) for block in raising)
        return is_final and any(control.always_passes(op, read) for op in _updates(body, field))

    def _is_recycled(self, access: Access, chain: Chain) -> bool:
        """The function, or a caller, goes on to put the object into a `sync.Pool`."""
        stops: list[tuple[Body, Op, Path]] = [(access.body, access.op, access.holder)]
        for edge in reversed(chain.edges):
            outer = self._effects.identity.to_caller(stops[-1][2], edge.invocation)
            if not outer:
                break
            stops.append((edge.caller.body, edge.call, outer))
        return any(
            call.args[-1].path == holder and self._effects.control(body).can_follow(op, call)
            for body, op, holder in stops
            for call in body.calls
            if call.name == "sync:Pool.Put" and call.mode == "now"
        )

    def _precedes_serving(self, stop: Stop) -> bool:
        body, op, _ = stop
        catalog, control = self._effects.values.types.catalog, self._effects.control(body)
        serving = [c for c in body.calls if ":" in c.name and catalog.wait_kind(c.name) == "serve"]
        return bool(serving) and not any(control.leads_to(call, op) for call in serving)

    def _is_served(self, rival: Access) -> bool:
        """Only the handlers of a server run it."""
        roots = self._contexts.all_roots(rival.body)
        starts = [go for root in roots for go in root.started_by]
        is_registered = all(map(self._contexts.is_route, starts))
        return bool(roots) and all(root.started_by for root in roots) and is_registered


def sets_a_state(op: MemoryOp) -> bool:
    return op.value is not None and not op.value.path and op.value.constant is not None


def _fields_tested(block: Block) -> set[str]:
    uses = (use for test, _ in block.tests for use in test.uses)
    return {use.path[-1] for use in uses if type(use) is MemoryOp}


def are_elected(access: Access, chain: Chain, rivals: list[Access]) -> bool:
    """All get to their access only by winning one compare-and-swap."""
    own = (*(edge.event.block for edge in chain.edges), access.events[0].block)
    blocks = ([r.events[0].block, *r.body.called_on_the_spot()] for r in rivals)
    won = (set[str]().union(*map(won_elections, each)) for each in (own, *blocks))
    return bool(set.intersection(*won))


def won_elections(block: Block) -> set[str]:
    """The fields on which a compare-and-swap has succeeded."""
    calls = (use for test, truth in block.tests if truth for use in test.uses if type(use) is Call)
    swaps = (c for c in calls if c.name.startswith("sync/atomic:") and "CompareAndSwap" in c.name)
    return {call.args[0].path[-1] for call in swaps if call.args and call.args[0].path}


def _updates(body: Body, field: str) -> list[MemoryOp]:
    """As in `n++` or `n -= 1`."""
    writes = (op for op in body.ops() if type(op) is MemoryOp and op.value is NO_VALUE)
    return [op for op in writes if op.path[-1] == field]


def _stored_conditions(body: Body) -> dict[str, list[Assign]]:
    """By the local variable that takes their outcome."""
    found: dict[str, list[Assign]] = {}
    for op in body.ops():
        if type(op) is Assign and op.condition and op.variable in body.locals:
            found.setdefault(op.variable, []).append(op)
    return found


def _counts_down(op: Op | str | None) -> bool:
    add = atomic_call(op, "Add")
    return add is not None and add.args[-1].constant == -1


def _answers_if_last(helper: Body) -> bool:
    is_question = [type_.name for type_ in helper.result_types] == ["bool"]
    return is_question and any(_counts_down(u) for end in helper.returns for u in end.uses)

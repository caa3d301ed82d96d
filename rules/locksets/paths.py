"""Confirms what the flow analysis finds amiss, by walking the function's paths one by one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from rules.ir.ops import Assign, Block, Body, Op, Return
from rules.limits import TooComplex
from rules.locksets.conditions import Correlations
from rules.locksets.effects import Effects
from rules.locksets.flow import Walk, Way, differ_in_locks
from rules.locksets.state import Facts, Flow, State


def follow(body: Body, effects: Effects) -> Flow:
    try:
        flow = Walk(body, effects).run()
    except TooComplex:
        try:
            return Walk(body, effects, only_lock_defers=True).run()
        except TooComplex:
            return Flow(body, too_complex=True)
    if flow.missteps or len({(way.holds, way.dropped) for way in flow.exits}) > 1:
        with suppress(TooComplex):
            return _PathWalk(body, effects).run()
    return flow


class _PathWalk(Walk):
    """Merges paths only once no later test can tell them apart."""

    def __init__(self, body: Body, effects: Effects) -> None:
        super().__init__(body, effects)
        self._correlations = Correlations(body, self.set_by_closures)
        self.remembered |= self._correlations.recurring

    def _leave(self, block: Block, ways: list[Way]) -> Iterator[tuple[Block, Way]]:
        for target, key, truth in block.exits:
            for state, facts in self._assuming(key, truth, ways) if key else ways:
                choices = self._correlations.still_to_be_tested(facts, target)
                yield target, (replace(state, choices=choices), facts)

    def _assuming(self, key: str, truth: bool, ways: list[Way]) -> Iterator[Way]:
        """What can change meanwhile only chooses between sets of locks, and ends no path."""
        correlations = self._correlations
        is_binding = correlations.is_about_a_local(key) or differ_in_locks(ways)
        learnt = {key: truth} if key in self.remembered else {}
        for state, facts in ways:
            if correlations.allow(facts, key, truth):
                yield state, facts | learnt
            elif not is_binding:
                yield state, correlations.without_subject_of(key, facts) | learnt

    def _steps(self, op: Op, block: Block, ways: list[Way]) -> list[Way]:
        ways = super()._steps(op, block, ways)
        if type(op) is not Assign:
            return ways
        if op.condition in self._correlations.recurring:
            return [
                (state, facts | {op.variable: truth != op.is_negated})
                for truth in (True, False)
                for state, facts in self._assuming(op.condition, truth, ways)
            ]
        known = self._correlations.after(op)
        index = f"[{op.value.variable}]"
        if ways and all(any(index in hold.lock.path for hold in state.holds) for state, _ in ways):
            known = self._correlations.as_an_index(op.variable)
        return [(state, facts | known) for state, facts in ways] if known else ways

    def _return(self, op: Return, block: Block, state: State, facts: Facts) -> None:
        super()._return(op, block, replace(state, choices=()), facts)

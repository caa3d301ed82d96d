"""Questions about the order of operations within one function."""

from __future__ import annotations

from collections.abc import Container, Iterator
from functools import cached_property

from rules.ir.ops import Assign, Block, Body, ChannelOp, Op, Select, Test, Value


def is_deferred(op: Op) -> bool:
    return getattr(op, "mode", "") == "defer"


class ControlFlow:
    """A case of a `select` counts as the first operation of its arm."""

    def __init__(self, body: Body) -> None:
        self.body = body
        self.place: dict[Op, tuple[Block, int]] = {}
        self.chosen: dict[Block, ChannelOp] = {}
        """The communication that leads into each arm of a `select`."""
        self.predecessors: list[list[Block]] = [[] for _ in body.blocks]
        for block in body.blocks:
            for target, _, _ in block.exits:
                self.predecessors[target.index].append(block)
            for position, op in enumerate(block.ops):
                self.place[op] = block, position
                for case, arm in zip(op.cases, op.arms, strict=True) if type(op) is Select else ():
                    self.chosen[block.exits[arm][0]] = case
                    self.place[case] = block.exits[arm][0], -1

    @cached_property
    def _reachable(self) -> list[int]:
        """For each block, a bit for each block that at least one step leads to."""
        masks, changed = [0] * len(self.body.blocks), True
        while changed:
            changed = False
            for block in reversed(self.body.blocks):
                mask = masks[block.index]
                for target, _, _ in block.exits:
                    mask |= 1 << target.index | masks[target.index]
                changed |= mask != masks[block.index]
                masks[block.index] = mask
        return masks

    def ranged_over(self, block: Block) -> ChannelOp | None:
        """The receive, if the block is the head of a `range` loop over a channel."""
        last = block.ops[-1] if block.ops and len(block.exits) == 2 else None
        return last if type(last) is ChannelOp else None

    def leads_to(self, first: Op, later: Op) -> bool:
        """Whether some path reaches the statement `later` from the statement `first`."""
        if first not in self.place or later not in self.place:
            return False
        (start, before), (end, after) = self.place[first], self.place[later]
        is_below = start is end and before < after
        return is_below or bool(self._reachable[start.index] >> end.index & 1)

    def can_follow(self, first: Op, later: Op) -> bool:
        """Whether `later` can run after `first`. Deferred calls run last, and in reverse."""
        if is_deferred(first):
            return is_deferred(later) and self.leads_to(later, first)
        return self.leads_to(first, later) or (is_deferred(later) and self.leads_to(later, first))

    def always_passes(self, gate: Op, op: Op) -> bool:
        """Whether every path from the function's start to `op` goes through `gate`."""
        (blocked, before), (end, after) = self.place[gate], self.place[op]
        if blocked is end:
            return before < after
        return all(block.index for block in self.blocks_before(end, blocked)) and bool(end.index)

    def requires(self, block: Block, test: Test, truth: bool) -> bool:
        """Every path to the block has had this outcome, which neither operand of `||` can say."""
        if test not in self.place:
            return False
        fork, _ = self.place[test]
        around = {block, *self.blocks_before(block, fork)}
        others = (target for target, _, outcome in fork.exits if outcome != truth)
        return self.body.blocks[0] not in around and around.isdisjoint(others)

    def reaching(self, variable: str, at: Op) -> list[Assign | None]:
        """The assignments whose value a variable can have at an operation, the nearest first.

        None stands for the value that it had when the function began.
        """
        assigns = self._assignments.get(variable)
        if not assigns or at not in self.place:
            return [None]
        start, position = self.place[at]
        if earlier := [op for op in assigns.get(start, ()) if self.place[op][1] < position]:
            return [earlier[-1]]
        found: list[Assign | None] = [] if start.index else [None]
        pending, seen = [start], set()
        for block in pending:
            for source in self.predecessors[block.index]:
                if source in seen:
                    continue
                seen.add(source)
                if source in assigns:
                    found.append(assigns[source][-1])
                elif source is not start:
                    pending.append(source)
                    found += () if source.index else (None,)
        return found

    @cached_property
    def _assignments(self) -> dict[str, dict[Block, list[Assign]]]:
        found: dict[str, dict[Block, list[Assign]]] = {}
        for op, (block, _) in self.place.items():
            if type(op) is Assign and op.rebinds:
                found.setdefault(op.variable, {}).setdefault(block, []).append(op)
        return found

    def sure_value(self, variable: str, at: Op) -> Value | None:
        """What a variable was given, if only one assignment reaches the operation."""
        reaching = self.reaching(variable, at)
        return reaching[0].value if len(reaching) == 1 and reaching[0] else None

    def last_given(self, variable: str, at: Op) -> str:
        """The root that a variable surely stands for at an operation, or else the variable."""
        value = self.sure_value(variable, at)
        return value.path[0] if value and len(value.path) == 1 else variable

    def between(
        self, first: Op, barriers: Container[Op], ruled_out: Container[tuple[str, bool]] = ()
    ) -> Iterator[Op]:
        """The statements that can be reached from `first` without passing a barrier.

        No branch is taken on which a condition has a value that is `ruled_out`.
        """
        start, position = self.place[first]
        pending, seen = [(start, start.ops[position + 1 :])], set()
        for block, ops in pending:
            for op in ops:
                if op in barriers and not is_deferred(op):
                    break
                yield op
            else:
                exits = (to for to, key, truth in block.exits if (key, truth) not in ruled_out)
                following = [target for target in exits if target not in seen]
                seen.update(following)
                pending += ((target, target.ops) for target in following)

    def cycle_through(self, block: Block) -> set[Block]:
        """The blocks that can run between one run of it and the next."""
        after = self._reachable[block.index]
        return {before for before in self.blocks_before(block) if after >> before.index & 1}

    def blocks_before(self, end: Block, barrier: Block | None = None) -> Iterator[Block]:
        pending, seen = [end], {barrier}
        for block in pending:
            for source in self.predecessors[block.index]:
                if source not in seen:
                    seen.add(source)
                    pending.append(source)
                    yield source

"""Tells whether a chain of calls can be taken, from what each caller passes and has tested."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

from rules.concurrency.facts import (
    Facts,
    Known,
    forget,
    identity_in,
    identity_of,
    of_condition,
    of_value,
    passed,
    shown_by,
    variable_in,
)
from rules.ir.ops import Alias, Assign, Body, Call, Constant, LockOp, MemoryOp, Op
from rules.locksets.call_graph import CallGraph, Edge
from rules.locksets.effects import Effects
from rules.locksets.reach import Route
from rules.thresholds import CALLERS_ASKED_FOR_FACTS, WAYS_ROUND_A_DEAD_END, WAYS_TOLD_APART

_NOTHING: Known = frozenset()


class Feasibility:
    def __init__(self, effects: Effects, graph: CallGraph) -> None:
        self._graph = graph
        self._on_entry = cache(self._known_on_entry)
        self._effects, self._control = effects, effects.control
        self._facts = cache(self._facts_by_block)
        self._unsteady = cache(self._changed_unseen)

    def dead_end(self, edges: Sequence[Edge], body: Body, op: Op) -> tuple[Body, int] | None:
        """The first place, on the way through `edges` to `op`, that can't be reached like that."""
        known = self._on_entry(edges[0].caller.body, CALLERS_ASKED_FOR_FACTS) if edges else _NOTHING
        for edge in edges:
            facts = self._at(edge.caller.body, edge.call, known)
            if facts is None:
                return edge.caller.body, edge.call.line
            known = _passed_along(edge, facts)
        return (body, op.line) if self._at(body, op, known) is None else None

    def ways_round(self, route: Route) -> Iterator[Route]:
        """For a route that is ruled out, those among the same functions that are not.

        Only the shortest route to a line is looked at first, but a helper may make the same call
        again further down, or call itself with other arguments.
        """
        if not route.edges or not self.dead_end(route.edges, route.frame.body, route.event.op):
            return
        first, bodies = route.edges[0], set(route.bodies[1:])
        known = self._on_entry(first.caller.body, CALLERS_ASKED_FOR_FACTS)
        pending: list[tuple[tuple[Edge, ...], Known]] = [((first,), known)]
        seen: set[tuple[Edge, Known]] = set()
        for edges, known in islice(pending, WAYS_ROUND_A_DEAD_END):
            last = edges[-1]
            if (facts := self._at(last.caller.body, last.call, known)) is None:
                continue
            known, frame = _passed_along(last, facts), last.callee
            if frame is route.frame and self._at(frame.body, route.event.op, known) is not None:
                yield Route(edges, frame, route.event)
            for edge in frame.calls:
                is_alike = edge.callee.body in bodies and not edge.event.dropped
                if is_alike and (edge, known) not in seen:
                    seen.add((edge, known))
                    pending.append(((*edges, edge), known))

    def _known_on_entry(self, body: Body, depth: int) -> Known:
        """What every caller passes, if all of them can be seen."""
        frames = self._graph.frames_of[body].values()
        edges = {e.call: e for frame in frames for e in (*frame.callers, *frame.started_by)}
        is_open = body.is_exported or body.parent or body in self._graph.escapes
        if is_open or not depth or not 0 < len(edges) <= WAYS_TOLD_APART:
            return _NOTHING
        given = []
        for edge in edges.values():
            caller = edge.caller.body
            facts = self._at(caller, edge.call, self._on_entry(caller, depth - 1))
            given += [] if facts is None else [_passed_along(edge, facts)]
        return frozenset.intersection(*given) if given else _NOTHING

    def _at(self, body: Body, op: Op, known: Known, depth: int = 1) -> Facts | None:
        if op not in self._control(body).place:
            return {}
        block, position = self._control(body).place[op]
        facts = self._facts(body, known, depth)[block.index]
        return None if facts is None else self._after(body, block.ops[:position], facts, depth)

    def _facts_by_block(self, body: Body, known: Known, depth: int) -> list[Facts | None]:
        """What every path to each block knows. None where no path leads."""
        found: list[Facts | None] = [None] * len(body.blocks)
        found[0] = self._steady(body, dict(known))
        pending = {0}
        while pending:
            pending.remove(index := min(pending))
            block = body.blocks[index]
            facts = self._after(body, block.ops, found[block.index] or {}, depth)
            for target, key, truth in block.exits:
                if of_condition(body, key, facts) is (not truth):
                    continue
                arriving = facts | self._steady(body, shown_by(body, key, truth)) if key else facts
                before = found[target.index]
                if before is None or not before.items() <= arriving.items():
                    shared = before.items() & arriving.items() if before is not None else arriving
                    found[target.index] = dict(shared)
                    pending.add(target.index)
        return found

    def _steady(self, body: Body, facts: Facts) -> Facts:
        unsteady = self._unsteady(body)
        return {
            topic: value for topic, value in facts.items() if variable_in(topic) not in unsteady
        }

    def _after(self, body: Body, ops: list[Op], facts: Facts, depth: int) -> Facts:
        facts, unsteady = dict(facts), self._unsteady(body)
        for op in ops:
            if type(op) is Assign:
                value, identity = of_value(op.value, facts), identity_in(op.value, facts)
                if type(truth := of_condition(body, op.condition, facts)) is bool:
                    value = truth != op.is_negated
                forget(op.variable, facts)
                if value is not None and op.variable not in unsteady:
                    facts[op.variable] = value
                if identity is not None and op.variable not in unsteady:
                    facts[identity_of(op.variable)] = identity
            elif type(op) is Alias:
                facts.pop(op.key, None)
            elif type(op) is MemoryOp or type(op) is LockOp:
                root, *steps = op.path if isinstance(op, MemoryOp) else op.lock.path
                if steps and ":" in steps[0] and root in body.params and root not in unsteady:
                    facts[root] = True  # A nil one would have panicked.
            elif type(op) is Call:
                facts.pop(op.result, None)
                if depth and (result := self._result(op, facts)) is not None:
                    facts[op.result] = result
        return facts

    def _result(self, call: Call, facts: Facts) -> Constant:
        callee = self._effects.values.bodies.get(call.name) if call.dispatch == "static" else None
        if callee is None or len(callee.result_types) != 1:
            return None
        known = passed(callee, callee.params, call, facts)
        is_maker = callee.result_types[0].kind == "pointer" and bool(callee.unit.made)
        if not (is_maker or any(key in dict(known) for _, key, _ in callee.blocks[0].exits)):
            return None  # It makes no object, and does not begin by testing what it is given.
        ends = ((end, self._at(callee, end, known, 0)) for end in callee.returns)
        results = {of_value(end.values[0], at) for end, at in ends if at is not None and end.values}
        return results.pop() if len(results) == 1 else None

    def _changed_unseen(self, body: Body) -> set[str]:
        """The variables that a closure or a pointer can change."""
        assigns = (op for other in body.unit.bodies for op in other.ops() if type(op) is Assign)
        addressed = {op.variable for op in assigns if not op.rebinds}
        calls = (call for other in body.unit.bodies for call in other.calls)
        addressed.update(call.args[0].variable for call in calls if self._takes_address(call))
        captured = body.unit.reassigned.difference(body.locals)
        return addressed | captured | self._effects.assigned_by_closures(body)

    def _takes_address(self, call: Call) -> bool:
        """`list.push(x)` is `(&list).push(x)` if the method has a pointer receiver."""
        is_of_a_value = call.has_receiver and call.args[0].type.kind != "pointer"
        takes_value = self._effects.values.program.takes_value
        return is_of_a_value and call.dispatch == "static" and not takes_value(call.name)


def _passed_along(edge: Edge, facts: Facts) -> Known:
    callee, invocation = edge.callee.body, edge.invocation
    params = [] if invocation.indirect else callee.params[invocation.target.bound :]
    return passed(callee, params, edge.call, facts)

"""Recognises a function that collects its goroutines one by one, with no `WaitGroup`.

Whether it waits as often as it has started one is not checked, so this is a convention.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from rules.concurrency.contexts import Contexts
from rules.ir.control_flow import is_deferred
from rules.ir.ops import Body, Call, ChannelOp, Loop, Op
from rules.locksets.call_graph import CallGraph
from rules.locksets.effects import Effects
from rules.thresholds import CALLS_TO_A_SIGNAL

End = tuple[str, str]
"""What is done to a channel or a `Cond`, and a name for that."""
_ANSWERS = {
    "send": "receive",
    "close": "receive",
    "receive": "send",
    "sync:Cond.Signal": "sync:Cond.Wait",
    "sync:Cond.Broadcast": "sync:Cond.Wait",
}
_WAITS = frozenset(_ANSWERS.values())


class _Step(NamedTuple):
    line: int
    loop: Loop | None
    is_collecting: bool
    """It lies in a loop that starts no goroutine."""
    waits: list[End]
    callee: Body | None


class Joins:
    def __init__(self, effects: Effects, graph: CallGraph, contexts: Contexts) -> None:
        self._effects, self._graph, self._contexts = effects, graph, contexts
        self._awaited = cache(self._awaited_again_and_again)
        self._steps = cache(self._waits_and_calls)
        self._collected = cache(self._collected_by_then)

    def have_ended(self, stops: Iterable[tuple[Body, int]], others: Iterable[Body]) -> bool:
        """Before one of these lines, goroutines have been collected that run all the others."""
        goroutines = {goroutine for stop in stops for goroutine in self._collected(*stop)}
        reached = [self._contexts.reached_from(goroutine) for goroutine in goroutines]
        return bool(reached) and all(any(other in some for some in reached) for other in others)

    def _collected_by_then(self, body: Body, line: int) -> set[Body]:
        waits = self._awaited(body, CALLS_TO_A_SIGNAL, False)
        ends = (end for end, last_line in waits if last_line < line)
        return {goroutine for end in ends for goroutine in self._answering.get(end, ())}

    def _awaited_again_and_again(
        self, body: Body, depth: int, is_repeated: bool
    ) -> set[tuple[End, int]]:
        """Each with the line by which that is over."""
        found: set[tuple[End, int]] = set()
        for line, loop, is_collecting, waits, callee in self._steps(body):
            repeats = is_repeated or is_collecting
            ends = set(waits if repeats else ())
            if callee and depth:
                ends.update(end for end, _ in self._awaited(callee, depth - 1, repeats))
                found.update((end, line) for end, _ in self._awaited(callee, depth - 1, False))
            found.update((end, loop.end if loop and repeats else line) for end in ends)
        return found

    def _waits_and_calls(self, body: Body) -> list[_Step]:
        frames = self._graph.frames_of[body].values()
        edges = (edge for f in frames for edge in (*f.starts, *f.calls) if edge.event.block.loop)
        starting = {
            e.event.block.loop for e in edges if e.callee.starts or e in e.callee.started_by
        }
        found = []
        for block in body.blocks:
            is_collecting = block.loop is not None and block.loop not in starting
            for op in block.ops:
                if (type(op) is Call or type(op) is ChannelOp) and op.mode == "now":
                    waits = [end for end in self._ends(body, op) if end[0] in _WAITS]
                    if (callee := self._callee(body, op)) or waits:
                        found.append(_Step(op.line, block.loop, is_collecting, waits, callee))
        return found

    @cached_property
    def _answering(self) -> dict[End, set[Body]]:
        """For each wait, the goroutines whose last act ends it."""
        found: dict[End, set[Body]] = {}
        for goroutine in {frame.body for frame in self._graph.frames if frame.started_by}:
            for action, name in self._last_acts(goroutine, CALLS_TO_A_SIGNAL):
                found.setdefault((_ANSWERS[action], name), set()).add(goroutine)
        return found

    def _last_acts(self, body: Body, depth: int) -> Iterator[End]:
        working = (call for call in body.calls if call.dispatch != "foreign")
        last = max((call.line for call in working if not is_deferred(call)), default=0)
        leads_to = self._effects.control(body).leads_to
        later = [call for call in body.calls if call.line == last and not is_deferred(call)]
        for op in body.ops():
            is_queue = getattr(op, "action", "") == "receive" and leads_to(op, op)
            goes_on = any(leads_to(op, call) and op.line <= last for call in later)
            if is_deferred(op) or not (is_queue or goes_on):
                yield from (end for end in self._ends(body, op) if end[0] in _ANSWERS)
                if callee := self._callee(body, op) if depth else None:
                    yield from self._last_acts(callee, depth - 1)

    def _ends(self, body: Body, op: Op) -> list[End]:
        if type(op) is ChannelOp:
            action, value = str(op.action), op.channel
        elif type(op) is Call and op.name.startswith("sync:Cond.") and op.args:
            action, value = op.name, op.args[0]
        else:
            return []
        return [(action, name) for name in self._effects.values.identity(value, body.unit)]

    def _callee(self, body: Body, op: Op) -> Body | None:
        found = self._effects.invocations(body, op) if type(op) is Call and op.mode != "go" else ()
        is_sure = len(found) == 1 and not found[0].indirect
        return self._effects.identity.forwarders.worker(found[0].target.body) if is_sure else None

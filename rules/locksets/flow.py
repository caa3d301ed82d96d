"""Follows the locks through one function.

Paths that hold the same locks are merged, and keep only the facts that they share. So a flag that
decides about a lock stays known for as long as it matters, and the number of states stays small.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from rules.ir import ops
from rules.ir.ops import Block, Body, Op
from rules.limits import MAX_STATES, TooComplex
from rules.locksets.effects import Effects
from rules.locksets.outcomes import ON_ENTRY, UNASSIGNED, summarise
from rules.locksets.state import Event, Exit, Facts, Flow, Hold, Misstep, Outcome, State
from rules.pointers.identity import UNKNOWN_ROOT, Lock

Way = tuple[State, Facts]
_FELT_BY_CALLERS = frozenset({ops.Call, ops.MemoryOp, ops.ChannelOp, ops.Select})
_ONLY_RECORDED = (ops.Test, ops.Jump, ops.Select)
_RELEASED = "released "


def plain_flow(body: Body) -> Flow:
    """For a function that neither accesses a lock nor branches on a flag."""
    events = [Event(op, b) for b in body.blocks for op in b.ops if type(op) in _FELT_BY_CALLERS]
    return Flow(body, events)


class Walk:
    def __init__(self, body: Body, effects: Effects, *, only_lock_defers: bool = False) -> None:
        """With `only_lock_defers`, a deferred call that changes no lock adds no state."""
        self.only_lock_defers = only_lock_defers
        self.body = body
        self.effects = effects
        self.flow = Flow(body)
        self.events: dict[Op, list[Event]] = {op: [] for block in body.blocks for op in block.ops}
        self.exits: dict[tuple[Op, State], Exit] = {}
        tests = Counter(key for block in body.blocks for _, key, truth in block.exits if truth)
        self.remembered = {key for key, count in tests.items() if count > 1 or " " not in key}
        self.flags = effects.flags(body)
        self.assigned = {op.variable for b in body.blocks for op in b.ops if type(op) is ops.Assign}
        self.set_by_closures = effects.assigned_by_closures(body)
        self.always_deferred: dict[Op, None] = {}
        self.defer_blocks: dict[Op, Block] = {}
        self.taken_by_calls: dict[Lock, Hold] = {}

    def run(self) -> Flow:
        blocks = self.body.blocks
        states: list[dict[State, Facts]] = [{} for _ in blocks]
        captured = self.assigned.difference(self.body.locals)
        states[0][State()] = {UNASSIGNED + name: True for name in sorted(captured)}
        pending, queued = [0], {0}
        while pending:
            block = blocks[heapq.heappop(pending)]
            queued.remove(block.index)
            ways = list(states[block.index].items())
            for op in block.ops:
                if type(op) in _ONLY_RECORDED or (type(op) is ops.MemoryOp and not op.write):
                    for state, facts in ways:
                        self._record(op, block, state, facts)
                        if type(op) is ops.Jump and op.keyword == "panic" and state.holds:
                            self._panic(op, block, state, facts)
                    continue
                ways = self._steps(op, block, ways)
                if len(ways) > 4 * MAX_STATES:
                    raise TooComplex
            for target, way in self._leave(block, ways):
                if _merge(states[target.index], *way) and target.index not in queued:
                    queued.add(target.index)
                    heapq.heappush(pending, target.index)
        self.flow.events = [event for events in self.events.values() for event in events]
        self.flow.exits = self._with_failures_told(list(self.exits.values()))
        self.flow.outcomes = summarise(self.flow, self.assigned)
        return self.flow

    def _with_failures_told(self, exits: list[Exit]) -> list[Exit]:
        """Where a caller takes over the lock that comes with a nil error, other errors are set."""
        if [type_.name for type_ in self.body.result_types[-1:]] != ["error"]:
            return exits
        unsure = [way for way in exits if not way.holds and way.results[-1:] == (None,)]
        kept = [way for way in exits if way.holds and way.results[-1:] == (False,)]
        if not (
            unsure and kept and self.effects.is_taken_over(self.body, kept[0].holds[0].lock.cls)
        ):
            return exits
        return [replace(w, results=(*w.results[:-1], True)) if w in unsure else w for w in exits]

    def _leave(self, block: Block, ways: list[Way]) -> Iterator[tuple[Block, Way]]:
        # Other code can change a field between two tests, so such a fact may only choose between
        # sets of locks; it never makes a branch dead.
        chooses = differ_in_locks(ways)
        for target, key, truth in block.exits:
            for state, facts in ways:
                if key in facts and facts[key] != truth and (chooses or " " not in key):
                    continue
                if key and key in self.remembered and facts.get(key) != truth:
                    yield target, (state, {**facts, key: truth})
                else:
                    yield target, (state, facts)

    def _steps(self, op: Op, block: Block, ways: list[Way]) -> list[Way]:
        if len(ways) == 1:
            return self._step(op, block, *ways[0])
        return [after for way in ways for after in self._step(op, block, *way)]

    def _step(self, op: Op, block: Block, state: State, facts: Facts) -> list[Way]:
        if type(op) is ops.Call and op.mode != "defer":
            self._record(op, block, state, facts)
            return self._call(op, state, facts)
        if type(op) is ops.Assign:
            return [self._assign(op, state, facts)]
        if type(op) is ops.Alias:
            known = facts.get(op.result)
            return [(state, facts if known is None else {**facts, op.key: known != op.is_negated})]
        if type(op) is ops.Copy:
            return [(state, facts)]
        if getattr(op, "mode", "") == "defer":
            self.defer_blocks[op] = block
            if self.only_lock_defers and not self._changes_locks(op):
                self.always_deferred[op] = None
            elif op not in state.deferred:
                state = replace(state, deferred=(*state.deferred, op))
            return [(state, facts)]
        if type(op) is ops.Return:
            self._return(op, block, state, facts)
            return []
        return self._perform(op, block, state, facts)

    def _changes_locks(self, op: Op) -> bool:
        if type(op) is ops.Call:
            return any(self.effects.of_call(self.body, op))
        return type(op) is ops.LockOp

    def _perform(self, op: Op, block: Block, state: State, facts: Facts) -> list[Way]:
        self._record(op, block, state, facts)
        if type(op) is ops.MemoryOp:
            if op.write and facts:
                facts = _forget(facts, "." + op.path[-1].rpartition(".")[2])
        elif type(op) is ops.LockOp:
            return self._lock_op(op, state, facts)
        elif type(op) is ops.Call:
            return self._call(op, state, facts)
        return [(state, facts)]

    def _record(self, op: Op, block: Block, state: State, facts: Facts) -> None:
        holds, dropped = state.holds, state.dropped
        events = self.events[op]
        for event in events:
            if event.holds == holds and event.dropped == dropped:
                if event.conditions:
                    event.conditions = tuple(c for c in event.conditions if facts.get(c[0]) == c[1])
                return
        known = tuple([(f, facts[f]) for f in self.flags if f in facts]) if self.flags else ()
        events.append(Event(op, block, holds, dropped, known))

    def _assign(self, op: ops.Assign, state: State, facts: Facts) -> Way:
        name, value = op.variable, op.value
        truth = _truth(value, facts)
        if (
            value.path
            and value.type.kind == "pointer"
            and any(
                self.effects.values.types.holder_of(h.lock.path) == value.path for h in state.holds
            )
        ):
            truth = True  # It has just been locked.
        if name in facts and name not in self.body.locals:
            facts = {ON_ENTRY + name: facts[name], **facts}
        facts = facts and _forget(facts, name)
        if truth is not None:
            facts = {**facts, name: truth}
        if not (op.rebinds and state.holds):
            return state, facts
        names = {name, _computed_anew(self.body, op) or name}
        if any(_mentions(hold.lock, names) for hold in state.holds):
            holds = (_unnamed(h) if _mentions(h.lock, names) else h for h in state.holds)
            state = replace(state, holds=_in_one_order(holds))
        return state, facts

    def _lock_op(self, op: ops.LockOp, state: State, facts: Facts) -> list[Way]:
        hold = self.effects.hold(self.body, op)
        if op.action == "unlock":
            return [self._release(hold, state, facts, certain=op.mode != "go")]
        if op.mode == "go":
            return [(state, facts)]
        self.flow.acquires[op] = hold
        if op.lock.variable and op.lock.type.kind == "pointer":
            facts = {**facts, op.lock.variable: True}  # A nil one would have panicked.
        elif op.lock.path[0] in self.body.unit.assigned:
            facts = {**facts, op.lock.path[0]: True}  # So would a nil owner, or interface.
        taken, after = self._acquire(hold, state, facts)
        if op.action == "try":
            return [(taken, {**after, op.result: True}), (state, {**facts, op.result: False})]
        return [(taken, after)]

    def _acquire(self, hold: Hold, state: State, facts: Facts) -> Way:
        facts = _forget(facts, _RELEASED + hold.lock.cls, whole=True)
        for gone in state.dropped:
            if gone.lock.cls == hold.lock.cls and gone.read == hold.read:
                return replace(state, dropped=_without(state.dropped, gone)), facts
        for held in state.holds:
            if held.op is hold.op and held.lock in (hold.lock, _unnamed(hold).lock):
                self.flow.missteps[Misstep("carried", hold.op, held)] = None
                if held == hold:
                    return state, facts
        return replace(state, holds=(*state.holds, hold)), facts

    def _release(self, release: Hold, state: State, facts: Facts, *, certain: bool) -> Way:
        """A release that is not `certain` ends a hold if there is one, and is never a mistake."""
        lock, cls = release.lock, release.lock.cls
        alike = [hold for hold in reversed(state.holds) if hold.lock.cls == cls]
        same = [hold for hold in alike if hold.lock == lock]
        if alike:
            hold = next((h for h in same if h.read == release.read), (same or alike)[0])
            if same:
                self.flow.releases.setdefault(hold.op, []).append(release.op)
            if same and certain and hold.read != release.read:
                self.flow.missteps[Misstep("mode", release.op, hold)] = None
            if same and len(alike) == 1 and lock.is_definite:
                facts = {**facts, _RELEASED + cls: True}
            return replace(state, holds=_without(state.holds, hold)), facts
        if not certain:
            is_new = not any(hold.lock == lock for hold in state.dropped)
            if self.body.parent and is_new and self.effects.can_be_callers(self.body, lock):
                self.flow.is_exact = False
                state = replace(state, dropped=(*state.dropped, release))
            return state, facts
        earlier = next((hold for hold in state.dropped if hold.lock == lock), None)
        own = next((hold for hold in self.flow.acquires.values() if hold.lock == lock), None)
        own = own or self.taken_by_calls.get(lock)
        if own and _RELEASED + cls in facts:
            self.flow.missteps[Misstep("twice", release.op, own)] = None
        elif earlier:
            is_direct = type(earlier.op) is type(release.op) is ops.LockOp
            if earlier.op is not release.op and lock.is_definite and is_direct:
                self.flow.missteps[Misstep("twice", release.op, earlier)] = None
        elif self.effects.can_be_callers(self.body, lock):
            release = replace(release, known_as=self.effects.given_locks(self.body, lock))
            self.flow.expects.setdefault(cls, release)
            state = replace(state, dropped=(*state.dropped, release))
        return state, facts

    def _call(self, call: ops.Call, state: State, facts: Facts) -> list[Way]:
        if call.result in facts:
            facts = {k: v for k, v in facts.items() if k.partition(".")[0] != call.result}
        if call.mode == "now" and self.effects.never_returns(call):
            return []
        outcomes, handed_over = self.effects.of_call(self.body, call)
        for lock, read in handed_over:
            state, facts = self._release(Hold(lock, read, call), state, facts, certain=False)
        before = facts
        if self.set_by_closures and self.effects.may_run_closure(call):
            facts = {k: v for k, v in facts.items() if k not in self.set_by_closures}
        ways = []
        for outcome in outcomes:
            if any(before.get(name, truth) != truth for name, truth in outcome.requires):
                continue
            after, known = state, {**facts, **dict(outcome.requires), **dict(outcome.sets)}
            for position, truth in enumerate(outcome.results):
                if truth is not None:
                    known[f"{call.result}.{position}" if position else call.result] = truth
            is_sure = outcome.is_exact and _is_chosen_by_flags(outcome, outcomes)
            for lock, read in outcome.released:
                is_of_a_caller = not after.holds and _RELEASED + lock.cls not in known
                is_certain = is_sure or (
                    is_of_a_caller and (outcome.is_exact or not self._takes(lock))
                )
                release = Hold(lock, read, call)
                after, known = self._release(release, after, known, certain=is_certain)
            self.flow.is_exact &= outcome.is_exact or after.dropped == state.dropped
            for lock, read in outcome.acquired:
                after, known = self._acquire(Hold(lock, read, call), after, known)
                if is_sure:
                    self.taken_by_calls.setdefault(lock, Hold(lock, read, call))
            ways.append((after, known))
        return ways or [(state, facts)]

    def _takes(self, lock: Lock) -> bool:
        own = (op for op in self.events if type(op) is ops.LockOp and op.action != "unlock")
        return any(self.effects.hold(self.body, op).lock.cls == lock.cls for op in own)

    def _panic(self, op: ops.Jump, block: Block, state: State, facts: Facts) -> None:
        """If the function or its caller recovers from it, a panic is one more way out."""
        calls = (call for call in state.deferred if type(call) is ops.Call)
        is_recovered = any(self.effects.recovers(self.body, call) for call in calls)
        if is_recovered or self.effects.has_panics_turned_into_errors(self.body):
            ways = self._run_deferred(state, facts)
            for hold in ways[0][0].holds if ways else ():
                if all(hold in after.holds for after, _ in ways):
                    self.flow.missteps[Misstep("panic", op, hold)] = None

    def _run_deferred(self, state: State, facts: Facts) -> list[Way]:
        ways = [(state, facts)]
        pending = state.deferred
        if self.always_deferred:
            pending = tuple(sorted((*pending, *self.always_deferred), key=lambda op: op.line))
        for deferred in reversed(pending):
            at = self.defer_blocks[deferred]
            ways = [after for way in ways for after in self._perform(deferred, at, *way)]
            if len(ways) > 4 * MAX_STATES:
                raise TooComplex
        return ways

    def _return(self, op: ops.Return, block: Block, state: State, facts: Facts) -> None:
        self._record(op, block, state, facts)
        results = tuple(_truth(value, facts) for value in op.values)
        for after, known in self._run_deferred(state, facts):
            way_out = Exit(op, after.holds, after.dropped, known, results)
            if seen := self.exits.get((op, after)):
                shared = {k: v for k, v in known.items() if seen.facts.get(k) == v}
                agreed = (a if a == b else None for a, b in zip(results, seen.results, strict=True))
                way_out = replace(way_out, facts=shared, results=tuple(agreed))
            self.exits[op, after] = way_out


def _is_chosen_by_flags(outcome: Outcome, outcomes: tuple[Outcome, ...]) -> bool:
    """Every other outcome of the call needs another value of some flag."""
    opposites = {(name, not truth) for name, truth in outcome.requires}
    return all(other is outcome or not opposites.isdisjoint(other.requires) for other in outcomes)


def _merge(states: dict[State, Facts], state: State, facts: Facts) -> bool:
    known = states.get(state)
    if known is None:
        if len(states) >= MAX_STATES:
            raise TooComplex
        states[state] = facts
        return True
    if known is facts or known.items() <= facts.items():
        return False
    states[state] = {key: truth for key, truth in known.items() if facts.get(key) == truth}
    return True


def differ_in_locks(ways: list[Way]) -> bool:
    return len(ways) > 1 and len({_locks(state) for state, _ in ways}) > 1


def _locks(state: State) -> tuple[object, ...]:
    held = ((hold.lock, hold.read) for hold in state.holds)
    return *held, len(state.dropped), len(state.deferred)


def _truth(value: ops.Value, facts: Facts) -> bool | None:
    return facts.get(value.variable) if value.truth is None else value.truth


def _forget(facts: Facts, word: str, *, whole: bool = False) -> Facts:
    stale = [
        key for key in facts if word in key and (word == key or (not whole and word in key.split()))
    ]
    return {key: truth for key, truth in facts.items() if key not in stale} if stale else facts


def _computed_anew(body: Body, op: ops.Assign) -> str:
    """The temporary that an assignment evaluates. In a loop it is another object at each turn."""
    value = op.value
    if value.variable or not value.path:
        return value.variable * (value.variable[:1] == "%")
    root = value.path[0]
    is_made = len(value.path) == 1 and root[0] == "%" and root in body.unit.made
    return root * (is_made or any(type(u) is ops.Call and u.result == root for u in op.uses))


def _mentions(lock: Lock, names: set[str]) -> bool:
    for step in lock.path:
        if step[0] == "[" and not names.isdisjoint(step[1:-1].split()):
            return True
    return lock.path[0] in names


def _in_one_order(holds: Iterable[Hold]) -> tuple[Hold, ...]:
    """Locks from earlier turns of a loop count once for each class, or states would multiply."""
    named: dict[object, Hold] = {}
    for hold in holds:
        is_lost = hold.lock.path[0] == UNKNOWN_ROOT
        named.setdefault((hold.lock, hold.read) if is_lost else hold, hold)
    return tuple(named.values())


def _unnamed(hold: Hold) -> Hold:
    return replace(hold, lock=Lock((UNKNOWN_ROOT,), hold.lock.cls))


def _without(holds: tuple[Hold, ...], hold: Hold) -> tuple[Hold, ...]:
    position = holds.index(hold)
    return holds[:position] + holds[position + 1 :]

"""A function as a sequence of critical sections: its own, and those inside the calls it makes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache

from msgspec import Struct

from rules.ir.ops import Body, Call, MemoryOp, Op, Test, Uses
from rules.locksets.effects import Effects
from rules.locksets.state import Event, Flow
from rules.pointers.forwarders import is_forwarder
from rules.pointers.identity import UNKNOWN_ROOT, Invocation, Lock
from rules.races.accesses import Access, Accesses

_DEEPEST_CALL = 2
_MOST_TOUCHES = 40
"""A callee that does more than this under its lock is no mere getter or setter."""


class Section(Struct, eq=False, gc=False):
    """One hold of a lock. `op` takes the lock, or is the call that takes and releases it."""

    lock: Lock
    op: Op
    event: Event
    accesses: list[Access] = []
    """Of the state beside the lock, in order, helpers included."""
    ops: set[Op] = set()
    """The function's own operations that run inside it."""
    is_call: bool = False
    is_deep: bool = False
    """More than one call away."""

    def blind_writes(self) -> Iterator[Access]:
        """Writes of something that the section has not looked at first."""
        # `m[k] = v` loads `m`, which is no look at what is in it.
        inside = {(t.location.anchor, t.line) for t in self.accesses if t.location.is_inside}
        seen: set[str] = set()
        for access in self.accesses:
            anchor = access.location.anchor
            if access.write and anchor not in seen:
                yield access
            elif not access.write and (
                access.location.is_inside or (anchor, access.line) not in inside
            ):
                seen.add(anchor)

    @property
    def object(self) -> tuple[str, ...]:
        """Equal for sections that can be on one lock: stripes of an array count as one."""
        return (self.lock.cls, *("[" if step[0] == "[" else step for step in self.lock.path))


class Sections:
    def __init__(self, effects: Effects, accesses: Accesses) -> None:
        self._effects = effects
        self._identity = effects.identity
        self._guardable = accesses.guardable
        self._accesses = accesses
        self.of = cache(self._sections)
        self._steps = cache(self._own_sections_and_calls)
        self._unlocked = cache(self._accesses_without_own_lock)
        self._callees = cache(self._only_callees)
        self._by_op = cache(self._accesses_by_op)
        self._near_locks = {body for body, flow in effects.flows.items() if flow.acquires}
        for _ in range(_DEEPEST_CALL):
            near = [f for body in self._near_locks for f in self._identity.forwarders.fronts(body)]
            self._near_locks.update(near, *(effects.callers[body] for body in near))

    def _sections(self, body: Body, depth: int = _DEEPEST_CALL) -> list[Section]:
        found = []
        for step in self._steps(body) if body in self._near_locks else ():
            if isinstance(step, Section):
                found.append(step)
            elif self._identity.forwarders.worker(body) is not body:
                found += self._inside(*step, depth)
            elif depth:
                found += self._inside(*step, depth - 1)
        return found

    def _own_sections_and_calls(self, body: Body) -> list[Section | tuple[Event, Invocation]]:
        flow = self._effects.flows[body]
        # In a loop, a hold also covers operations that stand above its acquisition.
        taking: dict[Op, Event] = {
            e.op: e for e in reversed(flow.events if flow.acquires else ()) if e.op in flow.acquires
        }
        own: dict[Op, Section] = {
            op: Section(hold.lock, op, taking[op]) for op, hold in flow.acquires.items()
        }
        found: list[Section | tuple[Event, Invocation]] = []
        callees = self._locking_callees(body)
        for event in flow.events if flow.acquires or callees else ():
            op = event.op
            if taking.get(op) is event:
                found.append(own[op])
            for hold in event.holds:
                if (section := own.get(hold.op)) and op not in section.ops:
                    section.ops.add(op)
                    if type(op) is MemoryOp or type(op) is Call:
                        section.accesses += self.touched(body, op, hold.lock.cls)
            if op in callees and (invocation := callees.pop(op)).call.mode == "now":
                found.append((event, invocation))
        return found

    def _locking_callees(self, body: Body) -> dict[Op, Invocation]:
        return {op: i for op, i in self._callees(body).items() if i.target.body in self._near_locks}

    def _only_callees(self, body: Body) -> dict[Op, Invocation]:
        found = (self._effects.invocations(body, call) for call in body.calls if call.mode != "go")
        return {only[0].call: only[0] for only in found if len(only) == 1 and not only[0].indirect}

    def _inside(self, event: Event, invocation: Invocation, depth: int) -> Iterator[Section]:
        call, is_passed_up = invocation.call, is_forwarder(invocation.target.body)
        outer: dict[Lock, Lock] = {}
        for inner in self.of(invocation.target.body, depth):
            if 0 < len(inner.accesses) <= _MOST_TOUCHES and not event.holding(inner.lock.cls):
                if (lock := outer.get(inner.lock)) is None:
                    lock = outer[inner.lock] = self._identity.lock_to_caller(inner.lock, invocation)
                if lock.path[0] != UNKNOWN_ROOT:
                    is_deep = inner.is_deep or (inner.is_call and not is_passed_up)
                    yield Section(lock, call, event, inner.accesses, {call}, True, is_deep)

    def touched(self, body: Body, op: Op, cls: str) -> list[Access]:
        """What an operation, or the helper that it calls, uses of the state beside a lock."""
        own = self._by_op(body).get(op, [])
        own = own and [access for access in own if cls in self._guardable[access.location.anchor]]
        invocation = self._callees(body).get(op) if type(op) is Call else None
        return own + self._unlocked(self._worker(invocation), cls, 2) if invocation else own

    def _worker(self, invocation: Invocation) -> Body:
        return self._identity.forwarders.worker(invocation.target.body)

    def _accesses_by_op(self, body: Body) -> dict[Op, list[Access]]:
        found: dict[Op, list[Access]] = {}
        for access in self._accesses.in_body.get(body, ()):
            found.setdefault(access.op, []).append(access)
        return found

    def _accesses_without_own_lock(self, body: Body, cls: str, depth: int) -> list[Access]:
        accesses = self._accesses.in_body.get(body, ())
        found = [t for t in accesses if cls in self._guardable[t.location.anchor]]
        for invocation in self._callees(body).values() if depth > 1 else ():
            found += self._unlocked(self._worker(invocation), cls, depth - 1)
        return found

    def origins(self, body: Body, uses: Uses, at: Op) -> set[Op]:
        """The loads and calls that a value comes from, through local variables."""
        found: set[Op] = set()
        pending, seen = [(use, at) for use in uses], set()
        for use, user in pending:
            if not isinstance(use, str):
                found.add(use)
                continue
            for assign in self._effects.control(body).reaching(use, user):
                if assign and assign not in seen:
                    seen.add(assign)
                    pending += ((inner, assign) for inner in assign.uses)
        return found

    def answers_with(self, read: Access) -> bool:
        """Whether what a function read goes into its result, or decides which one it gives."""
        body = read.body
        if any(read.op in self.origins(body, op.uses, op) for op in body.returns):
            return True
        ops = (op for block in body.blocks for op in block.ops)
        return bool(body.result_types) and read.op in self.tested(self._effects.flows[body], ops)

    def tested_and_set(self, section: Section) -> Iterator[Access]:
        """As with an in-progress flag, or a placeholder that is filed where there was none."""
        for write in (access for access in section.accesses if access.stored):
            earlier = (op for op in write.body.ops() if op.line <= write.line)
            looked = self.tested(self._effects.flows[write.body], earlier)
            if any(a.op in looked and a.location == write.location for a in section.accesses):
                yield write

    def tested(self, flow: Flow, ops: Iterable[Op]) -> set[Op]:
        """What the tests among `ops` look at."""
        tests = (op for op in ops if type(op) is Test)
        return {o for test in tests for o in self.origins(flow.body, test.uses, test)}

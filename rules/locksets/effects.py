"""What a call does to the caller's locks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from rules.ir import ops
from rules.ir.control_flow import ControlFlow
from rules.ir.ops import Body, Call, LockOp, Unit, Value
from rules.locksets.handlers import takes_a_request
from rules.locksets.launchers import Launchers
from rules.locksets.state import Flow, Hold, Outcome
from rules.pointers.given_locks import GivenLocks
from rules.pointers.identity import Identity, Invocation, Lock, is_visible_outside
from rules.pointers.values import Target
from rules.symbols.generics import SEQUENCES
from rules.symbols.types import LOCK_METHODS
from rules.thresholds import TARGETS_FOLLOWED

Releases = tuple[tuple[Lock, bool], ...]
_NO_EFFECT: tuple[tuple[Outcome, ...], Releases] = ((), ())
_MOST_CALLS_IN_A_WRAPPER = 6


class Effects:
    def __init__(self, identity: Identity) -> None:
        self.identity = identity
        self.values = identity.values
        self.flows: dict[Body, Flow] = {}
        self.callers: defaultdict[Body, list[Body]] = defaultdict(list)
        self.unbalanced: set[Body] = set()
        self.calling_unbalanced: set[Body] = set()
        self.unsettled: set[Body] = set()
        """Recursive functions whose effect on the locks was still changing at the last round."""
        self.given_locks = GivenLocks(identity).classes
        self.launched_by = Launchers(identity).of
        self.control = cache(ControlFlow)
        self.hold = cache(self._hold)
        self._invocations: dict[Call, Sequence[Invocation]] = {}
        self._functions = cache(lambda source: self.values.functions(self.values.tokens(source)))
        self._tested_by_closures = cache(_tested_by_closures)

    def _hold(self, body: Body, op: LockOp) -> Hold:
        lock, read_only = self.identity.lock(body.unit, op.lock)
        return Hold(lock, op.read or read_only, op)

    def invocations(self, body: Body, call: Call) -> Sequence[Invocation]:
        """Where the call goes, and the functions that it hands to a library; nothing if wide."""
        found = self._invocations.get(call)
        if found is None:
            found = self._invocations[call] = tuple(self._resolve(body, call))
        return found

    def _resolve(self, body: Body, call: Call) -> list[Invocation]:
        targets = self.values.targets(call)
        if len(targets) > TARGETS_FOLLOWED:
            return []
        if targets or call.dispatch == "value":
            return [Invocation(body, call, target, call.callee) for target in targets]
        return self.handed_over(body, call)

    def wide_targets(self, call: Call) -> list[Target]:
        """Its targets, if there are too many to follow."""
        targets = self.values.targets(call) if call.dispatch in ("method", "value") else []
        return targets if len(targets) > TARGETS_FOLLOWED else []

    def all_invocations(self, body: Body, call: Call) -> Sequence[Invocation]:
        return self.invocations(body, call) or [
            Invocation(body, call, target, call.callee) for target in self.wide_targets(call)
        ]

    def handed_over(self, body: Body, call: Call) -> list[Invocation]:
        return [
            Invocation(body, call, target, arg, indirect=True)
            for arg in call.args
            if arg.source and (targets := self._functions(arg.source))
            if not self._is_only_moved(body, call, arg)
            for target in targets
        ]

    def runs_later(self, call: Call, handed: Sequence[Invocation]) -> bool:
        """A library keeps these functions for other goroutines, as a router does its handlers."""
        types = self.values.types
        traits = types.catalog[call.name].traits
        are_handlers = all(takes_a_request(each.target.body, types) for each in handed)
        return "runs_later" in traits or (are_handlers and "runs_now" not in traits)

    def _is_only_moved(self, body: Body, call: Call, arg: Value) -> bool:
        """`slices.Clone(callbacks)` and the like call none of the functions in a collection."""
        types = self.values.types
        is_own_iterator = bool(arg.path) and arg.path[0] in body.unit.results
        is_collection = types.shape(arg.type) in ("slice", "array", "map") or (
            arg.type.name in SEQUENCES and not is_own_iterator
        )
        traits = types.catalog[call.name].traits
        return "only_stores" in traits or (is_collection and "runs_now" in traits)

    def flags(self, body: Body) -> list[str]:
        """The variables whose value can choose what this function or a closure does."""
        found = {n for n, t in zip(body.params, body.param_types, strict=True) if t.name == "bool"}
        if len(body.unit.bodies) > 1:
            found |= self._tested_by_closures(body.unit)
        return sorted(found)

    def assigned_by_closures(self, body: Body) -> set[str]:
        return {
            op.variable
            for other in body.unit.bodies[1:]
            if other is not body
            for block in other.blocks
            for op in block.ops
            if type(op) is ops.Assign and op.variable not in other.locals
        }

    def never_returns(self, call: Call) -> bool:
        callee = self.values.bodies.get(call.name) if call.dispatch == "static" else None
        # A function that only panics is often a stub for a platform that lacks the feature.
        return callee is not None and not callee.returns and not callee.result_types

    def recovers(self, body: Body, deferred: Call) -> bool:
        """Whether a deferred call stops a panic for good."""
        return any(
            any(call.text == "recover" for call in callee.calls)
            and not any(type(op) is ops.Jump and op.keyword == "panic" for op in callee.ops())
            for callee in (i.target.body for i in self.invocations(body, deferred))
        )

    def has_panics_turned_into_errors(self, body: Body) -> bool:
        """A caller recovers and reports a failure, so the program is meant to carry on."""
        return any(
            call.mode == "defer"
            and self.recovers(caller, call)
            and any(later.name == front.key and later.line > call.line for later in caller.calls)
            for front in self.identity.forwarders.fronts(body)
            for caller in self.callers[front]
            if any(type_.name in ("error", "bool") for type_ in caller.result_types)
            for call in caller.calls
        )

    def starts_argument(self, call: Call) -> bool:
        """It hands a closure to a helper of the tree that starts goroutines, as `safeGo` does."""
        callee = self.values.bodies.get(call.name) if call.dispatch == "static" else None
        return (
            callee is not None
            and any(arg.source.startswith(ops.FUNCTION_TOKEN) for arg in call.args)
            and (any(c.mode == "go" for c in callee.calls) or bool(self.launched_by(callee)))
        )

    def may_run_closure(self, call: Call) -> bool:
        return call.dispatch == "value" or any(arg.type.kind == "func" for arg in call.args)

    def can_be_callers(self, body: Body, lock: Lock) -> bool:
        return is_visible_outside(body, lock.path) or lock.path[0] in body.params

    def of_call(self, body: Body, call: Call) -> tuple[tuple[Outcome, ...], Releases]:
        """The outcomes in the caller's terms, and locks that the call may take over."""
        if body not in self.calling_unbalanced:
            return _NO_EFFECT
        if promoted := self.on_a_promoted_lock(body, call):
            return promoted, ()
        invocations = self.all_invocations(body, call)
        if call.mode == "go" or self.starts_argument(call):
            invocations = [*invocations, *self.handed_over(body, call)]
        effective = [i for i in invocations if i.target.body in self.unbalanced]
        if not effective:
            return _NO_EFFECT
        if len(invocations) == 1 and call.mode != "go" and not effective[0].indirect:
            outcomes = self.flows[effective[0].target.body].outcomes
            translated = (self._to_caller(outcome, effective[0]) for outcome in outcomes)
            return tuple(dict.fromkeys(filter(None, translated))), ()
        return (), tuple(dict.fromkeys(self._possible_releases(effective)))

    def on_a_promoted_lock(self, body: Body, call: Call) -> tuple[Outcome, ...]:
        """An interface's `Lock` and its like, where its only implementation embeds the mutex."""
        name = call.name.rpartition(".")[2] if call.dispatch == "method" else ""
        if name not in LOCK_METHODS or call.mode == "go" or not (path := call.args[0].path):
            return ()
        if not (steps := self.values.promoted_lock(call)) or self._passes_as_a_lock(body, path):
            return ()
        lock, _ = self.identity.lock(body.unit, Value(path=path + steps))
        change = ((lock, name.removeprefix("Try").startswith("R")),)
        if name.startswith("Try"):
            return Outcome(change, (), (), (True,), ()), Outcome((), (), (), (False,), ())
        acquired, released = ((), change) if name.endswith("Unlock") else (change, ())
        return (Outcome(acquired, released, (), (), ()),)

    def _passes_as_a_lock(self, body: Body, path: ops.Path) -> bool:
        """The callee knows it by another class, so their operations would not pair."""
        calls = (call for each in body.unit.bodies for call in each.calls)
        return any(
            arg.path == path and self.values.types.is_lock(wanted)
            for call in calls
            if (callee := self.values.bodies.get(call.name))
            for arg, wanted in zip(call.args, callee.param_types, strict=False)
        )

    def releasers(self, cls: str) -> list[Body]:
        """The functions that release a lock of this class for their callers."""
        return [body for body in self.unbalanced if cls in self.flows[body].expects]

    def is_taken_over(self, body: Body, cls: str) -> bool:
        """A caller that does not hold the lock goes on to unlock it, so it counts on getting it."""
        fronts = self.identity.forwarders.fronts(body)
        for caller in {caller for front in fronts for caller in self.callers[front]}:
            own = [op for op in caller.ops() if type(op) is LockOp] if caller.has_locks else []
            own = [op for op in own if self.hold(caller, op).lock.cls == cls]
            unlocks = {op for op in own if op.action == "unlock"}
            locks, between = {*own} - unlocks, self.control(caller).between
            under = {op for lock in locks for op in between(lock, unlocks)}
            for call in (call for call in caller.calls if unlocks and call not in under):
                is_of_it = any(i.target.body in fronts for i in self.invocations(caller, call))
                if is_of_it and not unlocks.isdisjoint(between(call, locks)):
                    return True
        return False

    def _possible_releases(self, invocations: list[Invocation]) -> Iterator[tuple[Lock, bool]]:
        for invocation in invocations:
            for outcome in self.flows[invocation.target.body].outcomes:
                for lock, read in outcome.released:
                    yield self.identity.lock_to_caller(lock, invocation), read

    def _to_caller(self, outcome: Outcome, invocation: Invocation) -> Outcome | None:
        callee, call = invocation.target.body, invocation.call
        same_unit = callee.unit is invocation.caller.unit
        requires = []
        for name, truth in outcome.requires:
            position = callee.params.index(name) if name in callee.params else None
            if position is None:
                requires += [(name, truth)] if same_unit else []
            elif 0 <= (position := position - invocation.target.bound) < len(call.args):
                arg = call.args[position]
                if arg.truth not in (None, truth):
                    return None
                requires += [(arg.variable, truth)] if arg.variable else []

        def outward(locks: Releases) -> Releases:
            return tuple((self.identity.lock_to_caller(k, invocation), r) for k, r in locks)

        acquired = outward(outcome.acquired)
        acquired = tuple(a for a in acquired if self._takes_over(invocation, a[0].cls))
        sets = outcome.sets if same_unit else ()
        released = outward(outcome.released)
        return outcome._replace(
            acquired=acquired, released=released, requires=(*requires,), sets=sets
        )

    def _takes_over(self, invocation: Invocation, cls: str) -> bool:
        """A caller that shows no sign of knowing about the lock inherits no leak of it."""
        body, result = invocation.caller, (invocation.call.result,)
        returned = (value for end in body.returns for value in end.values if value.path == result)
        if any(self.values.types.shape(value.type) == "func" for value in returned):
            return True
        if len(body.blocks) <= 4 and len(self.identity.work(body)) <= _MOST_CALLS_IN_A_WRAPPER:
            return True
        return self.releases(body, cls)

    def lent(self) -> set[str]:
        """Lock classes with unseen holders: held for a result, or across a whole collection."""
        called = {
            i.target.body
            for body in {caller for body in self.unbalanced for caller in self.callers[body]}
            for call in body.calls
            if call.dispatch == "method"
            for i in self.all_invocations(body, call)
        }
        return {
            lock.cls
            for body in self.unbalanced
            if body in called or any(t.name not in ("error", "bool") for t in body.result_types)
            for outcome in self.flows[body].outcomes
            for lock, _ in outcome.acquired
        } | {
            hold.lock.cls
            for flow in self.flows.values()
            for way in flow.exits
            for hold in way.holds
            if not hold.lock.is_definite and not flow.releases
        }

    def releases(self, body: Body, cls: str) -> bool:
        """Whether the function, a closure of it or a callee releases a lock of this class."""
        for other in body.unit.bodies:
            for op in (op for block in other.blocks for op in block.ops):
                if type(op) is LockOp and op.action == "unlock":
                    released = [self.hold(other, op).lock]
                elif type(op) is Call:
                    known = [
                        i
                        for i in self.all_invocations(other, op)
                        if i.target.body in self.unbalanced
                    ]
                    released = [lock for lock, _ in self._possible_releases(known)]
                else:
                    continue
                if any(lock.cls == cls for lock in released):
                    return True
        return False


def _tested_by_closures(unit: Unit) -> set[str]:
    return {
        key
        for body in unit.bodies[1:]
        for block in body.blocks
        for _, key, _ in block.exits
        if key and " " not in key and key not in body.locals
    }

"""Which locks a function is given, so that it can release them under a name of its own."""

from __future__ import annotations

from collections import defaultdict
from functools import cache, cached_property

from rules.ir.ops import ADDRESS_TOKEN, READER_TOKEN, Body, Call
from rules.pointers.identity import Identity, Lock
from rules.symbols.types import pointee


class GivenLocks:
    def __init__(self, identity: Identity) -> None:
        self._identity, self._values = identity, identity.values
        self.classes = cache(self._classes)

    def _classes(self, body: Body, lock: Lock) -> frozenset[str]:
        """Those by which its callers know a lock that it has as a parameter, or by a pointer."""
        tokens = self._values.objects(lock.cls)
        found = {t[2:] for t in tokens if t[:2] in (ADDRESS_TOKEN, READER_TOKEN)}
        pending = [(body, lock.path)]
        for callee, path in pending:
            if len(path) != 1 or path[0] not in callee.params:
                continue
            position = callee.params.index(path[0])
            for caller, call in self._calls.get(callee.key, ()):
                for arg in (arg for arg in call.args[position : position + 1] if arg.path):
                    given, _ = self._identity.lock(caller.unit, arg)
                    promoted = self._values.types.member(arg.type, "Lock")
                    found.update((given.cls, *(promoted.steps[-1:] if promoted else ())))
                    if (caller, given.path) not in pending:
                        pending.append((caller, given.path))
        return frozenset(found - {lock.cls})

    @cached_property
    def _calls(self) -> dict[str, list[tuple[Body, Call]]]:
        """Of the functions that take a lock, or an interface that may be one."""
        types, bodies, calls = self._values.types, self._values.bodies, defaultdict(list)
        may_be_lock = cache(lambda t: types.is_lock(pointee(t)) or types.shape(t) == "interface")
        takers = {key for key, body in bodies.items() if any(map(may_be_lock, body.param_types))}
        for body in bodies.values():
            for call in body.calls:
                if call.dispatch == "static" and call.name in takers:
                    calls[call.name].append((body, call))
        return calls

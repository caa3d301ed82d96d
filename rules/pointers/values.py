"""Follows functions, dynamic types, channels and locks through assignments, to resolve calls.

The graph ignores order and instances: all objects of a type share one node for each field.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

from msgspec import Struct

from rules.ir.builder import sources
from rules.ir.ops import (
    FUNCTION_TOKEN,
    METHOD_TOKEN,
    TYPE_TOKEN,
    Body,
    Call,
    Path,
    Unit,
    Value,
)
from rules.symbols.generics import unplaced_node
from rules.symbols.types import Member, Types, owner, pointee
from rules.syntax.nodes import Type
from rules.thresholds import TARGETS_FOLLOWED

Tokens = frozenset[str]
_NOTHING: Tokens = frozenset()
_DEEPEST_PROMOTION = 2


class Target(Struct, frozen=True, cache_hash=True, gc=False):
    body: Body
    steps: Path = ()
    """The embedded fields between the receiver as called and as the method gets it."""
    bound: bool = False
    """A method value: the receiver is not among the arguments."""


class ValueFlow:
    def __init__(self, types: Types, units: Iterable[Unit]) -> None:
        self.types = types
        self.program = types.program
        self.bodies = {body.key: body for unit in units for body in unit.bodies}
        self._tokens: dict[str, Tokens] = {}
        self._successors: defaultdict[str, list[str]] = defaultdict(list)
        self._watchers: defaultdict[str, list[tuple[Body, Call]]] = defaultdict(list)
        self._arriving: defaultdict[str, list[Tokens]] = defaultdict(list)
        self._linked: defaultdict[Call, set[Target | str]] = defaultdict(set)
        self._hubs: dict[tuple[int, int], tuple[str, list[Target], list[int]]] = {}
        self._static_targets = cache(self._function_named)
        self._methods = cache(self._methods_among)
        self._fitting = cache(self._functions_that_fit)
        self._foreign_types = cache(self._foreign_among)
        self._implementations = cache(self._find_implementations)
        self._fits = cache(self._type_fits)
        self._declared = cache(self._declaring_interface)
        self._inlets = cache(self._carrying_params)
        self._outlets = cache(self._carrying_results)
        self._assigned_nodes: set[str] = set()
        self._method_names = set[str]().union(*self.program.methods.values())
        self._settled: dict[tuple[str, str, int, str, tuple[Type, ...]], list[Target]] = {}
        self._solve()

    def tokens(self, source: str) -> Tokens:
        return frozenset((source,)) if source[:1] == "=" else self._tokens.get(source, _NOTHING)

    def objects(self, source: str) -> set[str]:
        """The tokens that stand for channels, locks and the like, without those for their types."""
        return {token for token in self.tokens(source) if not token.startswith(TYPE_TOKEN)}

    def _solve(self) -> None:
        for body in self.bodies.values():
            if body.parent is None:
                for source, node in body.unit.flows:
                    self._assigned_nodes.add(node)
                    self._connect(source, node)
        unresolved = []
        for body in self.bodies.values():
            for call in body.calls:
                if call.dispatch == "static":
                    if (callee := self.bodies.get(call.name)) and self._inlets(callee, False):
                        self._pass(call, Target(callee))
                elif not self._leaves_the_tree(call):
                    if source := _deciding_source(call):
                        self._watchers[source].append((body, call))
                        self._link(body, call, self.dispatch(call, self.tokens(source)))
                    if call.dispatch == "method":
                        unresolved.append((body, call))
        self._propagate()
        for body, call in unresolved:
            if not self._linked.get(call):
                self._link(body, call, self._dynamic_targets(call))
        self._propagate()

    def _leaves_the_tree(self, call: Call) -> bool:
        if call.dispatch == "method":
            # An implicit one is followed only for the callers that are seen to pass a type.
            return call.implicit or call.name.rpartition(".")[2] not in self._method_names
        return call.dispatch == "foreign"

    def _connect(self, source: str, node: str) -> None:
        if source[0] != "=":
            self._successors[source].append(node)
        if tokens := self.tokens(source):
            self._arriving[node].append(tokens)

    def _propagate(self) -> None:
        """In rounds, so that tokens travel together and a copy shares its original's set."""
        while self._arriving:
            arrived, self._arriving = self._arriving, defaultdict(list)
            for node, (new, *more) in arrived.items():
                known, new = self._tokens.get(node), new.union(*more) if more else new
                if new := new - known if known else new:
                    self._tokens[node] = known | new if known else new
                    for successor in self._successors.get(node, ()):
                        self._arriving[successor].append(new)
                    for body, call in self._watchers.get(node, ()):
                        self._link(body, call, self.dispatch(call, new))

    def _link(self, caller: Body, call: Call, targets: list[Target]) -> None:
        if len(targets) > TARGETS_FOLLOWED:
            self._link_by_hub(caller, call, targets)
            return
        for target in targets:
            if target not in self._linked[call]:
                self._linked[call].add(target)
                self._pass(call, target)
                self._pass_to_some_container(call, target.body)
                for position, node in self._outlets(target.body):
                    self._connect(node, f"{caller.unit.node((call.result,))}#{position}")

    def _link_by_hub(self, caller: Body, call: Call, targets: list[Target]) -> None:
        """Calls with the same many targets share a node for each argument and each result."""
        key, count = (id(targets), len(call.args)), len(call.args)
        if key not in self._hubs:
            hub, results = f"hub {len(self._hubs)}", set()
            for target in targets:
                for start, end, node in self._inlets(target.body, target.bound):
                    for position in range(count)[start:end]:
                        self._connect(f"{hub}|{position}", node)
                for position, node in self._outlets(target.body):
                    self._connect(node, f"{hub}#{position}")
                    results.add(position)
            self._hubs[key] = hub, targets, sorted(results)
        hub, _, positions = self._hubs[key]
        self._linked[call].add(hub)
        for position, arg in enumerate(call.args):
            for source in sources(arg, self.types):
                self._connect(source, f"{hub}|{position}")
        for position in positions:
            self._connect(f"{hub}#{position}", f"{caller.unit.node((call.result,))}#{position}")

    def _pass(self, call: Call, target: Target) -> None:
        for start, end, node in self._inlets(target.body, target.bound):
            for arg in call.args[start:end]:
                for source in sources(arg, self.types):
                    self._connect(source, node)

    def _pass_to_some_container(self, call: Call, callee: Body) -> None:
        """Through an interface or a method value, a generic receiver's variable is not known."""
        if callee.is_method and (container := pointee(callee.param_types[0])).args:
            for arg in (arg for arg in call.args if arg.type.kind == "func" and arg.source):
                self._connect(arg.source, unplaced_node(container))

    def _carrying_params(self, body: Body, bound: bool) -> list[tuple[int, int | None, str]]:
        """Each parameter that is worth following, with the arguments that go into it."""
        last = len(body.params) - 1
        return [
            (max(n - bound, 0), None if n == last else n - bound + 1, f"{body.unit.key}|{name}")
            for n, (name, type_) in enumerate(zip(body.params, body.param_types, strict=True))
            if self.types.carries(type_) and (type_.kind == "func" or type_.args[:1] != (_ANY,))
        ]

    def _carrying_results(self, body: Body) -> list[tuple[int, str]]:
        count = max((len(op.values) for op in body.returns), default=0)
        nodes = (f"{body.key}#{position}" for position in range(count))
        return [(n, node) for n, node in enumerate(nodes) if node in self._assigned_nodes]

    def targets(self, call: Call) -> list[Target]:
        """The types really stored there, else every implementation in the tree."""
        if call.dispatch == "static":
            return self._static_targets(call.name)
        if self._leaves_the_tree(call):
            return []
        signature = (call.callee.type, *(arg.type for arg in call.args)) if call.callee else ()
        key = call.name, _deciding_source(call), len(call.args), self._interface(call), signature
        if key not in self._settled:
            self._settled[key] = self._dynamic_targets(call)
        return self._settled[key]

    def _function_named(self, key: str) -> list[Target]:
        return [Target(self.bodies[key])] if key in self.bodies else []

    def _dynamic_targets(self, call: Call) -> list[Target]:
        found = self.dispatch(call, self.tokens(_deciding_source(call)))
        if found or call.dispatch != "method" or any(self.foreign_methods(call)):
            return found
        return self.dispatch(call, self._implementations(self._interface(call)))

    def dispatch(self, call: Call, tokens: Tokens, depth: int = 0) -> list[Target]:
        if not tokens:
            return []
        if call.dispatch == "value":
            called = call.callee.type if call.callee else _ANY
            return self._fitting(tokens, called, tuple(arg.type for arg in call.args))
        count = None if call.implicit else len(call.args)  # A library adds its own arguments.
        members, plain = self._methods(tokens, self._interface(call), call.name, count)
        if plain is not None:
            return plain
        found: list[Target] = []
        for member in members:
            if member.kind == "method" and member.name in self.bodies:
                found.append(Target(self.bodies[member.name], member.steps))
            elif member.steps and depth < _DEEPEST_PROMOTION:
                inner = self.dispatch(call, self.tokens(member.steps[-1]), depth + 1)
                found += (Target(t.body, member.steps + t.steps) for t in inner)
        return _distinct(found, count)

    def _functions_that_fit(
        self, tokens: Tokens, called: Type, args: tuple[Type, ...]
    ) -> list[Target]:
        called = self.types.underlying(called)
        return [t for t in self.functions(tokens) if self._has_signature(t, called, args)]

    def _has_signature(self, target: Target, called: Type, args: tuple[Type, ...]) -> bool:
        """All instances of a generic container share one node, whatever their functions' types."""
        body, shape = target.body, self.types.shape
        if called.kind == "func" and len(body.result_types) not in (0, len(called.args)):
            return False
        for arg, param in zip(args, body.param_types[target.bound :], strict=False):
            given, wanted = pointee(arg), pointee(param)
            shapes = {shape(given), shape(wanted)}
            if "struct" in shapes and shapes <= {"struct", "basic"} and given.name != wanted.name:
                return False
        return _accepts(target, len(args))

    def functions(self, tokens: Iterable[str]) -> list[Target]:
        found = []
        for token in sorted(tokens):
            if token.startswith((FUNCTION_TOKEN, METHOD_TOKEN)) and token[2:] in self.bodies:
                found.append(Target(self.bodies[token[2:]], (), token.startswith(METHOD_TOKEN)))
        return found

    def promoted_lock(self, call: Call) -> Path:
        """The way to the mutex whose method it is, if the receiver can have only one type."""
        interface, method = self._interface(call), call.name.rpartition(".")[2]
        stored = (t for t in self.tokens(call.args[0].source) if t.startswith(TYPE_TOKEN))
        found = [t for t in stored if self._fits(t[2:], interface)]
        found = found or [*self._implementations(interface)]
        member = self.types.member(Type("named", found[0][2:]), method) if found else None
        return member.steps if member and member.kind == "lock" and len(found) == 1 else ()

    def foreign_methods(self, call: Call) -> Iterator[str]:
        """The methods of dependencies' types that an interface call can reach."""
        method = call.name.rpartition(".")[2]
        return (
            f"{name}.{method}" for name in self._foreign_types(self.tokens(call.args[0].source))
        )

    def _foreign_among(self, tokens: Tokens) -> list[str]:
        types = (token[2:] for token in tokens if token.startswith(TYPE_TOKEN))
        return sorted(name for name in types if name not in self.program.types)

    def _interface(self, call: Call) -> str:
        return self._declared(call.args[0].type if call.args else _ANY, call.name)

    def _declaring_interface(self, receiver: Type, method: str) -> str:
        receiver = self.types.underlying(receiver)
        declared = receiver.name if receiver.name in self.program.types else owner(method)
        return declared if declared in self.program.types else ""

    def _methods_among(
        self, tokens: Tokens, interface: str, method: str, count: int | None
    ) -> tuple[list[Member], list[Target] | None]:
        """With their targets, unless one is promoted from a field that may yet get more types."""
        name = method.rpartition(".")[2]
        types = (token[2:] for token in sorted(tokens) if token.startswith(TYPE_TOKEN))
        fitting = (Type("named", type_) for type_ in types if self._fits(type_, interface))
        members = [member for type_ in fitting if (member := self.types.member(type_, name))]
        own = [m for m in members if m.kind == "method" and m.name in self.bodies]
        if sum(bool(m.steps) for m in members) > sum(bool(m.steps) for m in own):
            return members, None
        return members, _distinct([Target(self.bodies[m.name], m.steps) for m in own], count)

    def _type_fits(self, type_name: str, interface: str) -> bool:
        found = self.program.types.get(type_name)
        if found is None or found[1].is_test_double:
            return False
        missing = self.types.method_names(interface) - self.types.method_names(type_name)
        return all(self.types.member(Type("named", type_name), name) for name in missing)

    def _find_implementations(self, interface: str) -> Tokens:
        wanted = self.types.method_names(interface)
        if not wanted or self._embeds_foreign(interface):
            return _NOTHING
        rarest = min((self._by_method.get(name, []) for name in sorted(wanted)), key=len)
        return frozenset(
            TYPE_TOKEN + name
            for name in rarest
            if wanted <= self.types.method_names(name) and self._same_results(name, interface)
        )

    def _embeds_foreign(self, interface: str) -> bool:
        embedded = [type_ for field, type_ in self.program.fields(interface) if field.embedded]
        few = len(self.types.method_names(interface)) < 2
        return few and any(self.types.shape(type_) == "foreign" for type_ in embedded)

    def _same_results(self, type_name: str, interface: str) -> bool:
        for name in self.types.method_names(interface):
            wanted = self.types.member(Type("named", interface), name)
            given = self.types.member(Type("named", type_name), name)
            if wanted and given and given.kind == "method":
                a, b = wanted.type.args, given.type.args
                if len(a) != len(b) or any(_differ(x, y) for x, y in zip(a, b, strict=True)):
                    return False
        return True

    @cached_property
    def _by_method(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for type_name, (declaration, _) in self.program.types.items():
            if declaration.kind != "interface":
                for name in self.types.method_names(type_name):
                    index.setdefault(name, []).append(type_name)
        return index

    def capacity(self, channel: Value) -> float | None:
        """The smallest buffer that it is made with; one of unknown size counts as large."""
        made = [token for token in self.tokens(channel.source) if token in self._capacities]
        sizes = (self._capacities[token] for token in made)
        return min((float("inf") if size is None else size for size in sizes), default=None)

    @cached_property
    def _capacities(self) -> dict[str, int | None]:
        units = (body.unit for body in self.bodies.values())
        return {token: size for unit in units for token, size in unit.capacities.items()}

    def identity(self, value: Value, unit: Unit) -> frozenset[str]:
        """Names for a channel, WaitGroup or Cond: two values that share one can be the same."""
        made = {token[2:] for token in self.tokens(value.source) if token[:2] in ("=M", "=A")}
        if len(made) > _MOST_ORIGINS:
            made = set()
        if value.path and (not made or value.type.kind == "named"):
            made.add(unit.node(value.path))
        return frozenset(made)


_ANY = Type("named", "any")
_MOST_ORIGINS = 6


def _deciding_source(call: Call) -> str:
    if call.callee is not None:
        return call.callee.source
    return call.args[0].source if call.dispatch == "method" else ""


def _distinct(found: list[Target], count: int | None) -> list[Target]:
    unique = {target.body: target for target in reversed(found)}
    return [t for t in reversed(unique.values()) if count is None or _accepts(t, count)]


def _accepts(target: Target, count: int) -> bool:
    wanted = len(target.body.params) - target.bound
    return count == wanted or (target.body.variadic and count >= wanted - 1)


def _differ(a: Type, b: Type) -> bool:
    return a.kind == b.kind == "named" and a.name != b.name

"""Binds calls: to functions, methods, locks, conversions and built-ins."""

from __future__ import annotations

from abc import ABC
from sys import intern

from rules.ir.bind_containers import ContainerBinder
from rules.ir.bind_expressions import BASIC
from rules.ir.builder import NO_VALUE, extend
from rules.ir.constants import amount
from rules.ir.ops import (
    ADDRESS_TOKEN,
    FUNCTION_TOKEN,
    MADE_TOKEN,
    METHOD_TOKEN,
    ONCE_ONLY,
    POINTEE,
    READ_SIDE,
    READER_TOKEN,
    STREAM_TOKEN,
    TYPE_TOKEN,
    Body,
    Call,
    ChannelOp,
    Jump,
    LockOp,
    MemoryOp,
    Path,
    Value,
)
from rules.symbols.generics import SEQUENCES, instantiate, result_type
from rules.symbols.types import LOCK_METHODS, Member, pointee
from rules.syntax import nodes as go
from rules.syntax.nodes import UNKNOWN, Type, spell

_FATAL = frozenset({"Fatal", "Fatalf", "Fatalln", "Panic", "Panicf", "Panicln"})
_FOREIGN_RESULTS = 3
_ONCE_MAKERS = ("sync:OnceFunc", "sync:OnceValue", "sync:OnceValues")


class CallBinder(ContainerBinder, ABC):
    kept_at_hand: go.Call | None = None
    """The call whose result the present statement only calls, or puts into a local."""

    def call(self, call: go.Call, mode: str = "now") -> list[Value]:
        call = self._on_its_receiver(call)
        function = call.function
        mark = len(self.used)
        if isinstance(function, go.Index) and self._names_function(function.base):
            function = function.base
        key = self.imported(function)
        if type(function) is go.Selector and key is None:
            return self._method_call(call, function, mode, mark)
        if type(function) is go.Name:
            key = self.program.declared(function.name, self.source)
            if key is None and (result := self._builtin(function.name, call, mode)):
                return [result]
        if key and key in self.program.functions:
            return self._finish(call, mode, mark, "static", key, self.types.signature(key))
        if type_ := self.as_type(function):
            return [self._convert(call, type_)]
        if key and key not in self.program.globals:
            if key == "time:Duration":
                return [self._convert(call, BASIC)]
            if "views" in self.types.catalog[key].traits and call.args:
                return [self.value(call.args[0])]
            if key in _ONCE_MAKERS and all(map(self._needs_no_load, call.args)):
                return [self._once_only(call)]
            if key.startswith("unsafe:") and key.endswith("of"):
                return [Value(BASIC)]  # `Sizeof` and its like evaluate nothing.
            return self._finish(call, mode, mark, "foreign", key, UNKNOWN)
        return self._value_call(call, self.value(function), mode, mark)

    def _on_its_receiver(self, call: go.Call) -> go.Call:
        """`mu.Lock()` for `(*sync.Mutex).Lock(&mu)`."""
        match call.function:
            case go.Selector(go.Unary("*", named), method, line) if call.args:
                receiver, *args = call.args
                if type(receiver) is go.Unary and receiver.operator == "&":
                    receiver = receiver.operand
                foreign = Type("named", self.imported(named) or "")
                if self.as_type(named) or self.types.is_lock(foreign):
                    return go.Call(go.Selector(receiver, method, line), args, call.line)
        return call

    def _needs_no_load(self, function: go.Expr) -> bool:
        match function:
            case go.Selector(go.Local(receiver), name) if name not in LOCK_METHODS:
                member = self.types.member(self.variables.get(receiver, NO_VALUE).type, name)
                return member is not None and member.kind == "method"
            case go.Selector(_, name):
                return name in LOCK_METHODS
            case go.Name():
                return self._names_function(function)
        return isinstance(function, go.Closure | go.Local)

    def _once_only(self, call: go.Call) -> Value:
        """A closure that hands the function to the library, which may or may not run it."""
        position = len(self.unit.bodies)
        inner = go.Call(go.Local("_"), call.args, call.line)
        wrapper = self.closure(go.Function("", [], [], call.line, call.line, [go.Evaluate(inner)]))
        body = self.unit.bodies[position]
        for op in body.calls[-1:]:
            op.dispatch, op.name, op.callee = "foreign", ONCE_ONLY, None
            op.text = spell(call.function)
            for function in op.args[:1]:
                wrapper.type = function.type
                self._pass_results_on(function, body)
        return wrapper

    def _pass_results_on(self, function: Value, wrapper: Body) -> None:
        """All callers get the same results, so none of them gets a new object."""
        wrapper.result_types = list(self.types.underlying(function.type).args)
        wrapper.returns[0].values = tuple(map(Value, wrapper.result_types))
        is_known = function.source.startswith((FUNCTION_TOKEN, METHOD_TOKEN))
        for position in range(len(wrapper.result_types) if is_known else 0):
            result = f"{function.source[2:]}#{position}"
            self.unit.flows.append((result, f"{wrapper.key}#{position}"))

    def _names_function(self, expr: go.Expr) -> bool:
        if isinstance(expr, go.Name):
            return self.program.declared(expr.name, self.source) in self.program.functions
        key = self.imported(expr)
        return key is not None and key not in self.program.globals

    def _convert(self, call: go.Call, type_: Type) -> Value:
        inner = self.value(call.args[0]) if call.args else NO_VALUE
        if self.types.shape(type_) == "interface":
            return inner
        if self.types.shape(inner.type) == "basic" or self.types.shape(type_) == "basic":
            return Value(type_, constant=inner.constant)
        # A lock that is given other methods may lock in another way.
        is_disguised = inner.source.startswith(ADDRESS_TOKEN) and self.types.method_names(
            pointee(type_).name
        )
        source = "" if is_disguised else inner.source
        return Value(type_, inner.path, source, inner.constant, aliased=inner.aliased)

    def _value_call(self, call: go.Call, callee: Value, mode: str, mark: int) -> list[Value]:
        signature = self.types.underlying(callee.type)
        if type(call.function) is go.Closure:
            self.line = call.function.function.end  # That is where the arguments stand.
        return self._finish(call, mode, mark, "value", "", signature, callee=callee)

    def _method_call(
        self, call: go.Call, function: go.Selector, mode: str, mark: int
    ) -> list[Value]:
        receiver, member = self.selection(function)
        if member is None:
            return self._finish(call, mode, mark, "method", f".{function.name}", UNKNOWN, receiver)
        if member.kind == "lock":
            return self._lock(call, function.name, receiver, spell(function.base), mode)
        if member.kind == "method" and (done := self._by_wrapper(call, member, receiver, mode)):
            return done
        if member.kind == "field":
            callee = self.member_value(function, receiver, member)
            self.read(callee.path, call.line, callee.aliased)
            return self._value_call(call, callee, mode, mark)
        is_foreign_value = member.kind == "foreign" and receiver.type.kind == "named"
        is_copied = member.kind == "method" and self._copies_receiver(member.name, receiver)
        is_unread = receiver.unread or (is_copied and bool(member.steps))
        if (is_foreign_value or is_copied) and is_unread and not self._has_lock(receiver):
            self.read(receiver.path, call.line, receiver.aliased)
        dispatch = "static" if member.kind == "method" else "method"
        if member.kind == "foreign" and receiver.type.kind == "pointer":
            dispatch = "foreign"
        is_once = member.name == "sync:Once.Do" and mode == "now" and bool(receiver.path)
        if is_once:
            self._hold_once("lock", call, function, receiver)
        results = self._finish(call, mode, mark, dispatch, member.name, member.type, receiver)
        if is_once:
            self._hold_once("unlock", call, function, receiver)
        return results

    def _hold_once(self, action: str, call: go.Call, function: go.Selector, once: Value) -> None:
        self.emit(LockOp(call.line, action, False, once, spell(function.base), "now", "", True))
        self.body.has_locks = True

    def _copies_receiver(self, method: str, receiver: Value) -> bool:
        return self.types.shape(receiver.type) == "struct" and self.program.takes_value(method)

    def _has_lock(self, value: Value) -> bool:
        return bool(self.types.lock_inside(value.type))

    def _by_wrapper(self, call: go.Call, method: Member, holder: Value, mode: str) -> list[Value]:
        """`s.lock()` is the same as the `s.mu.Lock()` that is all that it does."""
        wrapped = self.types.wrapped_lock(method.name)
        if not (wrapped and (path := extend(holder.path, *wrapped.steps))):
            return []
        assert isinstance(call.function, go.Selector)
        wrapper, source = self.program.functions[method.name]
        base, names = call.function.base, [spell(call.function.base)]
        embedded = [step.rpartition(".")[2] for step in method.steps]
        if wrapper.name != wrapped.name or wrapper.hands_back:
            if source.package != self.source.package:
                return []  # Advice could not name the lock in a way that compiles.
            names += (*embedded, *wrapper.relays[:-1])
        if wrapper.hands_back and not (call is self.kept_at_hand and _is_plain_name(base)):
            return []
        lock = Value(wrapped.type, path, wrapped.steps[-1], unread=True, aliased=holder.aliased)
        results = self._lock(call, wrapped.name, lock, ".".join(names), mode)
        for name in (*embedded, *wrapper.hands_back):
            base = go.Selector(base, name, call.line)
        return [self.value(base)] if wrapper.hands_back else results

    def _lock(self, call: go.Call, name: str, lock: Value, text: str, mode: str) -> list[Value]:
        action = "try" if name.startswith("Try") else "unlock" if "Unlock" in name else "lock"
        result = self.temporary()
        if lock.path:
            read = name.removeprefix("Try").startswith("R")
            self.emit(LockOp(call.line, action, read, lock, text, mode, result))
            self.body.has_locks = True
        return [Value(BASIC, variable=result)]

    def _finish(
        self,
        call: go.Call,
        mode: str,
        mark: int,
        dispatch: str,
        name: str,
        signature: Type,
        receiver: Value | None = None,
        callee: Value | None = None,
    ) -> list[Value]:
        args = self._arguments(call, reads_maps=dispatch != "static")
        root = self.temporary()
        given = (receiver, *args) if receiver else tuple(args)
        uses = tuple(self.used[mark:])
        text, name = intern(spell(call.function)), intern(name)
        op = Call(call.line, dispatch, name, text, given, bool(receiver), mode, root, uses, callee)
        self.emit_call(op)
        self.used.append(op)
        is_foreign = signature.kind != "func" and ":" in name
        traits = self.types.catalog[name].traits if is_foreign else frozenset()
        method = name.rpartition(".")[2]
        self.call_methods_of_arguments(op, args, is_foreign=is_foreign)
        if mode == "now" and (
            "never_returns" in traits or (method in _FATAL and not signature.args)
        ):
            self.stop()
        if is_foreign:
            return self._foreign_results(op, args)
        if dispatch == "static" and not receiver and self.program.functions[name][0].template:
            first = self.as_type(call.function.index) if type(call.function) is go.Index else None
            signature = instantiate(name, first, [arg.type for arg in args], self.types)
        results = []
        for position, type_ in enumerate(signature.args if signature.kind == "func" else ()):
            temporary = intern(f"{root}.{position}") if position else root
            self.body.locals[temporary] = None
            self.unit.results[temporary] = (op, position)
            node = intern(f"{name if dispatch == 'static' else self.unit.node((root,))}#{position}")
            results.append(Value(type_, (temporary,), node, None, temporary))
        if dispatch == "static":
            self.pass_through_container(op, results)
        return results

    def _arguments(self, call: go.Call, *, reads_maps: bool) -> list[Value]:
        """What a known callee does with a map comes from its summary."""
        args = []
        for expr in call.args:
            value = self.copied(expr, "argument")
            if reads_maps and value.path and self.types.shape(value.type) == "map":
                self.read_elements(value, call.line)
            elif reads_maps and value.variable and value.backed_by:
                self.read(extend(value.backed_by, "[]"), call.line, len(value.backed_by))
            args.append(value)
        return args

    def _foreign_results(self, op: Call, args: list[Value]) -> list[Value]:
        entry = self.types.catalog[op.name]
        if "mutates" in entry.traits:
            self.write_elements(op.args[0], op.line)
        elif "inspects" in entry.traits and op.has_receiver:
            self.read_elements(op.args[0], op.line)
        elif "mutates_argument" in entry.traits and args:
            self.write_elements(args[0], op.line)
        elif "decodes" in entry.traits:
            for address in (
                a for a in args if a.type.kind == "pointer" and a.truth and not a.variable
            ):
                self.write(address.path, op.line, address.aliased)
        elif op.name.startswith("sync/atomic:") and not op.has_receiver and args and args[0].path:
            path, write = extend(args[0].path, POINTEE), not op.name.startswith("sync/atomic:Load")
            if path and not self.echoing:
                self.emit(MemoryOp(op.line, path, write, args[0].aliased, atomic=True))
        unread = args[0].path if args and "lazy" in entry.traits else ()
        if entry.generic and op.args and (result := self._generic_result(op, entry.generic)):
            result.backed_by = unread
            return [result]
        chain = op.name if op.name.count(".", op.name.rfind(":")) < 8 else ""
        type_ = Type("named", entry.result or chain) if chain else UNKNOWN
        if entry.result and self.types.lock_inside(type_):
            type_ = Type("pointer", "", (type_,))
        # What a dependency's function returns is of its own type, and none of the tree's.
        is_own_type = op.dispatch == "foreign" and chain
        source = (
            TYPE_TOKEN + pointee(type_).name if is_own_type else f"{self.unit.node((op.result,))}#0"
        )
        first = Value(type_, (op.result,), source, None, op.result, backed_by=unread)
        self.unit.results[op.result] = (op, 0)
        if "makes_error" in entry.traits:
            first.truth = True
        if entry.wraps is not None and entry.wraps < len(args):
            first.source, first.constant = args[entry.wraps].source, args[entry.wraps].constant
        if op.name == "sync:NewCond" and args and (embedded := self._embedded_lock(args[0])):
            first.source = ADDRESS_TOKEN + embedded
        if "layers" in entry.traits and args:
            below = f"{STREAM_TOKEN}{pointee(args[0].type).name}|{args[0].source}"
            first.source = self.unit.node((op.result,))
            self.unit.flows += [(source, first.source), (below, first.source)]
        if op.name == READ_SIDE and op.args[0].path:
            first.source = READER_TOKEN + self.unit.node(op.args[0].path)
        others = (f"{op.result}.{position}" for position in range(1, _FOREIGN_RESULTS))
        return [first, *(Value(variable=name) for name in others)]

    def _embedded_lock(self, holder: Value) -> str:
        """The mutex that makes an object a `sync.Locker`."""
        member = self.types.member(holder.type, "Lock")
        steps = member.steps if member and member.kind == "lock" else ()
        is_in_place = steps and self.types.field_type(steps[-1]).kind == "named"
        return (
            steps[-1] if is_in_place and self.types.shape(pointee(holder.type)) == "struct" else ""
        )

    def _generic_result(self, op: Call, kind: str) -> Value | None:
        given = op.args[0]
        type_ = result_type(kind, given.type, self.types)
        if type_ is None:
            return None
        node = self.unit.node((op.result,))
        self.body.locals[op.result] = None
        if kind != "pointer":
            self.flow(Value(source=given.source), node, given.type)
        if kind in ("copy", "values", "collect"):
            self._note_shared_elements((op.result,), given)
        return Value(type_, (op.result,), node, None, op.result)

    def _note_shared_elements(self, copy: Path, original: Value) -> None:
        is_sequence = original.type.name in SEQUENCES and original.type.args
        type_ = original.type.args[-1] if is_sequence else self.types.element(original.type)
        collection = original.backed_by or original.path
        self.note_store(extend(copy, "[]"), Value(type_, extend(collection, "[]")))

    def _builtin(self, name: str, call: go.Call, mode: str) -> Value | None:
        if not call.args:
            return None
        if name in ("make", "new"):
            return self._allocate(name, call)
        if name not in ("len", "cap", "append", "copy", "delete", "clear", "close", "panic"):
            return None
        first, *rest = (self.value(arg) for arg in call.args)
        if name == "len" and self.types.shape(first.type) in ("map", "chan"):
            self.read(extend(first.path, "[]"), call.line, first.aliased, counts=True)
        elif name in ("delete", "clear", "copy") and mode == "defer":
            self._change_on_return(first, call.line)
        elif name in ("delete", "clear", "copy") and mode != "go":
            self.write_elements(first, call.line)
            if name == "copy" and rest:
                self._note_shared_elements(first.path, rest[0])
        elif name == "close":
            self.emit(ChannelOp(call.line, "close", first, spell(call.args[0]), mode))
        elif name == "panic" and mode == "now":
            self.emit(Jump(call.line, "panic"))
            self.stop()
        elif name == "append":
            return self._append(call, first, rest)
        return Value(BASIC)

    def _change_on_return(self, collection: Value, line: int) -> None:
        """The arguments have been evaluated by now, so only the write is left to a closure."""
        position, later = len(self.unit.bodies), go.Function("", [], [], line, line, [])
        closure = self.closure(later)
        if path := extend(collection.path, "[]"):
            write = MemoryOp(line, path, True, len(collection.path))
            self.unit.bodies[position].blocks[0].ops.insert(0, write)
        self._value_call(go.Call(go.Closure(later), [], line), closure, "defer", len(self.used))

    def _append(self, call: go.Call, slice_: Value, added: list[Value]) -> Value:
        if isinstance(call.args[0], go.Slice) and len(call.args[0].bounds) == 1:
            self.write_elements(slice_, call.line)
        node = self.unit.node((self.temporary(),))
        for value in (slice_, *added):
            self.flow(value, node, slice_.type)
        for value in added:
            self.note_store(extend(slice_.path, "[]"), value)
        is_clipped = isinstance(call.args[0], go.Slice) and len(call.args[0].bounds) > 1
        return Value(slice_.type, (), node, backed_by=() if is_clipped else slice_.path)

    def _allocate(self, name: str, call: go.Call) -> Value:
        written = self.imported(call.args[0])
        type_ = self.as_type(call.args[0]) or (Type("named", written) if written else None)
        type_ = type_ or self.value(call.args[0]).type
        sizes = [self.value(arg) for arg in call.args[1:]]
        root = self.temporary()
        self.unit.made[root] = {}
        source = self.unit.node((root,))
        if self.types.shape(type_) == "chan":
            source = MADE_TOKEN + source
            self.unit.capacities[source] = amount(sizes[0].constant) if sizes else 0
        elif name == "new":
            source = MADE_TOKEN + source if self.types.lock_inside(pointee(type_)) else source
            type_ = Type("pointer", "", (type_,))
        return Value(type_, (root,), source, truth=True)


def _is_plain_name(expr: go.Expr) -> bool:
    """It can be evaluated a second time, and gives the same."""
    while isinstance(expr, go.Selector):
        expr = expr.base
    return isinstance(expr, go.Local | go.Name)

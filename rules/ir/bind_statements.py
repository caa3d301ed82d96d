"""Binds statements into a control-flow graph."""

from __future__ import annotations

from abc import ABC
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from rules.ir import ops
from rules.ir.bind_conditions import ConditionBinder, Tests
from rules.ir.bind_expressions import BASIC
from rules.ir.bind_iterators import IteratorBinder
from rules.ir.builder import NO_VALUE, extend, is_linked, new_block
from rules.ir.constants import condition_key, trip_count
from rules.ir.ops import Block, ChannelOp, Value
from rules.symbols.generics import SEQUENCES
from rules.syntax import nodes as go
from rules.syntax.nodes import UNKNOWN, spell

_MOST_TESTS = 24


@dataclass(slots=True)
class Breakable:
    label: str
    after: Block
    again: Block | None = None
    next_case: Block | None = None


def _leaves(statements: list[go.Stmt]) -> bool:
    return any(isinstance(last, go.Return | go.Jump) for last in statements[-1:])


def _returns(statements: list[go.Stmt]) -> bool:
    return any(isinstance(last, go.Return) for last in statements[-1:])


def _kept_at_hand(statement: go.Stmt) -> go.Call | None:
    match statement:
        case go.Evaluate(go.Call(go.Call() as call)) | go.Assign([go.Local()], [go.Call() as call]):
            return call
    return None


class StatementBinder(ConditionBinder, IteratorBinder, ABC):
    breakables: list[Breakable]
    labels: dict[str, Block]
    results: list[go.Variable]

    def statements(self, statements: list[go.Stmt]) -> None:
        for statement in statements:
            self.used, self.kept_at_hand = [], None if self.loop else _kept_at_hand(statement)
            match statement:
                case go.Assign():
                    self.assign(statement)
                case go.If():
                    self._if(statement)
                case go.Evaluate(go.Call() as call, mode):
                    self.line = call.line
                    self.call(call, mode)
                case go.Return(values, line):
                    self.leave(values, line)
                case go.Evaluate(value):
                    self.value(value)
                case go.Range():
                    self._range(statement)
                case go.For():
                    self._for(statement)
                case go.Jump():
                    self._jump(statement)
                case go.Switch():
                    self._switch(statement)
                case go.Select():
                    self._select(statement)
                case go.Send():
                    self.emit(self._send(statement))
                case go.Label(name):
                    block = self.labels.setdefault(name, new_block())
                    block = new_block() if block.index >= 0 else block  # It is declared twice.
                    self.link(block)
                    self.start(block)

    def leave(self, exprs: list[go.Expr], line: int) -> None:
        self.line = line
        exprs = exprs or [go.Local(result.name) for result in self.results]
        if len(exprs) < len(self.results) and isinstance(exprs[0], go.Call):
            values = self.call(exprs[0])[: len(self.results)]
        else:
            # The compiler loads plain variables after the calls beside them.
            order = sorted(range(len(exprs)), key=lambda n: isinstance(exprs[n], go.Local))
            loaded = {n: self.copied(exprs[n], "return") for n in order}
            values = [loaded[n] for n in range(len(exprs))]
        for position, (value, result) in enumerate(zip(values, self.results, strict=False)):
            self.flow(value, f"{self.body.key}#{position}", self.resolve(result.type))
            if self.types.shape(value.type) == "map" and not self.body.has_locks:
                self.read_elements(value, line)
        calls = self.body.calls if any(result.name[0] != "_" for result in self.results) else ()
        if any(call.mode == "defer" and call.dispatch == "value" for call in calls):
            self._set_named_results(values)
        if self.alive:
            op = ops.Return(line, tuple(values), self.take_uses())
            self.emit(op)
            self.body.returns.append(op)
        self.stop()

    def _set_named_results(self, values: list[Value]) -> None:
        """A deferred closure sees in them what is being returned."""
        for value, result in zip(values, self.results, strict=False):
            if result.name[0] != "_" and value.variable != result.name:
                self.emit(ops.Assign(self.line, result.name, value, ()))

    def _if(self, statement: go.If) -> None:
        self.line = statement.line
        sides, after, outer = (new_block(), new_block()), new_block(), self.tests
        deciding = self.branch(statement.condition, *sides)
        continuing = []
        bodies = (statement.then, statement.otherwise)
        for block, tests, body in zip(sides, deciding, bodies, strict=True):
            self.tests = (outer + tests)[-_MOST_TESTS:]
            is_usual = all(test.nil_check and truth for test, truth in tests) and not _leaves(body)
            with self._branching(not is_usual):
                self.enter(block)
                self.statements(body)
            if self.alive:
                continuing.append(self.tests)
            self.link(after)
        self.tests = continuing[0] if len(continuing) == 1 else outer
        self.enter(after)

    @contextmanager
    def _branching(self, is_branch: bool = True) -> Iterator[None]:
        outer, self.in_branch = self.in_branch, self.in_branch or is_branch
        yield
        self.in_branch = outer

    @contextmanager
    def _looping(
        self, loop: go.For | go.Range, count: int | None, turns: go.Expr | None
    ) -> Iterator[Breakable]:
        """Starts the loop's head, and on the way out goes back to it."""
        name = turns.name if type(turns) is go.Local else ""
        is_given = name in self.body.params and name not in self.unit.reassigned
        head, outer = new_block(), self.tests
        breakable = Breakable(loop.label, new_block(), new_block())
        self.link(head)
        self.loop = ops.Loop(loop.line, loop.end, count, self.loop, name * is_given)
        self.enter(head)
        self.line = loop.line
        self.breakables.append(breakable)
        yield breakable
        self.statements(loop.body)
        self.breakables.pop()
        assert breakable.again is not None
        self.link(breakable.again)
        self.tests = outer
        self.enter(breakable.again)
        self.statements(loop.post if isinstance(loop, go.For) else [])
        self.link(head)
        self.loop = self.loop.outer
        self.enter(breakable.after)

    def _for(self, loop: go.For) -> None:
        count, turns = None, None
        if loop.start is not None and isinstance(loop.condition, go.Binary):
            start, limit = self.constant(loop.start), self.constant(loop.condition.right)
            count = trip_count(start, loop.condition.operator, limit, loop.step)
            if all(trip_count(start, loop.condition.operator, n, loop.step) == n for n in (1, 2)):
                turns = loop.condition.right
        for name in loop.declares:
            variable = self.variables.get(name, NO_VALUE)
            if self.types.lock_inside(variable.type):
                self.emit(ops.Copy(loop.line, variable.type, "turn", spell(go.Local(name))))
        with self._looping(loop, count, turns) as breakable:
            if loop.condition is not None:
                body = new_block()
                self.tests += self.branch(loop.condition, body, breakable.after)[0]
                self.enter(body)

    def _range(self, loop: go.Range) -> None:
        loop, self.line = self.plain_range(loop), loop.line
        over = self.value(loop.over)
        shape = "chan" if over.type.name in ops.TIMERS else self.types.shape(over.type)
        count = trip_count(0, "<", over.constant, 1) if shape == "basic" else None
        uses = self.take_uses()
        before = self.block
        # A turn shows that the list is not nil, so it takes none for a caller that passes nil.
        is_given_list = shape in ("slice", "map") and over.variable in self.body.params
        is_given_list &= over.variable not in self.unit.reassigned
        with self._looping(loop, count, loop.over if shape == "basic" else None) as breakable:
            if shape == "chan":
                self.emit(ChannelOp(loop.line, "receive", over, spell(loop.over)))
            elif shape == "map" or len(loop.targets) > 1:
                self.read_elements(over, loop.line)
            uses += self.take_uses()
            body = new_block()
            self.link(body, over.variable if is_given_list else "")
            self.link(breakable.after)
            self.enter(body)
            for target, value in zip(loop.targets, self._iterated(loop, over), strict=False):
                if self.types.lock_inside(value.type) and spell(target) != "_":
                    self.emit(ops.Copy(loop.line, value.type, "range", spell(target)))
                self.store(target, value, uses)
        if (shape == "func" or over.type.name in SEQUENCES) and before.index >= 0:
            self.call_iterator(loop, over, before)

    def _iterated(self, loop: go.Range, over: Value) -> list[Value]:
        container = self.types.underlying(over.type)
        if container.kind == "chan":
            return [self.received(over)]
        if container.name in SEQUENCES:
            roots = {self.temporary(): type_ for type_ in container.args}
            return [Value(type_, (root,), over.source, None, root) for root, type_ in roots.items()]
        key = container.args[0] if container.kind == "map" else BASIC
        values = []
        for target, type_ in zip(loop.targets, (key, self.types.element(container)), strict=False):
            name = target.name if isinstance(target, go.Local) else ""
            path = extend(over.path, f"[{name}]") if type_ is not BASIC else ()
            values.append(Value(type_, path, over.source, aliased=len(path)))
        if values and container.kind == "map":
            values[0].key_of = over.path
        return values

    def _jump(self, jump: go.Jump) -> None:
        self.emit(ops.Jump(jump.line, jump.keyword))
        if jump.keyword == "goto":
            self.link(self.labels.setdefault(jump.label, new_block()))
        else:
            for breakable in reversed(self.breakables):
                target = {"break": breakable.after, "continue": breakable.again}.get(
                    jump.keyword, breakable.next_case
                )
                if target and jump.label in ("", breakable.label):
                    self.link(target)
                    break
        self.stop()

    def _switch(self, switch: go.Switch) -> None:
        outer = self.tests
        bodies = [new_block() for _ in switch.cases]
        breakable = Breakable(switch.label, new_block())
        deciding: list[Tests] = []
        subject: Tests = ()
        passed_over: Tests = ()
        if switch.subject is not None:
            self.value(switch.subject)
            subject = ((ops.Test(self.line, self.take_uses()), True),)
            self.emit(subject[0][0])
        for case, body in zip(switch.cases, bodies, strict=True):
            self.line = case.line
            deciding.append(subject)
            if switch.subject is not None and case.values:
                self._link_case(switch.subject, case.values, body)
                continue
            for condition in case.values:
                following = new_block()
                when_met, when_not = self.branch(condition, body, following)
                deciding[-1] += when_met
                passed_over += when_not
                self.enter(following)
        default = next((b for c, b in zip(switch.cases, bodies, strict=True) if not c.values), None)
        unmatched, is_exhaustive = self.block, not default and self._is_exhaustive(switch)
        if not is_exhaustive:
            self.link(default or breakable.after)
        self.breakables.append(breakable)
        for position, case in enumerate(switch.cases):
            breakable.next_case = bodies[position + 1] if position + 1 < len(bodies) else None
            self.tests = outer + (deciding[position] or passed_over[-_MOST_TESTS:])
            with self._branching():
                self.enter(bodies[position])
                self.statements([case.first, *case.body] if case.first else case.body)
            self.link(breakable.after)
        self.breakables.pop()
        if is_exhaustive and not is_linked(breakable.after):
            self.block = unmatched  # What follows is written for a value that has no name.
            self.link(breakable.after)
        has_all_left = not default and all(_returns(case.body) for case in switch.cases)
        self.tests = (outer + passed_over)[-_MOST_TESTS:] if has_all_left else outer
        self.enter(breakable.after)

    def _is_exhaustive(self, switch: go.Switch) -> bool:
        """It has a case for each constant of a type."""
        program = self.program
        named = {
            program.declared(v.name, self.source) if type(v) is go.Name else self.imported(v)
            for case in (switch.cases if switch.subject is not None else ())
            for v in case.values
        }
        constants = (key for key in named if key and key in program.globals)
        types = {self.package_variable(key).type.name for key in constants}
        return len(named) > 1 and any(program.enumerations.get(name) == named for name in types)

    def _link_case(self, subject: go.Expr, values: Sequence[go.Expr], body: Block) -> None:
        """Going on to the later cases shows that the subject has none of these values."""
        for value in values:
            equal = go.Binary("==", subject, value)
            key, truth = condition_key(equal)
            self.note_comparison(equal, key)
            if type(value) is go.TypeName:
                key = self.note_type_test(subject, value.type)
            self.link(body, key, truth)
            if not key:
                return
            following = new_block()
            self.link(following, key, not truth)
            self.enter(following)

    def _send(self, send: go.Send) -> ChannelOp:
        self.line = send.line
        channel = self.value(send.channel)
        value = self.copied(send.value, "send")
        self.flow(value, channel.source, self.types.element(channel.type))
        return ChannelOp(send.line, "send", channel, spell(send.channel), "now", value)

    def _select(self, select: go.Select) -> None:
        communications = [self._communication(case) for case in select.cases]
        cases = tuple(op for op in communications if op)
        arms = tuple(position for position, op in enumerate(communications) if op)
        self.emit(ops.Select(select.line, cases, arms, len(cases) < len(communications)))
        bodies, outer = [new_block() for _ in select.cases], self.tests
        for body in bodies:
            self.link(body)
        self.breakables.append(Breakable(select.label, new_block()))
        for case, op, body in zip(select.cases, communications, bodies, strict=True):
            self.tests = outer
            self.enter(body)
            if isinstance(case.first, go.Assign) and op:
                self.line = case.line
                values = (self.received(op.channel), Value(UNKNOWN))
                for target, value in zip(case.first.targets, values, strict=False):
                    self.store(target, value, ())
            self.statements(case.body)
            self.link(self.breakables[-1].after)
        self.tests = outer
        self.enter(self.breakables.pop().after)

    def _communication(self, case: go.Case) -> ChannelOp | None:
        match case.first:
            case go.Send() as send:
                return self._send(send)
            case go.Assign(_, [go.Unary(_, channel)]):
                return ChannelOp(case.line, "receive", self.value(channel), spell(channel))
            case None:
                return None
        return ChannelOp(case.line, "receive", NO_VALUE, "")

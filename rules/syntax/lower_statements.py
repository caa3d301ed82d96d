"""Lowers statements and functions."""

from __future__ import annotations

from tree_sitter import Node

from rules.syntax import nodes as go
from rules.syntax import plain_forms
from rules.syntax.lower_expressions import ExpressionLowering
from rules.syntax.parsing import end_line, line, parts, text

_JUMPS = {"break_statement", "continue_statement", "goto_statement", "fallthrough_statement"}
_MOST_NAMED_TESTS = 4


def specs(declaration: Node) -> list[Node]:
    """The entries of a `var`, `const`, `type` or `import`, grouped or not."""
    found = parts(declaration)
    return parts(found[0]) if found and found[0].type.endswith("_list") else found


class StatementLowering(ExpressionLowering):
    def begin_declaration(self, owner: str) -> None:
        super().begin_declaration(owner)
        self.stored: set[str] = set()
        self.enclosing: dict[str, str] = {}
        self.named_tests: list[plain_forms.NamedTests] = []
        self.results: list[go.Variable] = []
        self.deferred: list[go.Evaluate] = []

    def _open_scope(self) -> dict[str, str]:
        outer, self.enclosing = self.enclosing, self.scope
        self.scope = self.scope.copy()
        return outer

    def _close_scope(self, outer: dict[str, str]) -> None:
        self.scope, self.enclosing = self.enclosing, outer

    def function(self, node: Node, name: str, *, with_body: bool = True) -> go.Function:
        outer = self._open_scope()
        field = node.child_by_field_name
        params = self.variables(field("receiver"), 1) + self.variables(field("parameters"), 1)
        results = self.variables(field("result"), 0)
        around, self.results = self.results, results
        body = self._statements(field("body")) if with_body and field("body") else None
        self.results = around
        self._close_scope(outer)
        variadic = any(p.type.startswith("variadic") for p in parts(field("parameters")))
        return go.Function(name, params, results, line(node), end_line(node), body, "", variadic)

    def note_change(self, target: go.Expr, *, addressed: bool = False) -> None:
        match target:
            case go.Local(name):
                self.assignments[name] += 0 if addressed else 1
            case go.Name(name):
                self.file.assigned.append(name)
                self.stored.update(() if addressed else (name,))
            case go.Selector(base, name):
                if isinstance(base, go.Name):
                    self.file.assigned += [base.name, f"{base.name}.{name}"]
                self.stored.update(() if addressed else (name,))

    def block(self, node: Node | None) -> list[go.Stmt]:
        outer = self._open_scope()
        out = self._statements(node)
        self._close_scope(outer)
        return out

    def _statements(self, node: Node | None) -> list[go.Stmt]:
        out: list[go.Stmt] = []
        for child in node.named_children if node else ():
            if child.type == "statement_list":
                for statement in child.named_children:
                    self.statement(statement, out)
        return out

    def statement(self, node: Node | None, out: list[go.Stmt]) -> None:
        if node is not None:
            self.descend()
            self._statement(node, out)
            self.depth -= 1

    def _statement(self, node: Node, out: list[go.Stmt]) -> None:
        field = node.child_by_field_name
        match kind := node.type:
            case "expression_statement":
                out.append(go.Evaluate(self.expression(parts(node)[0])))
            case "short_var_declaration":
                values = self.expressions(field("right"))
                out.append(go.Assign(self._define(field("left")), values, line(node)))
            case "assignment_statement":
                values, targets = self.expressions(field("right")), self._targets(field("left"))
                if text(field("operator")) == "=":
                    out.append(plain_forms.assignment(targets, values, line(node)))
                else:
                    out.append(go.Assign(targets, values, line(node), True))
            case "return_statement":
                returned = parts(node)
                values = self.expressions(returned[0]) if returned else []
                values = values or plain_forms.take_back_results(out, self.results)
                self._add_test(go.Return(values, line(node)), out)
            case "inc_statement" | "dec_statement":
                out.append(go.Assign(self._targets(node), [go.Literal(1)], line(node), True))
            case "go_statement" | "defer_statement":
                out.append(
                    later := go.Evaluate(self.expression(parts(node)[0]), kind.split("_")[0])
                )
                self.deferred += [later] * (later.mode == "defer")
            case "send_statement":
                channel, value = self.expression(field("channel")), self.expression(field("value"))
                out.append(go.Send(channel, value, line(node)))
            case "receive_statement":
                values = [self.expression(field("right"))]
                out.append(go.Assign(self._clause_targets(node), values, line(node)))
            case "var_declaration" | "const_declaration":
                out += map(self._variable, specs(node))
            case "type_declaration":
                for spec in specs(node):
                    self.type_declaration(spec, local=True)
            case "block":
                out += self.block(node)
            case "labeled_statement":
                label, *labelled = parts(node)
                out.append(go.Label(text(label)))
                self.statement(labelled[0] if labelled else None, out)
                if isinstance(out[-1], go.For | go.Range | go.Switch | go.Select):
                    out[-1].label = out[-1].label or text(label)
            case "comment":
                pass
            case _ if kind in _JUMPS:
                name = "".join(map(text, parts(node)))
                out.append(go.Jump(kind.partition("_")[0], name, line(node)))
            case _:
                outer = self._open_scope()
                self.statement(field("initializer"), out)
                self._scoped(node, out)
                self._close_scope(outer)

    def _scoped(self, node: Node, out: list[go.Stmt]) -> None:
        field = node.child_by_field_name
        match node.type:
            case "if_statement":
                condition = self.expression(field("condition"))
                then = self.block(field("consequence"))
                otherwise: list[go.Stmt] = []
                self.statement(field("alternative"), otherwise)
                self._add_test(go.If(condition, then, otherwise, line(node)), out)
            case "for_statement":
                out.append(self._loop(node, out))
            case "expression_switch_statement":
                subject = self.expression(field("value")) if field("value") else None
                cases = [
                    go.Case(
                        self.expressions(c.child_by_field_name("value")), self.block(c), line(c)
                    )
                    for c in _cases(node)
                ]
                out.append(go.Switch(subject, cases))
            case "type_switch_statement":
                self._type_switch(node, out)
            case "select_statement":
                out += plain_forms.select(list(map(self._communication, _cases(node))), line(node))

    def _add_test(self, user: go.If | go.Return, out: list[go.Stmt]) -> None:
        if out and type(out[-1]) is go.Assign:
            self.named_tests.append(plain_forms.NamedTests(out[-_MOST_NAMED_TESTS:], user))
        out.append(user)

    def reassigned(self) -> list[str]:
        return [name for name, count in self.assignments.items() if count > 1]

    def make_plain(self) -> None:
        """Only at the end of a declaration is it known how often each name is used and set."""
        changing = {*self.reassigned(), *self.stored} if self.deferred else ()
        for defer in self.deferred:
            plain_forms.undress(defer, changing)
        for tests in self.named_tests:
            tests.resolve(lambda name: self.uses[name] == self.assignments[name] == 1)

    def _targets(self, node: Node | None) -> list[go.Expr]:
        targets = self.expressions(node)
        for target in targets:
            self.note_change(target)
        return targets

    def _define(self, names: Node | None) -> list[go.Expr]:
        """`:=` reuses a name that its own scope has declared already."""
        targets: list[go.Expr] = []
        for name in map(text, parts(names)):
            unique = self.scope.get(name)
            if unique and unique != self.enclosing.get(name):
                self.assignments[unique] += 1
            else:
                unique = self.declare(name, 1)
            targets.append(go.Local(unique))
        return targets

    def _clause_targets(self, clause: Node) -> list[go.Expr]:
        left = clause.child_by_field_name("left")
        if any(child.type == ":=" for child in clause.children):
            return [go.Local(self.declare(text(name), 1)) for name in parts(left)]
        return self._targets(left)

    def _variable(self, spec: Node) -> go.Stmt:
        values = self.expressions(spec.child_by_field_name("value"))
        names = [text(n) for n in spec.children_by_field_name("name") if n.is_named]
        written = spec.child_by_field_name("type")
        type_ = self.type(written, f"{self.owner}.{names[0]}") if written else None
        targets: list[go.Expr] = [go.Local(self.declare(n, int(bool(values)))) for n in names]
        return go.Assign(targets, values, line(spec), False, type_)

    def _loop(self, node: Node, out: list[go.Stmt]) -> go.Stmt:
        *header, body = parts(node)
        span = line(node), end_line(node)
        if not header:
            return go.For(None, [], self.block(body), *span)
        field = header[0].child_by_field_name
        if header[0].type == "range_clause":
            over = self.expression(field("right"))
            return go.Range(self._clause_targets(header[0]), over, self.block(body), *span)
        if header[0].type != "for_clause":
            return go.For(self.expression(header[0]), [], self.block(body), *span)
        first: list[go.Stmt] = []
        post: list[go.Stmt] = []
        outside = set(self.scope.values())
        self.statement(field("initializer"), first)
        condition = self.expression(field("condition")) if field("condition") else None
        self.statement(update := field("update"), post)
        out += first
        loop = go.For(condition, post, self.block(body), *span)
        loop.declares = [name for name in self.scope.values() if name not in outside]
        step = {"inc_statement": 1, "dec_statement": -1}.get(update.type if update else "", 0)
        match first, condition, post:
            case [go.Assign([go.Local(a)], [start])], go.Binary(_, b), [go.Assign([c])]:
                if step and go.Local(a) == b == c and self.assignments[a] == 2:
                    loop.start, loop.step = start, step
        return loop

    def _type_switch(self, node: Node, out: list[go.Stmt]) -> None:
        subject = go.Local(self.declare("_", 1))
        value = self.expression(node.child_by_field_name("value"))
        out.append(go.Assign([subject], [value], line(node)))
        alias = text(node.child_by_field_name("alias"))
        cases = []
        for case in _cases(node):
            types = [self.type(n) for n in case.children_by_field_name("type") if n.is_named]
            first = None
            if alias:
                narrowed = go.Assertion(subject, types[0]) if len(types) == 1 else subject
                first = go.Assign([go.Local(self.declare(alias, 1))], [narrowed], line(case))
            values: list[go.Expr] = [go.TypeName(type_) for type_ in types]
            cases.append(go.Case(values, self.block(case), line(case), first))
        out.append(go.Switch(subject, cases))

    def _communication(self, case: Node) -> go.Case:
        outer = self._open_scope()
        first: list[go.Stmt] = []
        self.statement(case.child_by_field_name("communication"), first)
        lowered = go.Case([], self.block(case), line(case), first[0] if first else None)
        self._close_scope(outer)
        return lowered


def _cases(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type.endswith("_case")]

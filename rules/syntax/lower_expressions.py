"""Lowers expressions."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod

from tree_sitter import Node

from rules.syntax import nodes as go
from rules.syntax import plain_forms
from rules.syntax.lower_types import TypeLowering
from rules.syntax.parsing import DISGUISED, line, parts, text

_KEYWORD_VALUES = {"true": True, "false": False, "nil": None}
_LONGEST_STRING = 200
_NUMBERS = re.compile(rb"(?:[\s{},:-]++|\d[\w.]*+|//.*+)*+")
_TABLE_SAMPLE = 8
NOTHING = go.Name("_", 0)


class ExpressionLowering(TypeLowering, ABC):
    @abstractmethod
    def function(self, node: Node, name: str) -> go.Function: ...

    @abstractmethod
    def note_change(self, target: go.Expr, *, addressed: bool = False) -> None: ...

    def expressions(self, node: Node | None) -> list[go.Expr]:
        return [self.expression(part) for part in parts(node)]

    def expression(self, node: Node | None) -> go.Expr:
        if node is None:
            return NOTHING
        kind = node.type
        if kind == "identifier":
            return self._name(text(node), node)
        self.descend()
        lowered = self._compound(node, kind)
        self.depth -= 1
        return lowered

    def _name(self, name: str, node: Node) -> go.Expr:
        if unique := self.scope.get(name):
            self.uses[unique] += 1
            return go.Local(unique)
        if name in self.local_types:
            return go.TypeName(self.local_types[name])
        self.mentioned.add(name := DISGUISED.get(name, name))
        return go.Name(name, node.start_point[0] + 1)

    def _compound(self, node: Node, kind: str) -> go.Expr:
        field = node.child_by_field_name
        match kind:
            case "selector_expression":
                base = self.expression(field("operand"))
                self.mentioned.add(name := text(field("field")))
                return go.Selector(base, name, node.end_point[0] + 1)
            case "call_expression":
                function = self.expression(field("function"))
                at = function.line if isinstance(function, go.Selector) else line(node)
                return go.Call(function, self.expressions(field("arguments")), at)
            case "binary_expression":
                left, right = self.expression(field("left")), self.expression(field("right"))
                return plain_forms.binary(text(field("operator")), left, right)
            case "true" | "false" | "nil":
                return go.Literal(_KEYWORD_VALUES[kind])
            case "interpreted_string_literal" | "raw_string_literal" | "rune_literal":
                return go.Literal(text(node)[1:-1][:_LONGEST_STRING])
            case "int_literal" | "float_literal" | "imaginary_literal":
                return _number(text(node))
            case "unary_expression":
                operator, operand = text(field("operator")), self.expression(field("operand"))
                if operator == "&":
                    self.note_change(operand, addressed=True)
                return go.Unary(operator, operand, line(node))
            case "index_expression":
                base = self.expression(field("operand"))
                return go.Index(base, self.expression(field("index")), line(node))
            case "composite_literal":
                return self._composite(field("body") or node, self.type(field("type")))
            case "literal_value":
                return self._composite(node, None)
            case "parenthesized_expression" | "literal_element" | "variadic_argument":
                return self.expression(parts(node)[0])
            case "slice_expression":
                base, *bounds = self.expressions(node)
                return go.Slice(base, bounds)
            case "func_literal":
                return go.Closure(self.function(node, ""))
            case "type_assertion_expression":
                return go.Assertion(self.expression(field("operand")), self.type(field("type")))
            case "type_conversion_expression":
                function = self._as_value(field("type") or node)
                return go.Call(function, [self.expression(field("operand"))], line(node))
            case "iota":
                return self._name("iota", node)
        return self._as_value(node)

    def _as_value(self, node: Node) -> go.Expr:
        """The grammar takes `handlers[i](a)` for a conversion; only declarations can tell."""
        field = node.child_by_field_name
        match node.type:
            case "type_identifier":
                return self._name(text(node), node)
            case "qualified_type":
                package = self._name(text(field("package")), node)
                self.mentioned.add(name := text(field("name")))
                return go.Selector(package, name, line(node))
            case "generic_type":
                index = parts(parts(field("type_arguments"))[0])[0]
                return go.Index(self._as_value(parts(node)[0]), self._as_value(index), line(node))
            case "type_instantiation_expression":
                return self._as_value(parts(node)[0])
        return go.TypeName(self.type(node))

    def _composite(self, body: Node, type_: go.Type | None) -> go.Expr:
        keys, values = [], []
        is_table = body.named_child_count > _TABLE_SAMPLE and _NUMBERS.fullmatch(body.text or b"")
        for element in parts(body)[:_TABLE_SAMPLE] if is_table else parts(body):
            key = ""
            if element.type == "keyed_element":
                name, element = parts(element)
                key = text(name)
            value = self.expression(element)
            keys.append(key if key.isidentifier() else "")
            values.append(value)
        self.mentioned.update(filter(None, keys))
        if type_ and (not all(keys) or any(type(v) is go.Composite and not v.type for v in values)):
            self.mentioned.update("{" + name.rpartition(".")[2] for name in go.names_in(type_))
        if not any(keys) and all(isinstance(value, go.Literal) for value in values):
            keys, values = keys[:_TABLE_SAMPLE], values[:_TABLE_SAMPLE]
        return go.Composite(type_, keys, values, line(body))


def _number(spelling: str) -> go.Expr:
    try:
        if spelling.isdigit() and spelling.startswith("0"):
            spelling = f"0o{spelling}"
        whole = int(spelling, 0)
        return go.Literal(whole if whole < 2**63 else float(whole))
    except (ValueError, OverflowError):
        try:
            return go.Literal(float(spelling))
        except ValueError:
            return NOTHING

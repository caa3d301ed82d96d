"""Binds the calls that a library makes on its arguments, as `fmt` calls `String`."""

from __future__ import annotations

import re
from abc import ABC
from collections.abc import Iterator

from rules.ir.bind_expressions import ExpressionBinder
from rules.ir.builder import extend
from rules.ir.ops import Call, Value
from rules.symbols.types import pointee

_VERB = re.compile(r"%[-+# 0-9.]*([a-zA-Z%])")
_LOGGING = re.compile(
    r"(?i)(?:print|debug|info|warn|warning|error|fatal|notice|trace|log)(?:f|ln)?$"
)
MARSHALLERS = {
    "encoding/json:Marshal": "MarshalJSON",
    "encoding/json:MarshalIndent": "MarshalJSON",
    "encoding/json:Encoder.Encode": "MarshalJSON",
    "encoding/json:NewEncoder.Encode": "MarshalJSON",
    "go.uber.org/zap:Object": "MarshalLogObject",
    "gopkg.in/yaml.v2:Marshal": "MarshalYAML",
    "gopkg.in/yaml.v3:Marshal": "MarshalYAML",
}
_FORMATTERS = ("Error", "String")
_SLOG_FORMATTERS = ("LogValue", *_FORMATTERS)
IMPLICIT_METHODS = frozenset({*_SLOG_FORMATTERS, *MARSHALLERS.values()})


def is_logging(name: str) -> bool:
    return bool(_LOGGING.search(name.rpartition(".")[2]))


class ImplicitCallBinder(ExpressionBinder, ABC):
    def emit_call(self, op: Call) -> None:
        if self.alive:
            self.emit(op)
            self.body.calls.append(op)

    def call_methods_of_arguments(self, op: Call, args: list[Value], *, is_foreign: bool) -> None:
        catalog = self.types.catalog
        traits = catalog[op.name].traits if is_foreign else frozenset()
        formats = "formats" in traits and "wraps_for_logging" not in traits
        for arg in (arg for arg in args if arg.type.name.startswith("log/slog:")):
            for wrapped in () if "wraps_for_logging" in traits else self._wrapped_in(arg):
                self._call_implicitly(op, wrapped, _SLOG_FORMATTERS)
        if args and (formats or op.name in MARSHALLERS or self._logs(op)):
            self._format(op, args)
        if is_foreign and catalog.called_back(op.name):
            self._call_back(op, args)

    def _logs(self, op: Call) -> bool:
        """A logger of the tree's own, known by its signature and its name."""
        if op.dispatch == "static":
            function, _ = self.program.functions[op.name]
            if not (function.variadic and function.params[-1].type.args[0].name == "any"):
                return False
        return op.dispatch in ("static", "method") and is_logging(op.name)

    def _format(self, op: Call, args: list[Value]) -> None:
        formatters = _SLOG_FORMATTERS if op.name.startswith("log/slog:") else _FORMATTERS
        methods = (MARSHALLERS[op.name],) if op.name in MARSHALLERS else formatters
        verbs: list[str] = []
        for arg in args:
            verb = verbs.pop(0) if verbs else "v"
            if isinstance(arg.constant, str) and not verbs:
                verbs = [
                    "#" if "#" in found[0] else found[1]
                    for found in _VERB.finditer(arg.constant)
                    if found[1] != "%"
                ]
            if verb in "vsqxXw":
                self._call_implicitly(op, self._or_its_elements(op, arg), methods)

    def _wrapped_in(self, attribute: Value) -> Iterator[Value]:
        maker, _ = self.unit.results.get("".join(attribute.path), (None, 0))
        is_wrapper = maker and "wraps_for_logging" in self.types.catalog[maker.name].traits
        for arg in maker.args if maker and is_wrapper else ():
            yield from (arg, *self._wrapped_in(arg))

    def _call_back(self, op: Call, args: list[Value]) -> None:
        catalog = self.types.catalog
        members = (
            self.types.member(a.type, m) for a in args for m in catalog.prefers.get(op.name) or ()
        )
        takes_a_short_cut = any(member and member.kind == "method" for member in members)
        for method, position in () if takes_a_short_cut else catalog.called_back(op.name):
            for arg in args[position : position + 1]:
                self._call_implicitly(op, arg, (method,))
                if "mutates" in catalog[f"{pointee(arg.type).name}.{method}"].traits:
                    self.write_elements(arg, op.line)

    def _or_its_elements(self, op: Call, value: Value) -> Value:
        goes_inside = op.name.startswith("fmt:") or op.name in MARSHALLERS
        is_collection = goes_inside and value.type.kind in ("slice", "map")
        element = Value(self.types.element(value.type), extend(value.path, "[]"))
        return element if is_collection else value

    def _call_implicitly(self, op: Call, arg: Value, methods: tuple[str, ...]) -> None:
        """A library calls the first of these methods that its argument has."""
        is_object = arg.type.kind == "pointer" and arg.path
        members = (self.types.member(arg.type, method) for method in methods if is_object)
        fitting = (m for m in members if m and m.kind == "method" and self._fits_a_library(m.name))
        if member := next(fitting, None):
            receiver = Value(arg.type, extend(arg.path, *member.steps))
            self._emit_implicit(op, "static", member.name, receiver)
        elif len(methods) == 1 and self._is_left_to_callers(arg):
            self._emit_implicit(op, "method", f".{methods[0]}", arg)

    def _fits_a_library(self, method: str) -> bool:
        """An `Error` or a `String` with another signature is an ordinary method."""
        function, _ = self.program.functions.get(method, (None, None))
        if function is None or function.name not in _FORMATTERS:
            return True
        return len(function.params) == 1 and [r.type.name for r in function.results] == ["string"]

    def _is_left_to_callers(self, arg: Value) -> bool:
        """It is a parameter of an interface type, so each caller decides which method runs."""
        is_param = len(arg.path) == 1 and arg.path[0] in self.body.params
        return is_param and self.types.shape(arg.type) in ("interface", "foreign")

    def _emit_implicit(self, op: Call, dispatch: str, name: str, receiver: Value) -> None:
        given = (receiver,)
        self.emit_call(
            Call(op.line, dispatch, name, op.text, given, True, op.mode, "", (), implicit=True)
        )

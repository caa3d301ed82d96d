"""Turns the bytes of one Go file into plain data."""

from __future__ import annotations

import codecs
import re
import zlib

import msgspec
from tree_sitter import Node

from rules.limits import MAX_FILE_BYTES, MAX_FILE_PARTS, TooComplex
from rules.syntax import nodes as go
from rules.syntax.lower_comments import comments
from rules.syntax.lower_header import build_constraint, is_generated
from rules.syntax.lower_relays import relayed_calls
from rules.syntax.lower_statements import StatementLowering, specs
from rules.syntax.parsing import declarations, end_line, line, parse, parts, text
from rules.syntax.predicates import asked_condition

# Generated client stubs are short and lead to real waits; the long functions are marshalling.
_LONGEST_GENERATED_BODY = 24


def lower(source: bytes) -> go.File:
    file = go.File(constraint=build_constraint(source), generated=is_generated(source))
    if problem := _refusal(source):
        file.problems.append(problem)
        return file
    file.size = len(source)
    root = parse(source)
    lowering = _FileLowering(file)
    for node in declarations(root):
        if node.has_error:
            file.problems.append(f"the declaration on line {line(node)} does not parse")
            continue
        try:
            lowering.declaration(node)
        except TooComplex as limit:
            file.problems.append(f"the declaration on line {line(node)} {limit}")
    file.assigned = sorted(set(file.assigned))
    file.comments = [] if file.generated else comments(root)
    file.mentions = " ".join(sorted(lowering.mentioned))
    bodies = [function.body for function in file.functions]
    file.bodies = zlib.compress(msgspec.msgpack.encode(bodies), level=1)
    for function in file.functions:
        function.body = None
    return file


def _refusal(source: bytes) -> str:
    if len(source) > MAX_FILE_BYTES:
        return f"the file is larger than {MAX_FILE_BYTES >> 20} MiB"
    if source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "the file is saved as UTF-16, and Go source must be UTF-8"
    if b"\r" in (body := source.strip()) and b"\n" not in body:
        return "the file's lines end in CR alone, and Go needs LF or CRLF"
    if sum(map(source.count, b"\n,;([{")) > MAX_FILE_PARTS:
        return f"the file has more than {MAX_FILE_PARTS:,} lines, commas and brackets"
    return ""


class _FileLowering(StatementLowering):
    def declaration(self, node: Node) -> None:
        match node.type:
            case "package_clause":
                self.file.package = text(parts(node)[0])
            case "import_declaration":
                for field in (spec.child_by_field_name for spec in specs(node)):
                    self.file.imports.append((text(field("name")), text(field("path"))[1:-1]))
            case "type_declaration":
                for spec in specs(node):
                    self.begin_declaration(text(spec.child_by_field_name("name")))
                    self.type_declaration(spec, local=False)
            case "var_declaration" | "const_declaration":
                self._globals(node)
            case "function_declaration" | "method_declaration":
                self._function(node)

    def _function(self, node: Node) -> None:
        name = text(node.child_by_field_name("name"))
        receiver, type_parameters = _receiver(node)
        self.begin_declaration(f"{receiver}.{name}" if receiver else name)
        self.name_type_parameters(type_parameters)
        template = self._template(node)
        wanted = not self.file.generated or end_line(node) - line(node) <= _LONGEST_GENERATED_BODY
        function = self.function(node, name, with_body=wanted)
        function.receiver, function.template = receiver, template
        function.relays, function.hands_back = relayed_calls(function)
        self._finish(function, node)
        function.asks = asked_condition(function)

    def _template(self, node: Node) -> go.Template | None:
        """Within the function, each type parameter then stands for its constraint."""
        field = node.child_by_field_name
        declared = {
            text(name): _core(parameter.child_by_field_name("type"))
            for parameter in parts(field("type_parameters"))
            for name in parameter.children_by_field_name("name")
        }
        if not declared:
            return None
        self.name_type_parameters([*declared])
        constraints = [*map(self.type, declared.values())]
        params, results = ([t for _, t in self.listed(field(p))] for p in ("parameters", "result"))
        simple = [go.UNKNOWN if go.has_parameters(type_) else type_ for type_ in constraints]
        for name, constraint in zip(declared, constraints, strict=True):
            self.local_types[name] = go.substitute(constraint, tuple(simple))
        return go.Template(constraints, params, results)

    def _finish(self, function: go.Function, node: Node) -> None:
        self.make_plain()
        function.checksum = zlib.crc32(node.text or b"")
        function.reassigned = self.reassigned()
        function.stored = sorted(self.stored)
        self.file.functions.append(function)

    def _globals(self, node: Node) -> None:
        constant = node.type == "const_declaration"
        values: list[go.Expr] = []
        type_ = None
        for iota, spec in enumerate(specs(node)):
            names = [text(n) for n in spec.children_by_field_name("name") if n.is_named]
            self.begin_declaration(names[0])
            written = spec.child_by_field_name("type")
            if spec.child_by_field_name("value") or not constant:
                type_ = self.type(written, names[0] + ".struct") if written else None
                values = self.expressions(spec.child_by_field_name("value"))
            for position, name in enumerate(names):
                variable = go.Global(name, type_, None, constant, line(spec), iota)
                if len(values) == len(names):
                    variable.value = _outline(values[position])
                elif [*map(type, values)] == [go.Call]:
                    variable.value, variable.result = _outline(values[0]), position
                self.file.globals.append(variable)
            if values and not constant and not self.file.generated:
                self._initializer(names, values, spec)

    def _initializer(self, names: list[str], values: list[go.Expr], spec: Node) -> None:
        """A variable's initial value becomes a function, as it can hold closures and channels."""
        if all(isinstance(value, go.Literal) for value in values):
            return
        self.mentioned.update(names)
        assign = go.Assign([go.Name(name, line(spec)) for name in names], values, line(spec))
        self._finish(
            go.Function(f"init.{names[0]}", [], [], line(spec), end_line(spec), [assign]), spec
        )


def _outline(value: go.Expr, depth: int = 0) -> go.Expr:
    """Enough to tell a variable's type and constants. Its initializer has the rest."""
    match value:
        case go.Composite(type_, keys, values, at):
            if depth or not type_ or type_.kind not in ("named", "imported"):
                return go.Composite(type_, [], [], at)
            fields = {key: _outline(each, 1) for key, each in zip(keys, values, strict=True)}
            return go.Composite(type_, [*fields], [*fields.values()], at)
        case go.Closure(function):
            return go.Closure(msgspec.structs.replace(function, body=[]))
        case go.Unary(operator, operand, at):
            return go.Unary(operator, _outline(operand, depth), at)
        case go.Call(function, args, at):
            return go.Call(_outline(function, depth), [_outline(arg, depth) for arg in args], at)
    return value


def _core(constraint: Node | None) -> Node | None:
    """`[]E` for `~[]E`."""
    inner = parts(constraint)
    return parts(inner[0])[0] if [n.type for n in inner] == ["negated_type"] else constraint


def _receiver(node: Node) -> tuple[str, list[str]]:
    listed = parts(node.child_by_field_name("receiver"))
    if not listed:
        return "", []
    name, *parameters = re.findall(r"\w+", text(listed[0].child_by_field_name("type"))) or [""]
    return name, parameters

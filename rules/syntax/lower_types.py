"""Lowers types and signatures, and keeps the scopes that the rest of lowering works in."""

from __future__ import annotations

from collections import Counter

from tree_sitter import Node

from rules.limits import MAX_NESTING, TooComplex
from rules.syntax.nodes import UNKNOWN, Field, File, Type, TypeDecl, TypeKind, Variable
from rules.syntax.parsing import line, parts, text

_ELEMENT_KINDS: dict[str, TypeKind] = {
    "slice_type": "slice",
    "array_type": "array",
    "implicit_length_array_type": "array",
}


class TypeLowering:
    def __init__(self, file: File) -> None:
        self.file = file
        self.hoisted: Counter[str] = Counter()
        self.mentioned: set[str] = set()
        self.begin_declaration("")

    def begin_declaration(self, owner: str) -> None:
        self.owner = owner
        self.depth = 0
        self.scope: dict[str, str] = {}
        self.local_types: dict[str, Type] = {}
        self.declared: dict[str, int] = {}
        self.assignments: dict[str, int] = {}
        self.uses: dict[str, int] = {}

    def declare(self, name: str, assignments: int) -> str:
        count = self.declared[name] = self.declared.get(name, 0) + 1
        unique = name if count == 1 else f"{name}'{count}"
        if name != "_":
            self.scope[name] = unique
        self.assignments[unique], self.uses[unique] = assignments, 0
        return unique

    def type(self, node: Node | None, hint: str = "") -> Type:
        """`hint` names the declaration that an unnamed struct or interface is hoisted into."""
        if node is None:
            return UNKNOWN
        self.descend()
        lowered = self._type(node, hint)
        self.depth -= 1
        return lowered

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise TooComplex(f"is nested more than {MAX_NESTING} levels deep")

    def _type(self, node: Node, hint: str) -> Type:
        kind = node.type
        field = node.child_by_field_name
        if kind in ("type_identifier", "identifier"):
            self.mentioned.add(name := text(node))
            return self.local_types.get(name) or Type("named", name)
        if kind == "pointer_type":
            return Type("pointer", "", (self.type(parts(node)[0], hint),))
        if kind == "qualified_type":
            self.mentioned.add(name := text(field("name")))
            return Type("imported", f"{text(field('package'))}.{name}")
        if kind in _ELEMENT_KINDS:
            return Type(_ELEMENT_KINDS[kind], "", (self.type(field("element"), hint),))
        if kind == "map_type":
            return Type("map", "", (self.type(field("key")), self.type(field("value"), hint)))
        if kind == "channel_type":
            return Type("chan", "", (self.type(field("value"), hint),))
        if kind in ("function_type", "method_elem"):
            return Type("func", "", tuple(type_ for _, type_ in self.listed(field("result"))))
        if kind == "generic_type":
            base = self.type(field("type"))
            return Type(base.kind, base.name, tuple(map(self.type, parts(field("type_arguments")))))
        if kind in ("parenthesized_type", "type_elem", "type_constraint"):
            inner = parts(node)
            return self.type(inner[0], hint) if len(inner) == 1 else UNKNOWN
        if kind in ("struct_type", "interface_type"):
            return self._hoist(node, hint or f"{self.owner}.struct")
        return UNKNOWN

    def _hoist(self, node: Node, name: str) -> Type:
        if node.type == "interface_type" and not parts(node):
            return Type("named", "any")
        if node.type == "struct_type" and not parts(parts(node)[0]):
            return UNKNOWN
        self.hoisted[name] += 1
        if self.hoisted[name] > 1:
            name += str(self.hoisted[name])
        self.file.types.append(self._type_body(node, name))
        return Type("named", name)

    def type_declaration(self, spec: Node, *, local: bool) -> None:
        name = text(spec.child_by_field_name("name"))
        if local:
            self.local_types[name] = Type("named", f"{self.owner}.{name}")
            name = f"{self.owner}.{name}"
        parameters = [
            text(identifier)
            for parameter in parts(spec.child_by_field_name("type_parameters"))
            for identifier in parameter.children_by_field_name("name")
        ]
        self.name_type_parameters(parameters)
        if body := spec.child_by_field_name("type"):
            declaration = self._type_body(body, name)
            if spec.type == "type_alias" and declaration.kind == "defined":
                declaration.kind = "alias"
            self.file.types.append(declaration)

    def name_type_parameters(self, names: list[str]) -> None:
        for position, name in enumerate(names):
            self.local_types[name] = Type("param", str(position))

    def _type_body(self, node: Node, name: str) -> TypeDecl:
        if node.type == "struct_type":
            fields = [field for n in parts(parts(node)[0]) for field in self._fields(n, name)]
            return TypeDecl(name, "struct", line(node), fields)
        if node.type == "interface_type":
            return TypeDecl(name, "interface", line(node), [*map(self._method, parts(node))])
        return TypeDecl(name, "defined", line(node), [], self.type(node, f"{name}.element"))

    def _method(self, node: Node) -> Field:
        name, parameters = map(node.child_by_field_name, ("name", "parameters"))
        is_embedded = node.type == "type_elem"
        return Field(text(name), self.type(node), is_embedded, 0, bool(parts(parameters)))

    def _fields(self, node: Node, owner: str) -> list[Field]:
        names = [text(name) for name in node.children_by_field_name("name")]
        type_ = self.type(node.child_by_field_name("type"), f"{owner}.{names[0]}" if names else "")
        if names:
            is_omitted = ':"-"' in text(node.child_by_field_name("tag"))
            return [Field(name, type_, False, line(node), is_omitted=is_omitted) for name in names]
        name = type_.name.rpartition(".")[2]
        if node.children[0].type == "*":
            type_ = Type("pointer", "", (type_,))
        return [Field(name, type_, True, line(node))]

    def listed(self, node: Node | None) -> list[tuple[str, Type]]:
        """The names and types of a parameter or result list."""
        if node is None:
            return []
        if node.type != "parameter_list":
            return [("_", self.type(node))]
        found = []
        for parameter in parts(node):
            type_ = self.type(parameter.child_by_field_name("type"))
            if parameter.type == "variadic_parameter_declaration":
                type_ = Type("slice", "", (type_,))
            names = [text(name) for name in parameter.children_by_field_name("name")]
            found += [(name, type_) for name in names or "_"]
        return found

    def variables(self, node: Node | None, assignments: int) -> list[Variable]:
        return [Variable(self.declare(n, assignments), type_) for n, type_ in self.listed(node)]

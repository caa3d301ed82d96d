"""What generic code does with its type arguments."""

from __future__ import annotations

from rules.symbols.types import Types, pointee
from rules.syntax.nodes import Type

SEQUENCES = ("iter:Seq", "iter:Seq2")
_ANY = Type("named", "any")
"""A function's own type parameters have been replaced by their constraints."""


def result_type(kind: str, given: Type, types: Types) -> Type | None:
    if kind in ("same", "copy"):
        return None if given.kind == "unknown" else given
    parts = types.underlying(pointee(given)).args
    if not parts:
        return None
    if kind in ("keys", "values"):
        return Type("named", SEQUENCES[0], (parts[0 if kind == "keys" else -1],))
    return Type("slice" if kind == "collect" else "pointer", "", parts[:1])


def holds_functions(type_: Type, types: Types) -> bool:
    """It is one of the tree's generic types, and one of its arguments can be a function's type."""
    named = pointee(type_)
    is_generic = named.kind == "named" and bool(named.args) and named.name in types.program.types
    return is_generic and any(types.shape(arg) == "func" or arg == _ANY for arg in named.args)


def unplaced_node(container: Type) -> str:
    """The value-flow node of what is given to such a container through a pointer, or at birth."""
    return f"{container.name}[]"


def element_roles(function_key: str, types: Types) -> tuple[str, ...]:
    """Whether each parameter is an "element" of a type parameter's type, or a "maker" of one."""
    function, _ = types.program.functions[function_key]
    return tuple(
        ("maker" if param.type.kind == "func" else "element") * _mentions_parameter(param.type)
        for param in function.params
    )


def _mentions_parameter(type_: Type) -> bool:
    return type_.kind == "param" or type_ == _ANY or any(map(_mentions_parameter, type_.args))

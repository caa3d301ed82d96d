"""What generic code does with its type arguments."""

from __future__ import annotations

from collections.abc import Sequence

from rules.symbols.types import Types, pointee
from rules.syntax.nodes import UNKNOWN, Template, Type, substitute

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
    if kind == "element":
        return parts[-1]
    return Type("slice" if kind == "collect" else "pointer", "", parts[:1])


def template_of(function_key: str, types: Types) -> Template | None:
    """With its names resolved."""
    function, source = types.program.functions[function_key]
    if (written := function.template) is None:
        return None
    parts = written.constraints, written.params, written.results
    return Template(*([types.program.resolve(type_, source) for type_ in part] for part in parts))


def instantiate(function_key: str, first: Type | None, args: Sequence[Type], types: Types) -> Type:
    """A function's signature at one call. `first` is its first type argument, if that is written.

    A parameter that can't be inferred stands for its constraint.
    """
    general, template = types.signature(function_key), template_of(function_key, types)
    if template is None:
        return general
    found = {0: first} if first else {}
    params = template.params
    if types.program.functions[function_key][0].variadic and args[len(params) - 1 :]:
        is_spread = len(args) == len(params) and types.shape(args[-1]) == "slice"
        params = params if is_spread else [*params[:-1], *params[-1].args]
    for param, arg in zip(params, args, strict=False):
        _infer(param, arg, found, types)
    for position, constraint in enumerate(template.constraints):
        _infer(constraint, found.get(position, UNKNOWN), found, types)
    fallback = tuple(found.get(n, UNKNOWN) for n in range(len(template.constraints)))
    chosen = (found.get(n) or substitute(c, fallback) for n, c in enumerate(template.constraints))
    return substitute(Type("func", "", tuple(template.results)), tuple(chosen))


def _infer(pattern: Type, given: Type, found: dict[int, Type], types: Types) -> None:
    if pattern.kind == "param":
        # All literals go by one basic type, and a dependency's results by made-up ones.
        if types.shape(pointee(given)) not in ("unknown", "basic", "foreign") or given.args:
            found.setdefault(int(pattern.name), given)
        return
    given = given if pattern.name == given.name else types.underlying(given)
    if (pattern.kind, pattern.name) == (given.kind, given.name):
        for inner, part in zip(pattern.args, given.args, strict=False):
            _infer(inner, part, found, types)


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

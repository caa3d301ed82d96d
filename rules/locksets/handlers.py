"""Recognises the functions that a server runs, once for each request and many at a time."""

from __future__ import annotations

from rules.ir.ops import Body, Call, Op
from rules.symbols.types import Types, pointee
from rules.syntax.nodes import Type


def serves_requests(body: Body, types: Types) -> bool:
    """It is given a request as a library passes one, or is a method of a gRPC service."""
    return takes_a_request(body, types) or _is_a_remote_procedure(body, types)


def takes_a_request(body: Body, types: Types) -> bool:
    return any(_is_a_request(type_, types) for type_ in body.param_types[body.is_method :])


def passes_a_request_on(op: Op, types: Types) -> bool:
    name = (op.callee.type.name if op.callee else op.name) if type(op) is Call else ""
    return ":" in name and "next_handlers" in types.catalog[name].traits


def _is_a_request(type_: Type, types: Types) -> bool:
    is_channel = type_.kind == "chan" and bool(type_.args)
    named = type_.args[0] if is_channel else pointee(type_)
    trait = "drained" if is_channel else "requests"
    return types.shape(named) == "foreign" and trait in types.catalog[named.name].traits


def _is_a_remote_procedure(body: Body, types: Types) -> bool:
    """Generated code makes a service embed a stub, whose methods it replaces."""
    match [pointee(type_).name for type_ in body.param_types], body.result_types:
        case [service, "context:Context", _], [Type(kind="pointer"), Type(name="error")]:
            fields = types.program.fields(service) if body.is_method and body.is_exported else ()
            stubs = (pointee(type_).name for field, type_ in fields if field.embedded)
            return any("service_stubs" in types.catalog[stub].traits for stub in stubs)
    return False

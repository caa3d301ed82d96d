"""Tells whether a call such as `io.Copy` or `Decode` works on a stream that can keep it waiting."""

from __future__ import annotations

from collections.abc import Iterator

from rules.ir.ops import STREAM_TOKEN, TYPE_TOKEN, Call, Value
from rules.pointers.values import ValueFlow
from rules.symbols.types import Types, pointee
from rules.syntax.nodes import Type


def transfer_kind(call: Call, values: ValueFlow) -> str | None:
    """The kind of wait, in the catalog's terms."""
    if call.dispatch == "static" or ":" not in call.name:
        return None
    for method, position in values.types.catalog.transfers(call.name):
        if 0 <= (index := position + call.has_receiver) < len(call.args):
            kinds = set(_kinds(values, call.args[index], method, is_receiver=position < 0))
            # Only if it is never anything else: any writer can be a connection somewhere.
            if kinds and "" not in kinds:
                return min(kinds)
    return None


def _kinds(values: ValueFlow, stream: Value, method: str, is_receiver: bool) -> Iterator[str]:
    """One for each thing that the stream can be, and empty text for a thing that does not wait."""
    types, own = values.types, pointee(stream.type).name
    pending, seen = [(own, stream.source)], set()
    while pending:
        type_name, source = pending.pop()
        if kind := _kind_of_type(types, type_name, method):
            yield kind
        elif not values.tokens(source):
            yield ""
        elif source not in seen:
            seen.add(source)
            for token in values.tokens(source):
                name, _, below = token[2:].partition("|")
                is_layer = (is_receiver and name == own) or _is_transparent(types, name)
                if token.startswith(STREAM_TOKEN):
                    pending.append((name, below))
                elif token.startswith(TYPE_TOKEN) and not is_layer:
                    yield _kind_of_type(types, name, method)


def _is_transparent(types: Types, type_name: str) -> bool:
    return "transparent" in types.catalog[type_name].traits


def _kind_of_type(types: Types, type_name: str, method: str) -> str:
    member = types.member(Type("named", type_name), method)
    if member is None or member.kind != "foreign":
        return ""
    return types.catalog[member.name].wait or ""

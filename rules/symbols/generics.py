"""Types the results of the generic functions that the catalog lists."""

from __future__ import annotations

from rules.symbols.types import Types, pointee
from rules.syntax.nodes import Type

SEQUENCES = ("iter:Seq", "iter:Seq2")


def result_type(kind: str, given: Type, types: Types) -> Type | None:
    if kind in ("same", "copy"):
        return None if given.kind == "unknown" else given
    parts = types.underlying(pointee(given)).args
    if not parts:
        return None
    if kind in ("keys", "values"):
        return Type("named", SEQUENCES[0], (parts[0 if kind == "keys" else -1],))
    return Type("slice" if kind == "collect" else "pointer", "", parts[:1])

"""Ways to store many like objects by column, so that `map` rebuilds them without a Python loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, chain
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

Tables = Mapping[str, Callable[[Any], Any]]
"""By name, what turns a shared object into its position, or a position into the object."""


class Column(Protocol):
    def store(self, objects: Sequence[Any], tables: Tables) -> Any: ...

    def load(self, stored: Any, tables: Tables) -> Iterable[Any]: ...


class Plain:
    def store(self, objects: Sequence[Any], tables: Tables) -> Any:
        return objects

    def load(self, stored: Any, tables: Tables) -> Any:
        return stored


class Shared(NamedTuple):
    """Objects that are kept in a table, and stand here as positions."""

    table: str

    def store(self, objects: Sequence[Any], tables: Tables) -> Any:
        return list(map(tables[self.table], objects))

    def load(self, stored: Any, tables: Tables) -> Iterable[Any]:
        return map(tables[self.table], stored)


class Several(NamedTuple):
    """Collections, laid end to end. A set is stored sorted, and a dict as its items."""

    kind: type[Any]
    member: Column

    def store(self, objects: Sequence[Any], tables: Tables) -> Any:
        members: Iterable[Iterable[Any]] = objects
        if self.kind not in (tuple, list):
            members = map(dict.items if self.kind is dict else sorted, objects)
        flat = list(chain.from_iterable(members))
        bounds = list(accumulate(map(len, objects), initial=0))
        return bounds, flat and self.member.store(flat, tables)

    def load(self, stored: Any, tables: Tables) -> Iterable[Any]:
        bounds, members = stored
        sliced = list if self.kind is list else tuple
        flat = sliced(members and self.member.load(members, tables))
        parts = map(flat.__getitem__, map(slice, bounds, bounds[1:]))
        return parts if self.kind is sliced else map(self.kind, parts)


class Tuples:
    def __init__(self, *parts: Column) -> None:
        self._parts = parts

    def store(self, objects: Sequence[Any], tables: Tables) -> Any:
        columns = zip(self._parts, zip(*objects, strict=True), strict=True)
        return [part.store(column, tables) for part, column in columns]

    def load(self, stored: Any, tables: Tables) -> Iterable[Any]:
        columns = zip(self._parts, stored, strict=True)
        return zip(*[part.load(column, tables) for part, column in columns], strict=True)


class Structs:
    """A field that `by_field` does not name is plain."""

    def __init__(self, kind: type[Any], by_field: Mapping[str, Column]) -> None:
        self.kind = kind
        self._fields = {name: by_field.get(name, Plain()) for name in kind.__struct_fields__}

    def store(self, objects: Sequence[Any], tables: Tables) -> Any:
        return [
            column.store(list(map(attrgetter(name), objects)), tables)
            for name, column in (self._fields.items() if objects else ())
        ]

    def load(self, stored: Any, tables: Tables) -> Iterable[Any]:
        if not stored:
            return ()
        columns = zip(self._fields.values(), stored, strict=True)
        return map(self.kind, *[column.load(values, tables) for column, values in columns])


class LeftOut(NamedTuple):
    """What closes a cycle. It is `placeholder` until the caller fills it in."""

    placeholder: object = None

    def store(self, objects: Sequence[Any], tables: Tables) -> Any:
        return len(objects)

    def load(self, stored: Any, tables: Tables) -> Any:
        return [self.placeholder] * stored

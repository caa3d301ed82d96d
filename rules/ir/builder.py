"""The graph under construction, and the bookkeeping that all of binding shares."""

from __future__ import annotations

from sys import intern

from rules.ir import ops
from rules.ir.ops import TYPE_TOKEN, Block, Body, Call, MemoryOp, Op, Path, Unit, Uses, Value
from rules.limits import MAX_PATH_STEPS
from rules.symbols.types import Types, pointee
from rules.syntax.nodes import Type

NO_VALUE = Value()


def extend(path: Path, *steps: str) -> Path:
    return path + steps if path and len(path) + len(steps) <= MAX_PATH_STEPS + 3 else ()


def _is_memory(path: Path) -> bool:
    return len(path) > 1 or (bool(path) and ":" in path[0])


def sources(value: Value, types: Types) -> tuple[str, ...]:
    """What a value puts into the place that it is stored in."""
    found = (value.source,) if value.source else ()
    named = pointee(value.type)
    if named.kind != "named":
        return found
    shape = types.shape(named)
    if shape == "foreign":
        if named is not value.type:
            return (*found, TYPE_TOKEN + named.name)
        is_stream = "streams" in types.catalog[named.name].traits
        return (*found, ops.STREAM_TOKEN + named.name) if is_stream else found
    if shape != "interface" and types.method_names(named.name):
        return (*found, TYPE_TOKEN + named.name)
    return found


class Builder:
    body: Body

    def __init__(self, types: Types, unit: Unit) -> None:
        self.types = types
        self.program = types.program
        self.unit = unit
        self.source = unit.source
        self.block = Block([], [])
        self.tests: tuple[tuple[ops.Test, bool], ...] = ()
        self.loop: ops.Loop | None = None
        self.in_branch = False
        self.variables: dict[str, Value] = {}
        self.wrapped: dict[str, str] = {}
        """The later value-flow node of each variable that has been given a wrapper of itself."""
        self.used: list[str | MemoryOp | Call] = []
        self.echoing: Uses = ()
        """The call whose condition is being bound in its caller's terms."""
        self._temporaries = 0
        self.has_local_mutex = False
        """From then on, locals are state that a lock can guard."""

    def resolve(self, written: Type) -> Type:
        return self.program.resolve(written, self.source)

    def temporary(self) -> str:
        self._temporaries += 1
        name = intern(f"%{self._temporaries}")
        self.body.locals[name] = None
        return name

    def emit(self, op: Op) -> None:
        self.block.ops.append(op)

    def take_uses(self) -> Uses:
        uses, self.used = tuple(self.used), []
        return uses

    def start(self, block: Block) -> None:
        block.index, block.tests, block.loop = len(self.body.blocks), self.tests, self.loop
        block.is_branch = self.in_branch
        self.body.blocks.append(block)
        self.block = block

    def link(self, target: Block, key: str = "", truth: bool = True) -> None:
        if self.block.index >= 0:
            self.block.exits.append((target, key, truth))
            target.index = max(target.index, _LINKED)

    def enter(self, block: Block) -> None:
        """Carries on in `block`; if nothing leads there, what follows is dead code."""
        if is_linked(block):
            self.start(block)
        else:
            self.stop()

    def stop(self) -> None:
        self.block = new_block()

    @property
    def alive(self) -> bool:
        return self.block.index >= 0

    def read(self, path: Path, line: int, aliased: int, *, counts: bool = False) -> None:
        if _is_memory(path):
            access = MemoryOp(line, path, False, aliased, self.echoing, counts=counts)
            self.block.ops.append(access)
            self.used.append(access)

    def write(
        self, path: Path, line: int, aliased: int, value: Value | None = None, uses: Uses = ()
    ) -> None:
        if _is_memory(path):
            self.emit(MemoryOp(line, path, True, aliased, uses, value))

    def access_local(self, name: str, line: int, value: Value | None = None) -> None:
        """A read, or a write of `value`."""
        if self.has_local_mutex and name.partition("'")[0] != "_":
            self.emit(MemoryOp(line, (name,), value is not None, 0, self.echoing, value))

    def read_elements(self, container: Value, line: int) -> None:
        if container.path:
            self.read(extend(container.path, "[]"), line, container.aliased)

    def write_elements(self, container: Value, line: int) -> None:
        self.write(extend(container.path, "[]"), line, container.aliased, None, tuple(self.used))

    def flow(self, value: Value, node: str, into: Type) -> None:
        if node and node[0] != "=" and self.types.carries(into):
            for source in sources(value, self.types):
                if source != node:
                    self.unit.flows.append((source, node))

    def note_store(self, path: Path, value: Value) -> None:
        shape = self.types.shape(pointee(value.type)) if path and value.path else ""
        if shape in ("struct", "interface") or (shape == "func" and path[-1][0] == "["):
            self.unit.stores.append((path, value))


_UNLINKED, _LINKED = -2, -1


def is_linked(block: Block) -> bool:
    """Something leads to a block that has not been started yet."""
    return block.index == _LINKED


def new_block() -> Block:
    return Block([], [], _UNLINKED)

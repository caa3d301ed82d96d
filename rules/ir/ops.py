"""A function as a control-flow graph of operations on access paths, with its types resolved.

A path starts at a root: a local, a package variable (`import/path:name`) or a temporary (`%3`).
Each further step is a qualified field (`import/path:Type.field`), an element (`[key]`, or `[]` if
the key is unknown), or a variable that a function value has captured (`^name`).

A value's `source` is a node of the value-flow graph, or a token, which starts with `=`.
"""

from __future__ import annotations

from msgspec import Struct

from rules.symbols.program import Source, short
from rules.syntax.nodes import UNKNOWN, Type

Path = tuple[str, ...]
Constant = int | float | str | bool | dict[str, float | None] | None

TYPE_TOKEN, FUNCTION_TOKEN, METHOD_TOKEN = "=T", "=F", "=B"
STREAM_TOKEN = "=S"
"""A reader or writer: the name of its type, then `|` and its source if it lies below a layer."""
MADE_TOKEN, ADDRESS_TOKEN, READER_TOKEN = "=M", "=A", "=R"
_TEARDOWNS = ("close", "stop", "shutdown")


class Value(Struct, eq=False, gc=False):
    type: Type = UNKNOWN
    path: Path = ()
    source: str = ""
    constant: Constant = None
    variable: str = ""
    """The local or temporary that holds exactly this value."""
    truth: bool | None = None
    """True or not nil; false or nil; unknown."""
    unread: bool = False
    """A field, element or package variable that has been named but not yet loaded."""
    aliased: int = 0
    """How many of the path's first steps were loaded earlier, into a local."""


class Op(Struct, eq=False, gc=False):
    line: int


class MemoryOp(Op):
    path: Path
    write: bool
    aliased: int = 0
    uses: Uses = ()
    value: Value | None = None
    inserts: bool = False


class Call(Op):
    """`dispatch` is static, method (by the receiver's dynamic type), value or foreign."""

    dispatch: str
    name: str
    text: str
    args: tuple[Value, ...]
    """With the receiver first, if `has_receiver`."""
    has_receiver: bool
    mode: str
    result: str
    uses: Uses
    callee: Value | None = None
    implicit: bool = False
    """Made by a formatting function on one of its arguments."""


class LockOp(Op):
    """`action` is lock, unlock or try."""

    action: str
    read: bool
    lock: Value
    text: str
    mode: str
    result: str


class ChannelOp(Op):
    """`action` is send, receive or close."""

    action: str
    channel: Value
    text: str
    mode: str = "now"


class Select(Op):
    cases: tuple[ChannelOp, ...]
    has_default: bool


class Assign(Op):
    variable: str
    value: Value
    uses: Uses
    rebinds: bool = True
    """False where the variable only may change, as its address is taken."""


class Alias(Op):
    """What is known about a call's result is known about the condition that it is."""

    key: str
    result: str


class Test(Op):
    uses: Uses
    key: str = ""
    """The condition, spelt so that two tests of one thing are equal. Empty if it has effects."""
    compares: bool = False
    """Two variable things are compared with each other."""
    nil_check: bool = False


class Return(Op):
    values: tuple[Value, ...]
    uses: Uses


class Jump(Op):
    keyword: str


class Copy(Op):
    """A value with a lock inside is copied."""

    type: Type
    how: str
    text: str


Uses = tuple[str | MemoryOp | Call, ...]
"""The variables, loads and calls that went into a value."""


class Loop(Struct, eq=False, gc=False):
    line: int
    end: int
    count: int | None
    outer: Loop | None


class Block(Struct, eq=False, gc=False):
    ops: list[Op]
    exits: list[tuple[Block, str, bool]]
    """Each next block, with the condition (if any) and its value on the way there."""
    index: int = -1
    tests: tuple[tuple[Test, bool], ...] = ()
    """The tests that decide whether this block runs, and how each came out."""
    loop: Loop | None = None


class Unit(Struct, eq=False):
    """A top-level function with its closures, which share one namespace."""

    key: str
    source: Source
    reassigned: frozenset[str]
    bodies: list[Body] = []
    made: dict[str, dict[str, Path]] = {}
    """Roots that are new objects, with what their fields were first set to."""
    results: dict[str, tuple[Call, int]] = {}
    assigned: dict[str, list[Path]] = {}
    """What the locals that are not plain aliases were set to."""
    names: dict[Path, str] = {}
    """What the function calls a call's result or an element."""
    flows: list[tuple[str, str]] = []
    """From a source into a node."""
    stores: list[tuple[Path, Value]] = []
    """Where pointers to structs are put."""
    capacities: dict[str, int | None] = {}
    """The buffer of each channel made here, by its token."""

    def node(self, path: Path) -> str:
        """The value-flow node of a path. Elements share their container's."""
        for step in reversed(path):
            if ":" in step and step[0] not in "[^":
                return step
        return f"{self.key}|{path[0]}"

    def spell(self, path: Path) -> str:
        named = next((n for n in range(len(path), 0, -1) if path[:n] in self.names), 1)
        root = self.names.get(path[:named], path[0])
        if root in self.results:
            root = self.results[root][0].text + "()"
        text = "…" if root[0] == "%" else short(root).partition("'")[0]
        for step in path[named:]:
            if step[0] != "^":
                text += "[…]" if step[0] == "[" else f".{step.rpartition('.')[2]}"
        return text


class Body(Struct, eq=False):
    key: str
    unit: Unit
    line: int
    end: int
    params: list[str]
    param_types: list[Type]
    result_types: list[Type] = []
    is_method: bool = False
    variadic: bool = False
    parent: Body | None = None
    blocks: list[Block] = []
    calls: list[Call] = []
    returns: list[Return] = []
    locals: set[str] = set()
    has_locks: bool = False

    @property
    def file(self) -> str:
        return self.unit.source.path

    @property
    def name(self) -> str:
        """A closure goes by the name of its top-level function."""
        return short(self.unit.key).partition("@")[0]

    @property
    def is_teardown(self) -> bool:
        """By then an object's other users have usually been stopped, in ways that can't be seen."""
        name = self.name.rpartition(".")[2].lower()
        return self.parent is None and name.removesuffix("internal") in _TEARDOWNS

    @property
    def is_test_support(self) -> bool:
        """Part of a mock or a helper for tests, which makes no promises under load."""
        source = self.unit.source
        is_named_so = any(word in self.name for word in ("ForTest", "forTest", "testHook"))
        return is_named_so or (source.is_test_double and "_test.go" not in source.path)

    def spell_line(self, line: int) -> str:
        """What a line does, which tells it from others as lines move."""
        words = []
        for block in self.blocks:
            if ops := [op for op in block.ops if op.line == line]:
                words += [getattr(op, "text", "") for op in ops]
                words += [test.key for test, _ in block.tests[-1:]]
        return " ".join(words)

    def receives(self, root: str) -> bool:
        """Whether a root comes from outside: a parameter, or a captured variable."""
        if root in self.params:
            return True
        return self.parent is not None and root not in self.locals and ":" not in root

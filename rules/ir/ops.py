"""A function as a control-flow graph of operations on access paths, with its types resolved.

A path starts at a root: a local, a package variable (`import/path:name`) or a temporary (`%3`).
Each further step is a qualified field (`import/path:Type.field`), an element (`[key]`, or `[]` if
the key is unknown), what a pointer points at (`[*]`), or a variable that a function value has
captured (`^name`).

A value's `source` is a node of the value-flow graph, or a token, which starts with `=`.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from operator import attrgetter

from msgspec import Struct

from rules.symbols.program import Source, short
from rules.symbols.types import pointee
from rules.syntax.nodes import UNKNOWN, Type

Path = tuple[str, ...]
Constant = int | float | str | bool | dict[str, float | None] | None

TYPE_TOKEN, FUNCTION_TOKEN, METHOD_TOKEN = "=T", "=F", "=B"
STREAM_TOKEN = "=S"
"""A reader or writer: the name of its type, then `|` and its source if it lies below a layer."""
MADE_TOKEN, ADDRESS_TOKEN, READER_TOKEN = "=M", "=A", "=R"
POINTEE = "[*]"
LIBRARY_NODE = "library"
"""The node for all fields and variables of dependencies."""
TIMERS = frozenset({"time:After", "time:Tick", "time:Timer.C", "time:Ticker.C"})
"""The types of the channels that the clock sends on."""
ONCE_ONLY = "sync:OnceFunc.Call"
"""The call that the result of `sync.OnceFunc`, `OnceValue` or `OnceValues` makes at most once."""
READ_SIDE = "sync:RWMutex.RLocker"
_OPS = attrgetter("ops")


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
    key_of: Path = ()
    """The map that a loop took this key from."""
    backed_by: Path = ()
    """The slice that `append` made this of, or the collection that an iterator has yet to read."""


class Op(Struct, eq=False, gc=False):
    line: int


class MemoryOp(Op):
    path: Path
    write: bool
    aliased: int = 0
    uses: Uses = ()
    value: Value | None = None
    inserts: bool = False
    atomic: bool = False
    counts: bool = False
    """It reads only how many elements there are."""

    @property
    def is_echo(self) -> bool:
        """It repeats a read that the call among its `uses` has made, so that a test can name it."""
        return bool(self.uses) and not self.write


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
    """Made by a library on one of its arguments, as `fmt` calls `String`."""


class LockOp(Op):
    """`action` is lock, unlock or try."""

    action: str
    read: bool
    lock: Value
    text: str
    mode: str
    result: str
    once: bool = False
    """The lock is a `sync.Once`, which is held while its function runs."""


class ChannelOp(Op):
    """`action` is send, receive or close."""

    action: str
    channel: Value
    text: str
    mode: str = "now"
    value: Value | None = None
    """What is sent."""


class Select(Op):
    cases: tuple[ChannelOp, ...]
    arms: tuple[int, ...]
    """For each case, the position of its arm among the block's exits."""
    has_default: bool


def type_identity(type_: Type) -> str:
    """How `Unit.identities` names a struct, or a pointer to one."""
    return TYPE_TOKEN + "*" * (type_.kind == "pointer") + pointee(type_).name


def is_sentinel(value: Value) -> bool:
    """A package's variable that is never nil and never replaced, such as an error."""
    is_variable = len(value.path) == 1 and ":" in value.path[0]
    return is_variable and value.truth is True and (value.unread or not value.source)


def communications(op: Op) -> tuple[ChannelOp, ...]:
    """A channel operation itself, or the cases of a `select`."""
    return op.cases if type(op) is Select else (op,) if type(op) is ChannelOp else ()


def values_given(op: Op) -> list[Value]:
    """What it returns, passes, stores or sends."""
    values = *getattr(op, "values", ()), *getattr(op, "args", ()), getattr(op, "value", None)
    return [value for value in values if value]


def echoed_helpers(op: Op | str) -> list[str]:
    """The key of the method that has really made a read, if this only repeats that."""
    uses = op.uses if type(op) is MemoryOp and op.is_echo else ()
    return [use.name for use in uses if type(use) is Call]


class Assign(Op):
    variable: str
    value: Value
    uses: Uses
    rebinds: bool = True
    """False where the variable only may change, as its address is taken."""
    condition: str = ""
    """The key of the condition that the value is, as in `ok := p != nil`."""
    is_negated: bool = False


class Alias(Op):
    """What is known about a call's result is known about the condition that it is."""

    key: str
    result: str
    is_negated: bool = False


class Test(Op):
    uses: Uses
    key: str = ""
    """The condition, spelt so that two tests of one thing are equal. Empty if it has effects."""
    compares: bool = False
    """Two variable things are compared with each other."""
    nil_check: bool = False
    against_zero: str = ""
    """How something compares with 0 when the key is true."""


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
    path: Path = ()


Uses = tuple[str | MemoryOp | Call, ...]
"""The variables, loads and calls that went into a value."""


class Loop(Struct, eq=False, gc=False):
    line: int
    end: int
    count: int | None
    outer: Loop | None
    counted_by: str = ""
    """The parameter that is its number of turns."""


class Block(Struct, eq=False, gc=False):
    ops: list[Op]
    exits: list[tuple[Block, str, bool]]
    """Each next block, with the condition (if any) and its value on the way there."""
    index: int = -1
    tests: tuple[tuple[Test, bool], ...] = ()
    """The tests that decide whether this block runs, and how each came out."""
    loop: Loop | None = None
    is_branch: bool = False
    """It lies inside an `if` or a case, and not merely after an early return or a nil check."""


class Unit(Struct, eq=False):
    """A top-level function with its closures, which share one namespace."""

    key: str
    source: Source
    reassigned: frozenset[str]
    bodies: list[Body] = []
    made: dict[str, dict[str, Path]] = {}
    """Roots that are new objects, with what their fields were first set to."""
    literals: dict[Path, int] = {}
    """The fields of new objects that are first set to `true`, `false` or a named number."""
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
    comparisons: dict[str, tuple[str, str, Constant]] = {}
    """By key, each comparison with a constant: the other side's key, the sign, the constant."""
    identities: dict[str, tuple[str, str]] = {}
    """By key, each test of a local's dynamic type or for a sentinel error: both their names."""
    maps: tuple[str, ...] = ()
    """The roots of the local maps."""
    unboxed: dict[Path, str] = {}
    """Paths to an `any` that the function asserts to hold a pointer, with the type pointed at."""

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
        text = "…" if root[0] in "%?!" else short(root).partition("'")[0]
        text = "…" if text == "_" else text
        for step in path[named:]:
            if step[0] != "^" and step != POINTEE:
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
    locals: dict[str, None] = {}
    """As a set, they would take three times the memory."""
    has_locks: bool = False

    @property
    def file(self) -> str:
        return self.unit.source.path

    @property
    def name(self) -> str:
        """A closure goes by the name of its top-level function, or of the variable that it sets."""
        return self.stored_name.removeprefix("init.")

    @property
    def stored_name(self) -> str:
        """The name in fingerprints and JSON, where a variable's initializer is `init.variable`."""
        return short(self.unit.key).partition("@")[0]

    @property
    def is_exported(self) -> bool:
        holder, _, name = self.stored_name.rpartition(".")
        return self.parent is None and holder != "init" and name[:1].isupper()

    @property
    def is_importable(self) -> bool:
        """Go lets another module import its package."""
        source = self.unit.source
        return source.file.package != "main" and "internal" not in source.path.split("/")[:-1]

    @property
    def is_test_support(self) -> bool:
        """Part of a test double, which makes no promises under load."""
        return self.unit.source.is_test_double and not self.file.endswith("_test.go")

    @property
    def is_returned(self) -> bool:
        """It is a closure that its maker returns."""
        ends = self.parent.returns if self.parent else ()
        return any(value.source[2:] == self.key for end in ends for value in end.values)

    def successful_returns(self) -> list[Return]:
        """Those with a nil error. All of them if it has no error, or none is plainly nil."""
        can_fail = [type_.name for type_ in self.result_types[-1:]] == ["error"]
        ends = [end for end in self.returns if any(v.truth is False for v in end.values[-1:])]
        return ends if can_fail and ends else self.returns

    def called_on_the_spot(self) -> list[Block]:
        """Where its maker calls it, if it is the closure in `func() { … }()`."""
        return [
            block
            for block in (self.parent.blocks if self.parent else ())
            for op in block.ops
            if type(op) is Call and (op.text, op.mode) == ("func", "now")
            if op.callee and op.callee.source[2:] == self.key
        ]

    def ops(self) -> Iterator[Op]:
        return chain.from_iterable(map(_OPS, self.blocks))

    def spell_lines(self) -> dict[int, str]:
        """What each line does, which tells it from others as lines move."""
        words: dict[int, list[str]] = {}
        for block in self.blocks:
            for op in block.ops:
                words.setdefault(op.line, []).append(getattr(op, "text", ""))
            for line in {op.line for op in block.ops} if block.tests else ():
                test, truth = block.tests[-1]
                words[line].append(test.key if truth else f"not {test.key}")
        return {line: " ".join(found) for line, found in words.items()}

    def receives(self, root: str) -> bool:
        """Whether a root comes from outside: a parameter, or a captured variable."""
        if root in self.params:
            return True
        return self.parent is not None and root not in self.locals and ":" not in root

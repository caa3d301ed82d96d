"""A Go file as plain data. It depends on the file's bytes alone, so it caches by blob id.

Scopes are already resolved: each local has a name that is unique within its top-level function,
closures included, and blocks are flattened.
"""

from __future__ import annotations

import typing

from msgspec import Struct

TypeKind = typing.Literal[
    "named", "imported", "param", "pointer", "slice", "array", "map", "chan", "func", "unknown"
]


class Type(Struct, frozen=True, cache_hash=True, array_like=True, gc=False):
    """`args` holds type arguments, the element (a map: key and element) or a function's results.

    Once resolved, a named type's name is `import/path:Name` and nothing is `imported`.
    """

    kind: TypeKind
    name: str = ""
    args: tuple[Type, ...] = ()


UNKNOWN = Type("unknown")


def names_in(type_: Type) -> list[str]:
    inner = [name for arg in type_.args for name in names_in(arg)]
    return [type_.name, *inner] if type_.name else inner


def has_parameters(type_: Type) -> bool:
    return type_.kind == "param" or any(map(has_parameters, type_.args))


def substitute(type_: Type, args: tuple[Type, ...]) -> Type:
    """Puts type arguments in place of the parameters."""
    if not args:
        return type_
    if type_.kind == "param":
        return args[int(type_.name)] if int(type_.name) < len(args) else UNKNOWN
    return Type(type_.kind, type_.name, tuple(substitute(arg, args) for arg in type_.args))


class Node(Struct, array_like=True, tag_field="node", gc=False):
    pass


class Local(Node):
    name: str


class Name(Node):
    """A package-level, imported or predeclared name."""

    name: str
    line: int


class Literal(Node):
    value: int | float | str | bool | None


class Selector(Node):
    base: Expr
    name: str
    line: int


class Index(Node):
    base: Expr
    index: Expr
    line: int


class Slice(Node):
    base: Expr
    bounds: list[Expr]


class Call(Node):
    function: Expr
    args: list[Expr]
    line: int


class Unary(Node):
    operator: str
    operand: Expr
    line: int


class Binary(Node):
    operator: str
    left: Expr
    right: Expr


class Composite(Node):
    type: Type | None
    keys: list[str]
    """Empty where an element has no name for a key."""
    values: list[Expr]
    line: int


class Closure(Node):
    function: Function


class Assertion(Node):
    operand: Expr
    type: Type


class TypeName(Node):
    type: Type


Expr = (
    Local
    | Name
    | Literal
    | Selector
    | Index
    | Slice
    | Call
    | Unary
    | Binary
    | Composite
    | Closure
    | Assertion
    | TypeName
)


class Evaluate(Node):
    value: Expr
    mode: str = "now"
    """now, go or defer."""


class Assign(Node):
    targets: list[Expr]
    values: list[Expr]
    line: int
    updates: bool = False
    """As in `x += 1`: the target is read too."""
    type: Type | None = None


class Send(Node):
    channel: Expr
    value: Expr
    line: int


class Return(Node):
    values: list[Expr]
    line: int


class If(Node):
    condition: Expr
    then: list[Stmt]
    otherwise: list[Stmt]
    line: int


class For(Node):
    condition: Expr | None
    post: list[Stmt]
    body: list[Stmt]
    line: int
    end: int
    start: Expr | None = None
    """The counter's first value, in a loop that counts by one."""
    step: int = 0
    label: str = ""
    declares: list[str] = []
    """The variables of which each turn gets a copy."""


class Range(Node):
    targets: list[Expr]
    over: Expr
    body: list[Stmt]
    line: int
    end: int
    label: str = ""


class Case(Struct, array_like=True, gc=False):
    """The default case has no `values` in a switch, and no `first` in a select."""

    values: list[Expr]
    body: list[Stmt]
    line: int
    first: Stmt | None = None
    """A select's communication, or the binding of a type switch's variable."""


class Switch(Node):
    subject: Expr | None
    cases: list[Case]
    label: str = ""


class Select(Node):
    cases: list[Case]
    line: int
    label: str = ""


class Jump(Node):
    keyword: str
    label: str
    line: int


class Label(Node):
    name: str


Stmt = Evaluate | Assign | Send | Return | If | For | Range | Switch | Select | Jump | Label


class Variable(Struct, array_like=True, gc=False):
    name: str
    type: Type


class Template(Struct, array_like=True, gc=False):
    """A generic function's signature, with its type parameters left in."""

    constraints: list[Type]
    params: list[Type]
    results: list[Type]


class Function(Struct, array_like=True, gc=False):
    name: str
    params: list[Variable]
    """The receiver, if there is one, comes first."""
    results: list[Variable]
    line: int
    end: int
    body: list[Stmt] | None = None
    """A top-level function's is in `File.bodies`."""
    receiver: str = ""
    variadic: bool = False
    reassigned: list[str] = []
    """Locals that are given a value more than once. Top-level functions only."""
    stored: list[str] = []
    """Names of the fields that are assigned. Top-level functions only."""
    checksum: int = 0
    """Of its text. Top-level functions only."""
    relays: list[str] = []
    """`["mu", "Lock"]` for a method that takes nothing, and does nothing but `r.mu.Lock()`."""
    hands_back: list[str] = []
    """`["mu", "Unlock"]` if it then returns `r.mu.Unlock`, or a closure that only calls that."""
    asks: Expr | None = None
    """The condition that a method returns, if it only looks at fields and atomics."""
    template: Template | None = None


class Field(Struct, array_like=True, gc=False):
    name: str
    type: Type
    embedded: bool
    line: int
    has_parameters: bool = False
    is_omitted: bool = False
    """Its tag keeps it out of an encoding, as `json:"-"` does."""


class TypeDecl(Struct, array_like=True, gc=False):
    """`kind` is struct, interface, alias or defined. An interface's methods are its fields."""

    name: str
    kind: str
    line: int
    fields: list[Field] = []
    underlying: Type = UNKNOWN


class Global(Struct, array_like=True, gc=False):
    name: str
    type: Type | None
    value: Expr | None
    """Without the elements of tables and the bodies of closures."""
    constant: bool
    line: int
    iota: int = 0
    result: int | None = None
    """Which one it gets, if `value` is a call with several."""


class Comment(Struct, array_like=True, gc=False):
    """Adjacent comment lines, without their slashes."""

    line: int
    lines: list[str]
    trailing: bool
    covers: tuple[int, int]
    """The lines of the statement or declaration that the comment is about."""


class File(Struct, array_like=True, gc=False):
    package: str = ""
    constraint: str = ""
    generated: bool = False
    imports: list[tuple[str, str]] = []
    """Alias (or nothing) and path."""
    types: list[TypeDecl] = []
    globals: list[Global] = []
    functions: list[Function] = []
    comments: list[Comment] = []
    assigned: list[str] = []
    """Package variables that this file assigns or takes the address of: `name` or `pkg.name`."""
    problems: list[str] = []
    size: int = 0
    mentions: str = ""
    """The names that it uses, apart from locals, with spaces between.

    `{Name` stands for the order of a type's fields, on which a literal without keys relies.
    """
    bodies: bytes = b""
    """One for each function, compressed, since only a file that has to be bound needs them."""


def spell(expr: Expr) -> str:
    """An expression roughly as the source has it, without arguments."""
    match expr:
        case Local(name):
            return name.partition("'")[0]
        case Name(name):
            return name
        case Selector(base, name):
            return f"{spell(base)}.{name}"
        case Index(base, Local() | Name() as index):
            return f"{spell(base)}[{spell(index)}]"
        case Index(base):
            return f"{spell(base)}[…]"
        case Call(function):
            return f"{spell(function)}()"
        case Unary(_, inner) | Assertion(inner) | Slice(inner):
            return spell(inner)
        case Closure():
            return "func"
    return "…"

"""The ways to remove or weaken one function's lock, as edits that move no line."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypedDict

import tree_sitter_go
from tree_sitter import Language, Node, Parser

GO = Language(tree_sitter_go.language())
METHODS = {b"Lock", b"Unlock", b"RLock", b"RUnlock"}


class Edit(TypedDict, total=False):
    """`delete` a range of bytes, make a `read` lock's method of it, or `copy` it `to` an offset."""

    do: str
    start: int
    end: int
    to: int


@dataclass(frozen=True)
class Mutation:
    file: str
    function: str
    lines: tuple[int, int]
    line: int
    kind: str
    edits: list[Edit]
    statements: list[tuple[int, int]]
    """The range of the lock statement that each edit belongs to."""


@dataclass(frozen=True)
class LockCall:
    statement: Node
    call: Node
    lock: bytes
    method: Node


def apply(source: bytes, edits: Iterable[Edit]) -> bytes:
    return splice(source, (replacement(source, edit) for edit in edits))


def replacement(source: bytes, edit: Edit) -> tuple[int, int, bytes]:
    start, end = edit["start"], edit["end"]
    if edit["do"] == "copy":
        return edit["to"], edit["to"], source[start:end] + b"; "
    return start, end, b"R" + source[start:end] if edit["do"] == "read" else b""


def splice(source: bytes, replacements: Iterable[tuple[int, int, bytes]]) -> bytes:
    for start, end, text in sorted(replacements, reverse=True):
        source = source[:start] + text + source[end:]
    return source


def mutations(sources: dict[str, bytes]) -> Iterator[Mutation]:
    """All those of one package, given its files by name."""
    uses = [
        (file, function, calls)
        for file, source in sources.items()
        if b"Lock()" in source
        for function in Parser(GO).parse(source).root_node.named_children
        if function.type in ("function_declaration", "method_declaration")
        for calls in _calls_by_lock(function)
    ]
    # Without types, a lock is known to have a read side only if the package takes it.
    shared = {
        _identity(function, calls[0].lock)
        for _, function, calls in uses
        if any(call.method.text == b"RLock" for call in calls)
    }
    for file, function, calls in uses:
        methods = {call.method.text for call in calls}
        if not (methods >= {b"Lock", b"Unlock"} or methods >= {b"RLock", b"RUnlock"}):
            continue
        kinds = {"remove": [(call, _edit("delete", call.statement)) for call in calls]}
        if methods == {b"Lock", b"Unlock"} and _identity(function, calls[0].lock) in shared:
            kinds["downgrade"] = [(call, _edit("read", call.method)) for call in calls]
        if last := _last_guarded_statement(function, calls):
            unlock = calls[1]
            early = _edit("copy", unlock.call) | {"to": last.start_byte}
            kinds["narrow"] = [(unlock, _edit("delete", unlock.statement)), (unlock, early)]
        for kind, edits in kinds.items():
            yield Mutation(
                file,
                function.child_by_field_name("name").text.decode(),
                (function.start_point[0] + 1, function.end_point[0] + 1),
                calls[0].statement.start_point[0] + 1,
                kind,
                [edit for _, edit in edits],
                [call.statement.byte_range for call, _ in edits],
            )


def _edit(do: str, node: Node) -> Edit:
    return {"do": do, "start": node.start_byte, "end": node.end_byte}


def _descendants(node: Node) -> Iterator[Node]:
    yield node
    for child in node.named_children:
        yield from _descendants(child)


def _calls_by_lock(function: Node) -> Iterable[list[LockCall]]:
    found = defaultdict(list)
    for node in _descendants(function):
        if node.type not in ("expression_statement", "defer_statement"):
            continue
        call = node.named_children[0]
        callee = call.child_by_field_name("function")
        if node.parent.type != "statement_list" or not callee or not call.text.endswith(b"()"):
            continue
        method = callee.child_by_field_name("field")
        if method and method.text in METHODS:
            lock = callee.child_by_field_name("operand").text
            found[lock].append(LockCall(node, call, lock, method))
    return found.values()


def _identity(function: Node, lock: bytes) -> bytes:
    """The lock's spelling, with the receiver's type in place of its name."""
    receiver = function.child_by_field_name("receiver")
    name, _, type_ = receiver.text.strip(b"()").partition(b" ") if receiver else (b"", b"", b"")
    root, dot, rest = lock.partition(b".")
    return type_ + dot + rest if root == name else lock


def _last_guarded_statement(function: Node, calls: list[LockCall]) -> Node | None:
    """What a deferred unlock can be moved in front of, leaving no exit with the lock held."""
    if len(calls) != 2 or calls[1].statement.type != "defer_statement":
        return None
    unlock = calls[1].statement
    if unlock.parent.parent.parent != function:
        return None
    after = [
        node
        for node in unlock.parent.named_children
        if node.start_byte > unlock.start_byte and node.type != "comment"
    ]
    leaves = any(n.type == "return_statement" for node in after[:-1] for n in _descendants(node))
    return after[-1] if len(after) > 1 and not leaves else None

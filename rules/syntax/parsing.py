"""Parses Go, working around the gaps of the grammar."""

from __future__ import annotations

import re
from collections.abc import Iterator

import tree_sitter_go
from tree_sitter import Language, Node, Parser, Range

GO = Language(tree_sitter_go.language())
_COMMENT = GO.id_for_node_kind("comment", True)

# The grammar wants a type after `new(` and `make(`, but Go 1.26 allows a value, and both names can
# be shadowed. A name of the same length makes an ordinary call of it and keeps every offset.
_BUILTIN_CALL = re.compile(
    rb"\b(new|make)\((?!\s*(?:\[|map\[|chan\b|<-|func\b|struct\b|interface\b))"
)
DISGUISED = {"neW": "new", "makE": "make"}
_ONE_LINE_GROUP = re.compile(rb"^([ \t]*(?:const|var|type)[ \t]*\([^\n]*[^;\s])[ \t]*\)", re.M)
_GENERIC_METHOD = re.compile(rb"^(func[ \t]*\([^()\n]*\)[ \t]*\w+)\[[^\n]*?\]\(", re.M)


def parse(source: bytes) -> Node:
    source = source.removeprefix(b"\xef\xbb\xbf").replace(b"\f", b" ") + b"\n"
    root = Parser(GO).parse(source).root_node
    if not root.has_error:
        return root
    source = source.decode(errors="replace").encode()
    source = _BUILTIN_CALL.sub(lambda call: call[1][:-1] + call[1][-1:].upper() + b"(", source)
    source = _ONE_LINE_GROUP.sub(rb"\1;)", source)
    source = _GENERIC_METHOD.sub(rb"\1(", source)
    return Parser(GO).parse(source).root_node


_DECLARATION_START = re.compile(rb"^(?=(?:func|type|var|const|import)\b)", re.M)


def declarations(root: Node) -> Iterator[Node]:
    """Top-level nodes. A broken file is parsed a declaration at a time, so damage stays local."""
    if not root.has_error:
        yield from parts(root)
        return
    source = b"\n" * root.start_point[0] + (root.text or b"") + b"\n"
    row = start = 0
    for chunk in _DECLARATION_START.split(source):
        end, last_row = start + len(chunk), row + chunk.count(b"\n")
        parser = Parser(GO, included_ranges=[Range((row, 0), (last_row, 0), start, end)])
        yield from parts(parser.parse(source).root_node)
        row, start = last_row, end


def text(node: Node | None) -> str:
    return (node.text or b"").decode("utf-8", "replace") if node else ""


def line(node: Node) -> int:
    return node.start_point[0] + 1


def end_line(node: Node) -> int:
    return node.end_point[0] + 1


def parts(node: Node | None) -> list[Node]:
    """The named children, without comments."""
    return [part for part in node.named_children if part.kind_id != _COMMENT] if node else []

"""Keeps the comments that can matter: lock contracts, annotations, ignores and ticket keys."""

from __future__ import annotations

import re

from tree_sitter import Node

from rules.syntax.nodes import Comment
from rules.syntax.parsing import end_line, line, text

_OF_INTEREST = re.compile(
    rb"/[/*][^\n]*?(?=[A-Zbfhlmns])(?:[Ll]ock|LOCK|[Hh][eo]ld|[Mm]utex|[Ss]afe"
    rb"|be (?:called|used)|[Ff]or test|[A-Z][A-Z]-\d|nolint)"
)
_CONTAINERS = {
    "source_file",
    "statement_list",
    "block",
    "field_declaration_list",
    "var_spec_list",
    "interface_type",
    "expression_switch_statement",
    "type_switch_statement",
    "select_statement",
}


def comments(root: Node) -> list[Comment]:
    source, offset = root.text or b"", root.start_byte
    found: list[Comment] = []
    done = 0
    for match in _OF_INTEREST.finditer(source):
        end = offset + match.end()
        node = root.descendant_for_byte_range(end - 1, end) if end > done else None
        if node is None or node.type != "comment":
            continue
        trailing = _is_trailing(node, source, offset)
        group = [node] if trailing else _group(root, node, source, offset)
        done = group[-1].end_byte
        lines = [_bare(row) for member in group for row in text(member).split("\n")]
        subject = _subject(root, group[-1], source, offset, trailing)
        covers = (line(subject), end_line(subject)) if subject else (line(node), line(node))
        found.append(Comment(line(group[0]), lines, trailing, covers))
    return found


def _bare(row: str) -> str:
    return row.strip().removeprefix("//").removeprefix("/*").removesuffix("*/").strip()


def _is_trailing(node: Node, source: bytes, offset: int) -> bool:
    start = node.start_byte - offset
    return bool(source[start - node.start_point[1] : start].strip())


def _first_on_line(root: Node, source: bytes, offset: int, position: int) -> Node | None:
    """The first token of the line that holds `position`."""
    start = source.rfind(b"\n", 0, position) + 1
    end = source.find(b"\n", start)
    row = source[start : end if end >= 0 else len(source)]
    start += offset + len(row) - len(row.lstrip())
    return root.descendant_for_byte_range(start, start + 1) if row.strip() else None


def _next_line(root: Node, node: Node, source: bytes, offset: int) -> Node | None:
    position = source.find(b"\n", node.end_byte - offset) + 1
    return _first_on_line(root, source, offset, position) if position else None


def _group(root: Node, node: Node, source: bytes, offset: int) -> list[Node]:
    group = [node]
    while (position := group[0].start_byte - offset - group[0].start_point[1] - 1) > 0:
        above = _first_on_line(root, source, offset, position)
        if above is None or above.type != "comment":
            break
        group.insert(0, above)
    while (below := _next_line(root, group[-1], source, offset)) and below.type == "comment":
        group.append(below)
    return group


def _subject(root: Node, last: Node, source: bytes, offset: int, trailing: bool) -> Node | None:
    if trailing:
        node = _first_on_line(root, source, offset, last.start_byte - offset)
    else:
        node = _next_line(root, last, source, offset)
    while node and (parent := node.parent) and parent.type not in _CONTAINERS:
        if line(parent) != line(node):
            break
        node = parent
    return node

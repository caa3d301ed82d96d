"""Declarations as they are written, with their positions and comments, for editing them."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tree_sitter import Node

from rules.syntax.parsing import parse


@dataclass(eq=False, slots=True)
class Element:
    """`kind` and `role` are the grammar's names for the node, and for its place in its parent.

    Lines count from 1, and columns are characters from 0. A block or a case holds its statements
    directly, each in the role `statement`.
    """

    kind: str
    role: str
    line: int
    column: int
    end_line: int
    end_column: int
    rows: Sequence[str] = field(repr=False)
    parent: Element | None = field(repr=False)
    children: list[Element] = field(default_factory=list, repr=False)

    @property
    def text(self) -> str:
        rows = list(self.rows[self.line - 1 : self.end_line])
        rows[-1] = rows[-1][: self.end_column]
        return "\n".join(rows)[self.column :]

    @property
    def lines(self) -> range:
        return range(self.line, self.end_line + 1)

    @property
    def parts(self) -> list[Element]:
        return [child for child in self.children if child.kind != "comment"]

    @property
    def statements(self) -> list[Element]:
        return [child for child in self.parts if child.role == "statement"]

    def child(self, role: str) -> Element | None:
        return next((child for child in self.children if child.role == role), None)

    def walk(self, *, into_closures: bool = True) -> Iterator[Element]:
        """Itself first, then all that it holds, in source order."""
        pending = [self]
        while pending:
            yield (element := pending.pop())
            if into_closures or element is self or element.kind != "func_literal":
                pending += reversed(element.children)

    def ancestors(self) -> Iterator[Element]:
        element = self.parent
        while element:
            yield element
            element = element.parent


class ConcreteFile:
    """`rows` are the file's lines, without their endings. What does not parse is left out."""

    def __init__(self, rows: Sequence[str]) -> None:
        self._rows = [*rows, "", ""]
        root = parse(_encoded("\n".join(rows)))
        self._nodes = [node for node in root.named_children if not node.has_error]
        self._converted: dict[int, Element] = {}

    def declarations(self, *kinds: str) -> list[Element]:
        nodes = (node for node in self._nodes if not kinds or node.type in kinds)
        return list(map(self._declaration, nodes))

    def on_line(self, line: int) -> list[Element]:
        """The declarations and top-level comments that lie on a line."""
        first = bisect_left(self._nodes, line - 1, key=lambda node: node.end_point[0])
        last = bisect_left(self._nodes, line, key=lambda node: node.start_point[0])
        return list(map(self._declaration, self._nodes[first:last]))

    def _declaration(self, node: Node) -> Element:
        if node.id not in self._converted:
            self._converted[node.id] = self._element(node, "", None)
        return self._converted[node.id]

    def _element(self, node: Node, role: str, parent: Element | None) -> Element:
        start, end = self._place(*node.start_point), self._place(*node.end_point)
        role = "" if node.type == "comment" else role
        element = Element(node.type, role, *start, *end, self._rows, parent)
        for index, child in enumerate(node.named_children):
            if child.type == "statement_list":
                inner = child.named_children
                element.children += (self._element(n, "statement", element) for n in inner)
            else:
                named = node.field_name_for_named_child(index) or ""
                element.children.append(self._element(child, named, element))
        return element

    def _place(self, row: int, offset: int) -> tuple[int, int]:
        text = self._rows[row]
        is_plain = text.isascii()
        return row + 1, offset if is_plain else len(_encoded(text)[:offset].decode(errors="ignore"))


def _encoded(text: str) -> bytes:
    """A byte that was not UTF-8 becomes `?`, and so stays one column."""
    return text.encode(errors="replace")

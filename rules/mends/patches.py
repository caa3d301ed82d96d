"""Collects changes to a Go file's lines, and keeps the layout that gofmt would give them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from rules.report import Edit, Mend
from rules.syntax.concrete import ConcreteFile, Element

FUNCTIONS = ("function_declaration", "method_declaration", "func_literal")
_LINES_WORTH_JOINING = 20


class NotMechanical(Exception):
    """The code has a shape for which this mend is not certain."""


class GoSource:
    def __init__(self, path: str, content: bytes) -> None:
        text = content.decode(errors="surrogateescape")
        self.path = path
        self.rows = [row.removesuffix("\r") for row in text.split("\n")]
        self.newline = "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"
        self.syntax = ConcreteFile(self.rows)
        self.aligned_end = cache(self._aligned_end)

    def elements(self, line: int) -> Iterator[Element]:
        """All that lie on a line, outermost first."""
        pending = self.syntax.on_line(line)[::-1]
        while pending:
            yield (element := pending.pop())
            pending += (child for child in reversed(element.children) if line in child.lines)

    def indent(self, line: int) -> str:
        row = self.rows[line - 1]
        return row[: len(row) - len(row.lstrip())]

    def comment(self, line: int) -> Element | None:
        """The one that ends a line."""
        if not 0 < line <= len(self.rows):
            return None
        end = len(self.rows[line - 1].rstrip())
        comments = (each for each in self.elements(line) if each.kind == "comment")
        return next((c for c in comments if c.line == c.end_line and c.end_column >= end), None)

    def is_only_comment(self, line: int) -> bool:
        comment = self.comment(line)
        return comment is not None and comment.column == len(self.indent(line))

    def require_own_lines(self, statement: Element) -> None:
        comment = self.comment(statement.end_line)
        end = comment.column if comment else None
        rest = self.rows[statement.end_line - 1][statement.end_column : end]
        if statement.column != len(self.indent(statement.line)) or rest.strip():
            raise NotMechanical

    def _aligned_end(self, line: int) -> str:
        """What gofmt lines up with the lines around: a short function's body, or a comment."""
        if not 0 < line <= len(self.rows):
            return ""
        for function in self.syntax.on_line(line):
            if function.line == function.end_line and (body := function.child("body")):
                return self.rows[line - 1][body.column :]
        comment = self.comment(line)
        return comment.text if comment and not self.is_only_comment(line) else ""


@dataclass
class _Row:
    text: str
    line: int
    """The original line that it is, or stands beside."""
    is_added: bool = False


class Patch:
    def __init__(self, source: GoSource) -> None:
        self.source = source
        self._before: dict[int, list[str]] = {}
        self._after: dict[int, list[str]] = {}
        self._replaced: dict[int, list[tuple[int, int, str]]] = {}
        self._deleted: set[int] = set()
        self._apart: list[Edit] = []

    def before(self, statement: Element, *texts: str, above_comments: bool = False) -> None:
        line = statement.line
        while above_comments and self.source.is_only_comment(line - 1):
            line -= 1
        self._before.setdefault(line, []).extend(self._indented(statement, texts))

    def after(self, statement: Element, *texts: str) -> None:
        self._after.setdefault(statement.end_line, []).extend(self._indented(statement, texts))

    def replace(self, element: Element, text: str, *, from_column: int | None = None) -> None:
        if element.line != element.end_line:
            raise NotMechanical
        start = element.column if from_column is None else from_column
        self._replaced.setdefault(element.line, []).append((start, element.end_column, text))

    def delete(self, statement: Element) -> None:
        """A comment beside it stays."""
        self.source.require_own_lines(statement)
        line, rows = statement.line, self.source.rows
        self._deleted.update(statement.lines)
        if comment := self.source.comment(statement.end_line):
            self.after(statement, comment.text)
        elif not rows[statement.end_line].strip() and rows[line - 2].strip()[-1:] in ("", "{"):
            self._deleted.add(statement.end_line + 1)

    def elsewhere(self, line: int, removed: int, *added: str) -> None:
        """An edit that stays one of its own, so that several mends can share it."""
        old = tuple(self.source.rows[line - 1 : line - 1 + removed])
        self._apart.append(Edit(self.source.path, line, old, added))

    def mend(self, title: str) -> Mend:
        changed = {*self._before, *self._after, *self._replaced, *self._deleted}
        if not changed:
            raise NotMechanical
        lines = self._affected_lines(changed)
        rows = self._rows(lines)
        self._align(rows, changed)
        becomes: dict[int, list[str]] = {line: [] for line in lines}
        for row in rows:
            becomes[row.line].append(row.text)
        spans: list[list[int]] = []
        for line in lines:
            if becomes[line] == [self.source.rows[line - 1]]:
                continue
            if spans and line - spans[-1][1] <= _LINES_WORTH_JOINING:
                spans[-1][1] = line
            else:
                spans.append([line, line])
        edits = [
            Edit(
                self.source.path,
                first,
                tuple(self.source.rows[first - 1 : last]),
                tuple(text for line in range(first, last + 1) for text in becomes[line]),
            )
            for first, last in spans
        ]
        if not edits:
            raise NotMechanical
        return Mend(title, tuple(sorted({*self._apart, *edits})), self.source.newline)

    def _indented(self, statement: Element, texts: tuple[str, ...]) -> list[str]:
        self.source.require_own_lines(statement)
        # A label stands further out than its statement.
        line = statement.parts[-1].line if statement.kind == "labeled_statement" else statement.line
        return [self.source.indent(line) + text for text in texts]

    def _affected_lines(self, changed: set[int]) -> range:
        """From the first change to the last, and the lines that are lined up with those."""
        first, last = min(changed), min(max(changed), len(self.source.rows))
        while self.source.aligned_end(first - 1):
            first -= 1
        while self.source.aligned_end(last + 1):
            last += 1
        return range(first, last + 1)

    def _rows(self, lines: range) -> list[_Row]:
        rows = []
        for line in lines:
            text = self.source.rows[line - 1]
            for start, end, new in sorted(set(self._replaced.get(line, ())), reverse=True):
                text = text[:start] + new + text[end:]
            own = [] if line in self._deleted else text.split("\n")
            rows += [_Row(added, line, True) for added in self._before.get(line, ())]
            rows += [_Row(part, line, len(own) > 1) for part in own]
            rows += [_Row(added, line, True) for added in self._after.get(line, ())]
        return rows

    def _align(self, rows: list[_Row], changed: set[int]) -> None:
        """Around each change, pads each run of lines that gofmt lines up to its new width."""
        near = {line + step for line in changed for step in (-1, 0, 1)}

        def end_of(index: int) -> str:
            if not 0 <= index < len(rows) or rows[index].is_added:
                return ""
            return self.source.aligned_end(rows[index].line)

        for index in (n for n, row in enumerate(rows) if row.line in near and end_of(n)):
            indent, run = self.source.indent(rows[index].line), [index]
            for step in (-1, 1):
                other = index + step
                while end_of(other) and self.source.indent(rows[other].line) == indent:
                    run.append(other)
                    other += step
            if any(not rows[n].text.endswith(end_of(n)) for n in run):
                continue
            heads = {n: rows[n].text.removesuffix(end_of(n)).rstrip() for n in run}
            width = max(map(len, heads.values()))
            for n, head in heads.items():
                rows[n].text = f"{head:{width}} {end_of(n)}"

"""Maps the frames of a stack to operations of the tree, and notices where the two disagree."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from rules.diagnosis.dumps import GAP, StackFrame
from rules.diagnosis.files import Files
from rules.inputs import SourceTree
from rules.ir.control_flow import is_deferred
from rules.ir.ops import Body, Call, ChannelOp, LockOp, Op, Select
from rules.locksets.effects import Effects

LOCK_METHODS = ("Lock", "RLock")
CHANNEL_STATES = ("chan send", "chan receive", "select")
_CAN_STOP = (Call, LockOp, ChannelOp, Select)
_MOST_LINES_ASTRAY = 12


class Site(NamedTuple):
    """A frame that is in the tree."""

    body: Body
    line: int
    ops: tuple[Op, ...]
    """What it can be doing on that line."""
    position: int
    """Among the stack's frames."""


class Mismatch(Exception):
    """A frame says something of the source that is not so. The message says what."""


class _Callee(NamedTuple):
    frame: StackFrame | None = None
    """The one that is called directly."""
    site: Site | None = None
    """The next one in the tree, which may lie beyond a library's."""
    is_direct: bool = False


class Sites:
    def __init__(self, effects: Effects, tree: SourceTree, files: Files) -> None:
        self._effects, self._tree, self._program = effects, tree, effects.values.program
        self._files = files
        self._bodies: defaultdict[str, list[Body]] = defaultdict(list)
        for body in effects.values.bodies.values():
            self._bodies[body.file].append(body)
        self._lines = cache(self._lines_of)
        self._ops_at = cache(self._ops_on_line)

    def of(self, frames: Sequence[StackFrame], state: str) -> list[Site]:
        """Outermost first."""
        if frames and frames[0].is_loose:
            return self._of_loose(frames)
        sites: list[Site] = []
        callee = _Callee()
        for position, frame in enumerate(frames):
            if frame.is_wrapper or frame.file.startswith("<"):
                continue
            path = self._files.path_of(frame)
            if path is None:
                callee = _Callee(frame, callee.site)
            elif site := self._site(frame, path, position, callee, state):
                sites.append(site)
                callee = _Callee(frame, site, is_direct=True)
            elif not frame.is_closure:
                callee = _Callee(GAP, callee.site)
        return sites[::-1]

    def _site(
        self, frame: StackFrame, path: str, position: int, callee: _Callee, state: str
    ) -> Site | None:
        if path not in self._program.sources:
            if path in self._tree.files:
                return None
            raise Mismatch(f"the dump has `{frame.name}` in {path}, and there is no such file")
        line = frame.line
        fits = [(*self._fit(b, line, callee, state), b) for b in self._around(frame, path, line)]
        if not fits:
            self._check_absence(frame, path)
            return None
        rank, ops, body = max(fits, key=lambda fit: (fit[0], fit[2].line, -fit[2].end))
        if rank < 2:
            self._check_line(body, line, ops, callee, state)
        return Site(body, line, ops, position)

    def _around(self, frame: StackFrame, path: str, line: int) -> list[Body]:
        covering = [body for body in self._bodies[path] if body.line <= line <= body.end]
        if frame.is_closure:
            return [body for body in covering if body.parent]
        return [b for b in covering if not b.parent and _is_named(b.name, frame)]

    def _ops_on_line(self, body: Body, line: int) -> list[Op]:
        """Deferred calls run on the line of the `return`, and `func() {…}()` on its last."""
        ends_here = {b.line for b in body.unit.bodies if b.parent is body and b.end == line}
        returns = any(op.line == line for op in body.returns)
        found: list[Op] = []
        for op in body.ops():
            if not isinstance(op, _CAN_STOP) or getattr(op, "mode", "") == "go":
                continue
            if is_deferred(op):
                is_here = returns and op.line <= line
            elif type(op) is Select:
                is_here = line in (op.line, *(case.line for case in op.cases))
            else:
                is_literal = type(op) is Call and op.dispatch == "value" and op.line in ends_here
                is_here = op.line == line or is_literal
            found += [op] * is_here
        return found

    def _fit(
        self, body: Body, line: int, callee: _Callee, state: str
    ) -> tuple[int, tuple[Op, ...]]:
        """The operations that explain the callee (2), or else any that are there (1)."""
        pool = self._ops_at(body, line)
        calls = [op for op in pool if type(op) is Call]
        fitting: Sequence[Op] = ()
        if callee.frame and callee.frame.method in LOCK_METHODS:
            is_read = callee.frame.method == "RLock"
            locks = [op for op in pool if type(op) is LockOp and op.action == "lock"]
            fitting = [op for op in locks if op.read == is_read and not op.once] or locks
        elif callee.site and self._effects.values.types.wrapped_lock(callee.site.body.key):
            fitting = [op for op in pool if type(op) is LockOp and op.action == "lock"]
        if not fitting and callee.site:
            fitting = [call for call in calls if self._reaches(body, call, callee.site.body)]
        if not fitting and callee.frame:
            fitting = [c for c in calls if c.text.rpartition(".")[2] == callee.frame.method]
        if not fitting and _is_in_runtime(callee) and state in ("", *CHANNEL_STATES):
            channels = (op for op in pool if type(op) in (ChannelOp, Select))
            fitting = [op for op in channels if getattr(op, "action", "") != "close"]
        if fitting:
            return 2, tuple(fitting)
        others = calls if callee.frame else [call for call in calls if not is_deferred(call)]
        return int(bool(others)), tuple(others)

    def _reaches(self, body: Body, call: Call, callee: Body) -> bool:
        return any(i.target.body is callee for i in self._effects.all_invocations(body, call))

    def _check_absence(self, frame: StackFrame, path: str) -> None:
        """No body covers the line. That is in order for a wrapper, and for what is not analysed."""
        file, line = self._program.sources[path].file, frame.line
        if frame.is_closure:
            is_wrapper = re.search(r"\b(?:go|defer|func)\b|^\s*\}\(", self._text(path, line))
            if not (is_wrapper or file.problems or file.generated):
                raise Mismatch(f"the dump has a closure at {path}:{line}, and there is none")
            return
        spans = [
            (function.line, function.end)
            for function in file.functions
            if _is_named(".".join(filter(None, (function.receiver, function.name))), frame)
        ]
        if frame.name == "init" or any(first <= line <= last for first, last in spans):
            return
        if spans:
            raise Mismatch(
                f"the dump has `{frame.name}` at {path}:{line}, "
                f"but it spans lines {spans[0][0]} to {spans[0][1]}"
            )
        if not file.problems:
            raise Mismatch(f"the dump has `{frame.name}` in {path}, which has no such function")

    def _check_line(
        self, body: Body, line: int, ops: tuple[Op, ...], callee: _Callee, state: str
    ) -> None:
        """The text has the last word, since code that can't run on Linux has no operations."""
        text, where = self._text(body.file, line), f"`{body.name}` at {body.file}:{line}"
        if _is_in_runtime(callee):
            if state in CHANNEL_STATES and not re.search(r"<-|\b(?:select|range)\b", text):
                raise Mismatch(f"the dump has {where} waiting on a channel, and that line does not")
            return
        called = callee.frame
        if called is None or not (callee.is_direct or called.method in LOCK_METHODS):
            return
        is_open = any(type(op) is Call and op.dispatch in ("value", "method") for op in ops)
        is_loop = bool(re.search(r"\brange\b", text))
        could_be_it = bool(ops) or "(" in text if called.is_closure else called.method in text
        if not (is_open or is_loop or could_be_it):
            raise Mismatch(f"the dump has {where} calling `{called.name}`, and that line does not")

    def _of_loose(self, frames: Sequence[StackFrame]) -> list[Site]:
        """A call is at or before its frame's line; an inlined one has a second, exact frame."""
        sites: list[Site] = []
        for position, frame in enumerate(frames):
            path = self._files.path_of(frame)
            if path is None or frame.is_wrapper:
                continue
            self._check_quote(frame, path)
            after = frames[position + 1] if position + 1 < len(frames) else GAP
            is_repeated = position == 0 and (after.name, after.file) == (frame.name, frame.file)
            lines = [frame.line - back for back in range(_MOST_LINES_ASTRAY)]
            lines.insert(1 if position == 0 or sites else 0, frame.line + 1)
            lines[:0] = [after.line + 1] * is_repeated
            found = (self._loose_site(frame, path, line, position, sites) for line in lines)
            if site := next(filter(None, found), None):
                sites.append(site)
        return sites[::-1]

    def _loose_site(
        self, frame: StackFrame, path: str, line: int, position: int, inner: list[Site]
    ) -> Site | None:
        for body in reversed(self._around(frame, path, line)):
            ops = self._ops_at(body, line)
            if inner:
                ops = [o for o in ops if type(o) is Call and self._reaches(body, o, inner[-1].body)]
            else:
                ops = [op for op in ops if type(op) is LockOp and op.action == "lock"]
            if ops:
                return Site(body, line, tuple(ops), position)
        return None

    def _check_quote(self, frame: StackFrame, path: str) -> None:
        if frame.quoted is None:
            if not self._around(frame, path, frame.line + 1):
                self._check_absence(frame, path)
        elif frame.quoted.split() != self._text(path, frame.line).split():
            raise Mismatch(f"the report quotes {path}:{frame.line}, and that line reads otherwise")

    def _text(self, path: str, line: int) -> str:
        lines = self._lines(path)
        return lines[line - 1] if 0 < line <= len(lines) else ""

    def _lines_of(self, path: str) -> list[str]:
        return self._tree.read(path).decode("utf-8-sig", errors="replace").split("\n")


def _is_named(declared: str, frame: StackFrame) -> bool:
    return declared == frame.name or (frame.name == "init" and declared.startswith("init."))


def _is_in_runtime(callee: _Callee) -> bool:
    return callee.site is None and (callee.frame is None or callee.frame.package == "runtime")

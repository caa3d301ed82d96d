"""Finds every dump and report in a text. A line that is no part of one is passed over."""

from __future__ import annotations

import re
from functools import cache

from rules.diagnosis.dumps import (
    GAP,
    MAX_GOROUTINES,
    BadDump,
    Dump,
    DumpKind,
    Stack,
    StackFrame,
    without_brackets,
)
from rules.diagnosis.logs import lines_of

_LINE_NUMBER = re.compile(r"(\d{1,9})(?:\s+\+0x[\da-f]+)?(?:\s+fp=\S+\s+sp=\S+(?:\s+pc=\S+)?)?")
_ARGUMENTS = re.compile(r"[\da-fx?{}.,_\s]*")
_PROFILE_FRAME = re.compile(r"\s0x[\da-f]+\s+(\S{1,1000})\+0x[\da-f]+\s")
_LOOSE_FRAME = re.compile(r"(\d{1,9}) (\S+) (?:\{ (.*) \}|\?\?\?)(?: <<<<<)?")
_LANDMARK = re.compile(
    r"goroutine\s(?P<id>\d{1,18})\s(?:gp=\S{1,20} m=\S{1,9} (?:mp=\S{1,20} )?)?"
    r"\[(?P<state>[^\],]{1,80})(?:, (?P<minutes>\d{1,9}) minutes)?"
    r"|goroutine (?P<owner>\d{1,18}) lock (?P<lock>0x[\da-f]+)"
    r"|(?P<access>[Rr]ead|[Ww]rite) (?:at 0x[\da-f]+ )?by (?:main )?goroutine ?(?P<racer>\d{0,18}):"
    r"|goroutine(?:leak)? profile: total (?P<total>\d{1,18})"
    r"|(?<![\d.])(?P<count>\d{1,18}) @ 0x"
    r"|POTENTIAL DEADLOCK:(?P<report> Recursive| Inconsistent)?"
    r"|(?P<phrase>WARNING: DATA RACE|fatal error: concurrent map \w{1,20}|fatal error: "
    r"|SIG[A-Z]{3,4}: [a-z]|panic: test timed out|frames elided\.\.\.|\) created at:|={18}$"
    r"|happened (?:before|after)$"
    r"|Previous place where the lock was grabbed|Have been trying to lock it again"
    r"|Other goroutines holding locks:|All current goroutines:|Here is what goroutine)"
)
_REPORTS: dict[str | None, DumpKind] = {
    None: "lock timeout",
    " Recursive": "recursion",
    " Inconsistent": "order",
}
_FIRST_TO_BE_PRINTED = ("running", "idle")
_NO_DUMP = (
    "It has no goroutine dump, race report or go-deadlock report: no line such as"
    " `goroutine 1 [running]:`, `goroutine profile: total`, `WARNING: DATA RACE` or"
    " `POTENTIAL DEADLOCK:` is followed by a stack."
)


def parse(text: str) -> list[Dump]:
    parser = _Parser()
    for number, line in lines_of(text):
        parser.read(number, line)
    dumps = [d for d in parser.dumps if any(stack.frames for stack in (*d.stacks, *d.grabs))]
    if not dumps:
        raise BadDump(_NO_DUMP if text.strip() else "It is empty.")
    if sum(dump.count for dump in dumps) > MAX_GOROUTINES:
        raise BadDump(f"It has more than {MAX_GOROUTINES:,} goroutines.")
    return dumps


class _Parser:
    def __init__(self) -> None:
        self.dumps: list[Dump] = []
        self._dump: Dump | None = None
        self._stack: Stack | None = None
        self._call: tuple[str, str] | None = None
        """The function and arguments of a frame whose file is on a line still to come."""
        self._seen: set[int] = set()
        self._section = ""
        """The last of go-deadlock's headings."""
        self._number = self._counted = 0
        self._frames = cache(StackFrame.of)

    def read(self, number: int, line: str) -> None:
        if self._stack is not None and self._read_frame(self._stack, line):
            return
        if found := _LANDMARK.search(line):
            self._number, self._call = number, None
            self._read_landmark(found)

    def _read_frame(self, stack: Stack, line: str) -> bool:
        if line[-1:] == ")":
            symbol, _, arguments = line[:-1].rpartition("(")
            if symbol[-1:].strip() and _ARGUMENTS.fullmatch(arguments):
                self._call = symbol, arguments
                return True
        if stack.lock:
            return self._read_loose_frame(stack, line)
        before, colon, after = line.rpartition(":")
        if colon and (found := _LINE_NUMBER.fullmatch(after)):
            if self._call:
                stack.frames.append(self._frame(self._call[0], before, found[1]))
                stack.arguments.append(self._call[1])
                self._call = None
                return True
            if listed := _PROFILE_FRAME.search(before):
                stack.frames.append(self._frame(listed[1], before, found[1]))
                return True
        if "created by " in line and "." in line.rpartition("created by ")[2]:
            stack.has_creator, self._stack = True, None
            return True
        return False

    def _frame(self, call: str, location: str, line: str) -> StackFrame:
        """Equal frames are one object, whatever their prefixes, so stacks are quick to fold."""
        symbol = _last_word(call)
        if symbol.count("]") > symbol.count("["):  # A type argument has spaces in it.
            symbol = _last_word(without_brackets(call)) + "[]"
        return self._frames(symbol, _last_word(location), int(line))

    def _read_loose_frame(self, stack: Stack, line: str) -> bool:
        pieces = line.split(".go:")
        for cut in range(1, min(len(pieces), 4)):  # A logger's prefix may name a file too.
            if found := _LOOSE_FRAME.fullmatch(".go:".join(pieces[cut:])):
                place = _last_word(pieces[cut - 1] + ".go"), int(found[1])
                stack.frames.append(StackFrame.of(found[2], *place, is_loose=True, quoted=found[3]))
                return True
        return False

    def _read_landmark(self, found: re.Match[str]) -> None:
        kind = self._dump.kind if self._dump else None
        if found["id"]:
            state = found["state"].partition(" labels:")[0].partition(" (")[0]
            self._goroutine(Stack([int(found["id"])], state, int(found["minutes"] or 0)))
        elif found["owner"] and kind in _REPORTS.values():
            is_grab = self._section.startswith(("Previous", "Other"))
            self._open(Stack([int(found["owner"])], lock=found["lock"]), is_grab=is_grab)
        elif found["access"]:
            if kind != "race" or len(self.dumps[-1].stacks) == 2:
                self._begin("race")
            self._open(Stack([int(found["racer"] or 1)], found["access"].lower()))
        elif found["total"]:
            self._begin("profile").total = int(found["total"])
        elif found["count"]:
            if kind != "profile":
                self._begin("profile").total = MAX_GOROUTINES  # Its top is missing.
            first, self._counted = self._counted + 1, self._counted + max(int(found["count"]), 1)
            self._open(Stack(range(first, self._counted + 1)))
        elif found["phrase"]:
            self._read_phrase(found["phrase"], kind)
        elif found[0].startswith("POTENTIAL"):
            self._begin(_REPORTS[found["report"]])

    def _read_phrase(self, phrase: str, kind: DumpKind | None) -> None:
        if phrase.startswith("frames"):
            if self._stack:
                self._stack.frames.append(GAP)
                self._stack.arguments.append("")
        elif phrase.startswith("WARNING"):
            self._begin("race")
        elif "concurrent map" in phrase:
            self._begin("map").access = "write" if phrase.endswith("writes") else "read"
        elif phrase.startswith(("fatal", "SIG", "panic")):
            self._begin("goroutines")
        elif phrase.startswith((")", "=")):
            self._stack = None if kind == "race" else self._stack
        elif kind in _REPORTS.values():
            self._read_heading(phrase, self.dumps[-1])

    def _read_heading(self, heading: str, dump: Dump) -> None:
        self._section, self._stack, self._seen = heading, None, set()
        if heading.startswith("happened"):
            # Neither goroutine nor lock is named: the first takes A and then B, the second B and A.
            turn = len(dump.stacks) + len(dump.grabs)
            stack = Stack([turn // 2 + 1], lock="ABBA"[turn % 4])
            self._open(stack, is_grab=heading.endswith("before"))
        elif heading.startswith("Previous") and dump.kind == "recursion" and dump.stacks:
            self._open(Stack(dump.stacks[0].goroutines, lock=dump.stacks[0].lock), is_grab=True)
        elif heading.startswith("Other") and dump.kind != "lock timeout":
            self._dump = None

    def _goroutine(self, stack: Stack) -> None:
        dump, [goroutine] = self._dump, stack.goroutines
        if dump and dump.kind in _REPORTS.values():
            is_expected = self._section.startswith("All" if self._seen else ("All", "Here"))
        else:
            is_expected = dump is not None and dump.kind in ("goroutines", "map")
        if not is_expected or (goroutine and goroutine in self._seen):
            fresh = self._begin("goroutines")
            is_run_on = dump and dump.kind == "goroutines" and len(dump.stacks) > 1
            if dump and is_run_on and dump.stacks[-1].state in _FIRST_TO_BE_PRINTED:
                fresh.stacks.append(dump.stacks.pop())
        self._seen.add(goroutine)
        self._stack = None
        if goroutine:  # 0 is a thread's own stack.
            self._open(stack)

    def _begin(self, kind: DumpKind) -> Dump:
        self._dump, self._stack = Dump(kind, self._number), None
        self._seen, self._section, self._counted = set(), "", 0
        self.dumps.append(self._dump)
        return self._dump

    def _open(self, stack: Stack, *, is_grab: bool = False) -> None:
        dump = self.dumps[-1]
        (dump.grabs if is_grab else dump.stacks).append(stack)
        self._stack = stack


def _last_word(text: str) -> str:
    """A path may have spaces in it, but only its end is ever compared."""
    return text.rsplit(None, 1)[-1] if text.strip() else ""

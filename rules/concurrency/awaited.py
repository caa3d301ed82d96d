"""What a loop that waits or polls is waiting for, and which writes bring that about."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rules.ir.control_flow import ControlFlow
from rules.ir.ops import MemoryOp, Op, Test
from rules.locksets.state import Event

_SIGNS = ("==", "<", ">")


class Awaited(NamedTuple):
    """A change of a field: up is to true, to an object, to a greater number or length."""

    read: MemoryOp
    is_up: bool

    @property
    def field(self) -> str:
        return _field_of(self.read)

    def is_made_by(self, write: Op) -> bool:
        if type(write) is not MemoryOp:
            return False
        if write.path[-1] != self.field:
            return write.inserts and self.is_up and write.path[-2:-1] == (self.field,)
        if write.step:
            return self.is_up == (write.step > 0)
        return write.value is not None and write.value.truth is self.is_up


def _field_of(op: MemoryOp) -> str:
    """For an element, that is the field with the collection."""
    return op.path[-2] if op.path[-1][0] == "[" else op.path[-1]


def awaited_at(control: ControlFlow, wait: Event) -> Iterator[Awaited]:
    """From the tests that let it come to the wait, and that are made again after it."""
    for test, truth in wait.block.tests:
        if control.leads_to(wait.op, test):
            yield from _against(test, truth)


def _against(test: Test, truth: bool) -> Iterator[Awaited]:
    """The changes that would turn the test round."""
    left, sign, right = _sides(test.key)
    if not sign:
        sides = [(left, not truth)]
    elif sign == "==":
        sides = [(left, truth)] * (right == ["#0"])
    else:
        is_left_up = truth == (sign == "<")
        sides = [(left, is_left_up), (right, not is_left_up)]
    reads = [use for use in test.uses if type(use) is MemoryOp and len(use.path) > 1]
    for words, is_up in sides:
        words = words[2:-1] if words[:2] == ["len", "("] else words
        is_a_field = len(words) > 1 and all(word[0] == "." for word in words[1:])
        for read in reads[::-1] if is_a_field else ():
            if _field_of(read).endswith(words[-1]):
                yield Awaited(read, is_up)
                break


def _sides(key: str) -> tuple[list[str], str, list[str]]:
    """The words on each side of a comparison. Any other condition is all on the left."""
    words, depth = key.split(), 0
    for position, word in enumerate(words):
        depth += (word == "(") - (word == ")")
        if depth == 1 and word in _SIGNS and words[0] == "(":
            return words[1:position], word, words[position + 1 : -1]
    return words, "", []

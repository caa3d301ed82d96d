"""How the conditions of one function depend on each other, as `k == 1` rules out `k > 1`."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator, Set

from rules.ir.constants import compare
from rules.ir.ops import Assign, Block, Body, Constant, Value
from rules.locksets.state import Conditions, Facts
from rules.symbols.program import INTEGER_TYPES


class Correlations:
    """A condition's subject is what it compares with a constant, or else the condition itself."""

    def __init__(self, body: Body, set_by_closures: Set[str]) -> None:
        assigns = [op for op in body.ops() if type(op) is Assign]
        hidden = {op.variable for op in assigns if not op.rebinds}.union(set_by_closures)
        self._comparisons = {k: c for k, c in body.unit.comparisons.items() if c[0] not in hidden}
        params = zip(body.params, body.param_types, strict=True)
        self._integers = {name for name, type_ in params if type_.name in INTEGER_TYPES}
        heads = {block.loop: block for block in reversed(body.blocks) if block.loop}.values()
        bounds = (self._comparisons.get(key) for head in heads for _, key, _ in head.exits)
        exact = {(name, limit) for name, sign, limit in self._comparisons.values() if sign == "=="}
        self._limits = {c[0]: c[2] for c in bounds if c and c[1] == "<" and (c[0], c[2]) in exact}
        """A loop's counter that is compared with its limit afterwards does not go past that."""
        mentions = [(key, block) for block in body.blocks for key in _keys_in(block)]
        self._keys: dict[str, set[str]] = {}
        self._last: dict[str, int] = {}
        """For each subject, the last block from which a test of it can be reached."""
        for key, block in mentions:
            subject, last = self._subject(key), len(body.blocks) if block.loop else block.index
            self._keys.setdefault(subject, set()).add(key)
            self._last[subject] = max(last, self._last.get(subject, 0))
        counts = Counter(self._subject(key) for key, _ in mentions)
        counts.update(op.variable for op in assigns if _is_known(op.value))
        tested = {self._subject(key) for block in body.blocks for _, key, _ in block.exits}
        subjects = {subject for subject in tested if counts[subject] > 1}
        self.recurring = {key for key, _ in mentions if self._subject(key) in subjects}

    def allow(self, facts: Facts, key: str, truth: bool) -> bool:
        """Whether some value of the key's subject agrees with this and with all that is known."""
        if facts.get(key, truth) != truth:
            return False
        if key not in self._comparisons:
            return True
        subject, known = self._subject(key), facts | {key: truth}
        outcomes = (self._given(subject, value) for value in self._trials(subject))
        return any(all(known.get(k, t) == t for k, t in found.items()) for found in outcomes)

    def after(self, assign: Assign) -> Facts:
        """What is known once a variable is given a constant, or is declared with its zero."""
        values = (0, "") if assign.value.truth is False else (assign.value.constant,)
        return {k: t for value in values for k, t in self._given(assign.variable, value).items()}

    def as_an_index(self, variable: str) -> Facts:
        """What is known of a variable that can't be negative."""
        least, most = self._given(variable, 0), self._given(variable, sys.maxsize)
        signs = ((key, self._comparisons[key]) for key in least if most.get(key) == least[key])
        return {k: least[k] for k, (_, sign, c) in signs if sign != "==" or compare(c, "<", 0)}

    def _given(self, subject: str, value: Constant) -> Facts:
        """How its comparisons come out when a subject has this value."""
        found = ((key, self._comparisons.get(key)) for key in self._keys.get(subject, ()))
        outcomes = ((key, compare(value, *other[1:])) for key, other in found if other)
        return {key: truth for key, truth in outcomes if truth is not None}

    def is_about_a_local(self, key: str) -> bool:
        """Only an assignment in the function itself can change it."""
        return " " not in self._subject(key)

    def without_subject_of(self, key: str, facts: Facts) -> Facts:
        related = self._keys.get(self._subject(key), (key,))
        return {other: truth for other, truth in facts.items() if other not in related}

    def still_to_be_tested(self, facts: Facts, block: Block) -> Conditions:
        keys = sorted(facts.keys() & self.recurring)
        return tuple((k, facts[k]) for k in keys if self._last[self._subject(k)] >= block.index)

    def _subject(self, key: str) -> str:
        return self._comparisons[key][0] if key in self._comparisons else key

    def _trials(self, subject: str) -> Iterator[Constant]:
        """A value from each range that the subject's constants mark out."""
        is_length = subject.startswith("len ")
        step = 1 if is_length or subject in self._integers else 0.5
        for key in self._keys[subject] & self._comparisons.keys():
            constant = self._comparisons[key][2]
            if isinstance(constant, int):
                around = constant - step, constant, constant + step
                limit = self._limits.get(subject)
                most = limit if isinstance(limit, int) else sys.maxsize
                yield from (n for n in around if n <= most and (n >= 0 or not is_length))
            else:
                yield from (constant, "", f"{constant}\0")


def _is_known(value: Value) -> bool:
    return value.constant is not None or value.truth is False


def _keys_in(block: Block) -> Iterator[str]:
    yield from (op.condition for op in block.ops if type(op) is Assign and op.condition)
    yield from (key for _, key, truth in block.exits if key and truth)

"""The names by which people know a tree's locks, and the order that they declare among them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise, product

from rules.checks.analysis import Analysis
from rules.pointers.identity import class_name


class LockNames:
    """`Queue.mu`, with as much of the import path in front as it takes to tell two apart."""

    def __init__(self, analysis: Analysis, more: Iterable[str] = ()) -> None:
        declared = (cls for locks in analysis.types.own_locks.values() for cls in locks)
        classes = sorted({*declared, *analysis.acquisitions.of_class, *more})
        self.spellings = {cls: list(_spellings(cls)) for cls in classes}
        uses = Counter(name for names in self.spellings.values() for name in names)
        self._names: dict[str, str] = {}
        twins: Counter[str] = Counter()
        for cls, names in self.spellings.items():
            if not (name := next((name for name in names if uses[name] == 1), "")):
                # Two locals of one function, or of its variants for several systems.
                twins[names[0]] += 1
                names.append(name := f"{names[0]}#{twins[names[0]]}")
            self._names[cls] = name

    def of(self, cls: str) -> str:
        return self._names.get(cls) or class_name(cls)

    def meant_by(self, name: str) -> list[str]:
        return locks_named(name, self.spellings)


def locks_named(name: str, spellings: Mapping[str, Sequence[str]]) -> list[str]:
    """A type's name stands for its lock, if it has only one."""
    spelt = spellings.items()
    if exact := [lock for lock, names in spelt if name in names]:
        return exact
    own = [lock for lock, names in spelt if any(n.rpartition(".")[0] == name for n in names)]
    return own if name and len(own) == 1 else []


def _spellings(cls: str) -> Iterator[str]:
    name, folders = class_name(cls), cls.partition(":")[0].split("/")
    yield name
    for start in reversed(range(len(folders))):
        yield f"{'/'.join(folders[start:])}.{name}"


def declared_order(analysis: Analysis) -> set[tuple[str, str]]:
    """Each pair of classes that `lock_order` puts in order, the outer first."""
    chains = analysis.options.lock_order
    if not chains:
        return set()
    names = LockNames(analysis)
    # A name that matches nothing still links its neighbours.
    classes = {name: names.meant_by(name) or [name] for chain in chains for name in chain}
    inside: dict[str, set[str]] = {}
    for first, second in (pair for chain in chains for pair in pairwise(chain)):
        for outer, inner in product(classes[first], classes[second]):
            inside.setdefault(outer, set()).add(inner)
    pairs: set[tuple[str, str]] = set()
    for outer in inside.keys() & names.spellings.keys():
        reached = set(pending := [*inside[outer]])
        while pending:
            pending += (further := inside.get(pending.pop(), set()) - reached)
            reached |= further
        pairs.update((outer, inner) for inner in reached if inner in names.spellings)
    return {(outer, inner) for outer, inner in pairs if (inner, outer) not in pairs}

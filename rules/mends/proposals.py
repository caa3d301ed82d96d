"""The mends that could meet a need, best first. None of them is verified yet."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

from rules.inputs import SourceTree
from rules.mends import needs
from rules.mends.clones import return_clones
from rules.mends.patches import GoSource, NotMechanical
from rules.mends.receivers import take_pointer
from rules.mends.regions import add_guard
from rules.mends.unlocks import add_unlocks, call_other_method, take_write_lock
from rules.report import Mend


class Proposer:
    def __init__(self, tree: SourceTree) -> None:
        self._tree = tree
        self._source = cache(lambda path: GoSource(path, tree.read(path)))

    def mends(self, path: str, need: needs.Need) -> list[Mend]:
        found = []
        for way in self._ways(need):
            with suppress(NotMechanical, RecursionError):
                found.append(way(self._source(path)))
        return list(dict.fromkeys(found))

    def _ways(self, need: needs.Need) -> list[Callable[[GoSource], Mend]]:
        match need:
            case needs.Unlock():
                return [partial(add_unlocks, need=need, trusting_names=t) for t in (True, False)]
            case needs.OtherMethod():
                return [partial(call_other_method, need=need)]
            case needs.WriteLock():
                return [partial(take_write_lock, need=need)]
            case needs.Guard():
                manners = ((True, False), (False, False), (True, True))
                return [partial(add_guard, need=need, wide=w, patient=p) for w, p in manners]
            case needs.Clone():
                return [partial(return_clones, need=need, tree=self._tree)]
            case needs.PointerReceiver():
                return [partial(take_pointer, need=need, tree=self._tree)]

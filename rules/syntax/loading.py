"""Picks the files to analyse and lowers them, through the cache and on several cores."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack

import msgspec

from rules.inputs import Cache, Progress, SourceTree
from rules.limits import MAX_TREE_BYTES, TooLarge
from rules.runtime.forking import Aside, shares, usable_cores
from rules.runtime.shelf import LOWERED, Shelf
from rules.syntax.nodes import File

_BYTES_WORTH_A_FORK = 100_000
_MOST_PROCESSES = 4


def is_analysed(path: str, *, include_tests: bool) -> bool:
    *folders, name = path.split("/")
    return (
        name.endswith(".go")
        and (include_tests or not name.endswith("_test.go"))
        and "testdata" not in folders
        # Further in, a folder of that name with files of its own is an ordinary package.
        and "vendor" not in (*folders[:1], *folders[:-1])
    )


class Loader:
    """Lowers each blob once, however many trees hold it."""

    def __init__(self, cache: Cache | None, progress: Progress | None) -> None:
        self._shelf = Shelf(cache, LOWERED) if cache is not None else None
        self._progress = progress
        self._files: dict[str, File] = {}
        self._decoder = msgspec.msgpack.Decoder(File)

    def load(self, *trees: SourceTree, include_tests: bool) -> list[dict[str, File]]:
        wanted = [
            (tree, [p for p in sorted(tree.files) if is_analysed(p, include_tests=include_tests)])
            for tree in trees
        ]
        missing = {
            tree.files[path]: (tree, path)
            for tree, paths in wanted
            for path in paths
            if not self._recall(tree.files[path])
        }
        sources: dict[str, bytes] = {}
        size = sum(file.size for file in self._files.values())
        for blob, (tree, path) in missing.items():
            sources[blob] = tree.read(path)
            if (size := size + len(sources[blob])) > MAX_TREE_BYTES:
                limit = f"{MAX_TREE_BYTES >> 20} MiB"
                raise TooLarge(f"The tree has more than {limit} of Go source to analyse.")
        for done, (blob, packed) in enumerate(_lower_all(sources), 1):
            self._files[blob] = self._decoder.decode(packed)
            if self._shelf:
                self._shelf.put(blob, packed)
            if self._progress:
                self._progress("Parsing", done, len(missing))
        return [{path: self._files[tree.files[path]] for path in paths} for tree, paths in wanted]

    def _recall(self, blob: str) -> bool:
        if blob not in self._files and self._shelf and (packed := self._shelf.get(blob)):
            self._files[blob] = self._decoder.decode(packed)
        return blob in self._files


def _lower_all(sources: dict[str, bytes]) -> Iterator[tuple[str, bytes]]:
    """It empties `sources` as it goes, so that their memory serves for what they become."""
    is_much = sum(map(len, sources.values())) >= _BYTES_WORTH_A_FORK
    count = min(usable_cores(), _MOST_PROCESSES, len(sources)) if is_much else 1
    parts = shares({blob: len(source) for blob, source in sources.items()}, count)
    own, *others = ({blob: sources.pop(blob) for blob in part} for part in parts)
    with ExitStack() as stack:
        asides = [stack.enter_context(Aside(share, fork=True)) for share in others]
        answers = [aside.ask(_lower_share) for aside in asides]
        for share in others:
            share.clear()
        yield from ((blob, _lower_packed(own.pop(blob))) for blob in [*own])
        for lowered in (answer() for answer in answers):
            yield from ((blob, lowered.pop(blob)) for blob in [*lowered])


def _lower_share(sources: dict[str, bytes]) -> dict[str, bytes]:
    return {blob: _lower_packed(source) for blob, source in sources.items()}


def _lower_packed(source: bytes) -> bytes:
    from rules.syntax.lower import lower  # A warm cache never needs the parser.

    return msgspec.msgpack.encode(lower(source))

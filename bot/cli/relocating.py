"""Spells a report's paths from another folder."""

from __future__ import annotations

import posixpath
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from rules import SourceTree

T = TypeVar("T")


def respelling(old: Path, new: Path) -> Callable[[str], str]:
    """Turns a path from the folder `old` into one from `new`. Both are absolute."""
    start, base = (f"/{folder.as_posix()}" for folder in (old, new))
    return cache(lambda path: path and posixpath.relpath(f"{start}/{path}", base))


def relocated(value: T, old: Path, new: Path) -> T:
    """Respells every field that is named `path`, however deep."""
    respell = respelling(old, new)

    def visit(part: Any) -> Any:
        if type(part) is tuple:
            return tuple(map(visit, part))
        if not is_dataclass(part) or isinstance(part, type):
            return part
        members = {each.name: getattr(part, each.name) for each in fields(part)}
        return replace(
            part, **{k: respell(v) if k == "path" else visit(v) for k, v in members.items()}
        )

    return value if old == new else visit(value)


class RelocatedTree:
    def __init__(self, tree: SourceTree, old: Path, new: Path) -> None:
        respell = respelling(old, new)
        self._tree = tree
        self._originals = {respell(path): path for path in tree.files}
        self.files = {path: tree.files[original] for path, original in self._originals.items()}

    def read(self, path: str) -> bytes:
        return self._tree.read(self._originals[path])

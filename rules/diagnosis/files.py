"""Finds the file of the tree that a frame is in, wherever the program was built."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable

from rules.diagnosis.dumps import StackFrame
from rules.symbols.program import Program

_DEPENDENCY = re.compile(r"@v\d|(?:^|/)vendor/")
_RELATIVE_START = re.compile(r"^(?:(?:\.\.?|~)/)+")


class Files:
    def __init__(self, program: Program, frames: Iterable[StackFrame]) -> None:
        self._program = program
        self._named: defaultdict[str, list[str]] = defaultdict(list)
        for path in sorted(program.sources, key=len, reverse=True):
            self._named[posixpath.basename(path)].append(path)
        self._paths: dict[StackFrame, str] = {}
        frames = list(frames)
        for frame in frames:
            if found := self._by_import_path(frame) or self._by_ending(frame):
                self._paths[frame] = found
        # An inlined closure bears its caller's package, so only its file says where it is.
        roots = {f.file.removesuffix(p) for f, p in self._paths.items() if f.file.endswith(p)}
        for frame in frames:
            for path in self._named.get(posixpath.basename(frame.file), ()):
                if frame.file.endswith(path) and frame.file.removesuffix(path) in roots:
                    self._paths.setdefault(frame, path)

    def path_of(self, frame: StackFrame) -> str | None:
        """It may be a file that a package of the tree no longer has."""
        return self._paths.get(frame)

    def _by_import_path(self, frame: StackFrame) -> str | None:
        name = posixpath.basename(frame.file)
        if frame.is_loose or not name.endswith(".go") or name.startswith("_"):
            return None
        folder = self._program.modules.folder(frame.package.removesuffix("_test"))
        if folder is None:
            return None
        path = posixpath.join(folder, name)
        is_there = path in self._program.sources and f"/{frame.file}".endswith(f"/{path}")
        return path if is_there or not frame.is_closure else None

    def _by_ending(self, frame: StackFrame) -> str | None:
        """For `main`, a fork, a tree without a `go.mod`, and go-deadlock's relative paths."""
        if _is_of_library(frame):
            return None
        file = "/" + _RELATIVE_START.sub("", frame.file)
        for path in self._named.get(posixpath.basename(file), ()):
            if not (file.endswith(f"/{path}") or f"/{path}".endswith(file)):
                continue
            source = self._program.sources[path].file
            names = source.package, posixpath.basename(posixpath.dirname(path))
            is_in_package = posixpath.basename(frame.package) in names
            if is_in_package or any(
                frame.name == ".".join(filter(None, (function.receiver, function.name)))
                for function in source.functions
                if frame.package != "main" and not frame.is_loose
            ):
                return path
        return None


def _is_of_library(frame: StackFrame) -> bool:
    in_goroot = f"{frame.package}/{posixpath.basename(frame.file)}"
    is_standard = "." not in frame.package.partition("/")[0] and (
        frame.file.endswith(f"/src/{in_goroot}") or (frame.file == in_goroot and not frame.is_loose)
    )
    return is_standard or bool(_DEPENDENCY.search(frame.file))

"""Maps import paths to the folders of a tree."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Set

from rules.syntax.nodes import File

_MODULE = re.compile(r'^\W*module(?:\s*\(\s*|\s+)["`]?([^\s"`()]+)', re.M)
_COMMENT = re.compile(r"//.*")
_LOCAL_REPLACE = re.compile(r'(?<![^\s"])([^\s"]+)"?(?:[ \t]+v\S+)?[ \t]*=>[ \t]*"?(\.[^\s"]*)')
_MAJOR_VERSION = re.compile(r"[/.]v\d+$")


class Modules:
    def __init__(
        self, manifests: Mapping[str, str], folders: Iterable[str], imports: Iterable[str]
    ) -> None:
        self._folders = set(folders)
        self._roots: dict[str, str] = {}
        self._prefixes: dict[str, str] = {}
        for path, written in sorted(manifests.items()):
            folder, manifest = posixpath.dirname(path), _COMMENT.sub("", written)
            if declared := _MODULE.search(manifest):
                self._prefixes[folder] = "" if declared[1] == "std" else declared[1]
                self._roots.setdefault(self._prefixes[folder], folder)
            replacements = "\n".join(row for row in manifest.split("\n") if "=>" in row)
            for module, target in _LOCAL_REPLACE.findall(replacements):
                self._roots.setdefault(module, _join(folder, target))
        if "" not in self._prefixes:
            self._prefixes[""] = self._infer_prefix(imports)
            self._roots.setdefault(self._prefixes[""], "")

    @property
    def layout(self) -> str:
        """All that the manifests decide. A new version of a dependency is no part of it."""
        return f"{self._roots}{self._prefixes}"

    def _infer_prefix(self, imports: Iterable[str]) -> str:
        votes: Counter[str] = Counter()
        for path in sorted(set(imports)):
            steps = path.split("/")
            for cut in range(1, len(steps)):
                if "/".join(steps[cut:]) in self._folders:
                    votes["/".join(steps[:cut])] += 1
        return votes.most_common(1)[0][0] if votes else "."

    def folder(self, import_path: str) -> str | None:
        prefix = import_path
        while True:
            if prefix in self._roots:
                folder = _join(self._roots[prefix], import_path[len(prefix) :].lstrip("/"))
                if folder in self._folders:
                    return folder
            if not prefix:
                return None
            prefix = prefix.rpartition("/")[0]

    def with_faulty_context(self, paths: Set[str], files: Mapping[str, File]) -> set[str]:
        """`paths`, and the partly read files of their packages and of those that they import."""
        changed = [path for path in paths if path in files]
        folders = {
            *map(posixpath.dirname, changed),
            *(self.folder(imported) for path in changed for _, imported in files[path].imports),
        }
        faulty = (path for path, file in files.items() if file.problems)
        return {*paths, *(path for path in faulty if posixpath.dirname(path) in folders)}

    def is_root(self, folder: str) -> bool:
        return folder in self._prefixes

    def import_path(self, folder: str) -> str:
        root = folder
        while root not in self._prefixes:
            root = posixpath.dirname(root)
        return "/".join(filter(None, (self._prefixes[root], folder[len(root) :].lstrip("/"))))


def usual_name(import_path: str) -> str:
    """The name that a package which is not in the tree most likely declares."""
    last = _MAJOR_VERSION.sub("", import_path).rpartition("/")[2]
    return last.removeprefix("go-").removesuffix("-go").removesuffix(".go").replace("-", "")


def _join(folder: str, relative: str) -> str:
    joined = posixpath.normpath(posixpath.join(folder, relative))
    return "" if joined == "." else joined

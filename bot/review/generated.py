"""Generated code draws no findings, so a change to it that matters is listed as not analysed."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from bot.git.blobs import blob_id
from bot.git.trees import Tree
from bot.review.unread import is_wanted
from rules import Options, Report, Skipped, SourceTree, is_generated

_LOCK_CALL = re.compile(rb"\.(?:Try)?R?(?:Lock|Unlock)\(")
_FUNCTION = re.compile(rb"\bfunc\b")


class GeneratedChanges:
    """The analysis reads `before` and `after`, in which the doubtful files have no header."""

    def __init__(
        self, before: Tree, after: Tree, origins: Mapping[str, str], options: Options
    ) -> None:
        """`origins` gives a file's path in the base by its path in the head."""
        self._reasons: dict[str, str] = {}
        doubtful: dict[str, str | None] = {}
        for path, blob in after.files.items():
            old = origins.get(path)
            if (old and before.files[old] == blob) or not is_wanted(path, options):
                continue
            if not is_generated(source := after.read(path)):
                continue
            earlier = before.read(old) if old else b""
            if old and not is_generated(earlier):
                self._reasons[path] = "this change marks it as generated"
            elif _LOCK_CALL.findall(earlier) != _LOCK_CALL.findall(source):
                self._reasons[path] = "it is marked as generated, and its lock calls change"
            elif _FUNCTION.search(source):
                doubtful[path] = old
        self.before: SourceTree = _Unmarked(before, [old for old in doubtful.values() if old])
        self.after: SourceTree = _Unmarked(after, doubtful)
        self._unmarked = {*doubtful, *filter(None, doubtful.values())}

    def disclosed_in(self, report: Report) -> Report:
        """Takes what was found in generated files out again, and names those files instead."""
        reasons, unmarked = dict(self._reasons), self._unmarked
        for found in (*report.findings, *(each.finding for each in report.suppressed)):
            if found.path in unmarked and found.severity != "note" and found.rule != "suppression":
                reason = f"it is marked as generated, and hides {found.rule} on line {found.line}"
                reasons.setdefault(found.path, reason)
        return replace(
            report,
            findings=tuple(each for each in report.findings if each.path not in unmarked),
            suppressed=tuple(s for s in report.suppressed if s.finding.path not in unmarked),
            suppressions=tuple(each for each in report.suppressions if each.path not in unmarked),
            fixed=tuple(each for each in report.fixed if each.path not in unmarked),
            regions=tuple(each for each in report.regions if each.path not in unmarked),
            skipped=(*report.skipped, *(Skipped(*each) for each in sorted(reasons.items()))),
        )


class _Unmarked:
    def __init__(self, tree: Tree, paths: Collection[str]) -> None:
        self._tree = tree
        self._sources = {
            path: tree.read(path).replace(b"// Code generated ", b"// code generated ")
            for path in paths
        }
        self.files = tree.files | {path: blob_id(text) for path, text in self._sources.items()}

    def read(self, path: str) -> bytes:
        return self._sources[path] if path in self._sources else self._tree.read(path)

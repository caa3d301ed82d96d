"""Hands a change or a tree to the analysis."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

import rules
from bot.git.repository import Repository
from bot.git.trees import FolderTree, RevisionTree, Tree
from rules import Cache, Options, Progress, Report, Skipped, is_analysed, is_generated

_LOCK_CALL = re.compile(rb"\.(?:Try)?R?(?:Lock|Unlock)\(")


def head_tree(repository: Repository, head: str | None) -> Tree:
    """The commit `head`, or else the working tree."""
    if head:
        return RevisionTree(repository, head)
    return FolderTree(repository.root, repository.working_sources())


def review_change(
    repository: Repository,
    merge_base: str,
    head: str | None,
    options: Options,
    *,
    cache: Cache | None = None,
    progress: Progress | None = None,
) -> Report:
    """What the commit `head`, or else the working tree, introduces since `merge_base`."""
    changes = repository.changed_sources(merge_base, head)
    if head and not changes:
        return Report()
    renames = {
        change.base_path: change.head_path
        for change in changes
        if change.base_path and change.head_path and change.base_path != change.head_path
    }
    with RevisionTree(repository, merge_base) as before, head_tree(repository, head) as after:
        known = {*before.files, *before.left_out}
        left_out = _leave_out_of_both(before, after, renames)
        untouched = known - {change.head_path for change in changes}
        left_out = {path: why for path, why in left_out.items() if path not in untouched}
        if before.files == after.files:
            return _disclosing(Report(), left_out)
        moves = _moved_unchanged(before, after) | renames
        report = rules.review(
            before,
            after,
            options,
            renames=moves,
            cache=cache,
            progress=progress,
        )
        left_out |= _hidden_as_generated(before, after, moves, options)
    return _disclosing(report, left_out)


def scan_tree(
    tree: Tree, options: Options, *, cache: Cache | None = None, progress: Progress | None = None
) -> Report:
    report = rules.scan(tree, options, cache=cache, progress=progress) if tree.files else Report()
    return _disclosing(report, tree.left_out)


def _leave_out_of_both(before: Tree, after: Tree, renames: Mapping[str, str]) -> dict[str, str]:
    """A file known on one side only would pass for wholly new, or for deleted."""
    left_out = {renames.get(path, path): why for path, why in before.left_out.items()}
    left_out |= after.left_out
    before.files = {
        p: blob for p, blob in before.files.items() if renames.get(p, p) not in left_out
    }
    after.files = {p: blob for p, blob in after.files.items() if p not in left_out}
    return left_out


def _hidden_as_generated(
    before: Tree, after: Tree, renames: Mapping[str, str], options: Options
) -> dict[str, str]:
    """Generated code draws no findings, so that one line would hide a whole file's."""
    former = {renames.get(path, path): path for path in before.files}
    hidden = {}
    for path, blob in after.files.items():
        old = former.get(path)
        if (old and before.files[old] == blob) or not options.reports_on(path):
            continue
        if not is_analysed(path, include_tests=options.include_tests):
            continue
        if not is_generated(source := after.read(path)):
            continue
        earlier = before.read(old) if old else b""
        if old and not is_generated(earlier):
            hidden[path] = "this change marks it as generated"
        elif _LOCK_CALL.findall(earlier) != _LOCK_CALL.findall(source):
            hidden[path] = "it is marked as generated, and its lock calls change"
    return hidden


def _moved_unchanged(before: Tree, after: Tree) -> dict[str, str]:
    """Git sees no rename to a path that is not tracked yet."""
    arrived = {blob: path for path, blob in after.files.items() if path not in before.files}
    return {
        path: arrived.pop(blob)
        for path, blob in before.files.items()
        if path not in after.files and blob in arrived
    }


def _disclosing(report: Report, left_out: Mapping[str, str]) -> Report:
    skipped = (Skipped(path, reason) for path, reason in sorted(left_out.items()))
    return replace(report, skipped=(*report.skipped, *skipped))

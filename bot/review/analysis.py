"""Hands a change or a tree to the analysis."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import rules
from bot.git.repository import Repository
from bot.git.trees import RevisionTree, Tree, WorkingTree
from bot.review.generated import GeneratedChanges
from bot.review.unread import is_wanted, unread_in_change, unread_in_tree
from rules import SEVERITY_RANK, Cache, Options, Progress, Report, Skipped, is_generated


def head_tree(repository: Repository, head: str | None) -> Tree:
    """The commit `head`, or else the working tree."""
    return RevisionTree(repository, head) if head else WorkingTree(repository)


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
    renames = {
        change.base_path: change.head_path
        for change in changes
        if change.base_path and change.head_path and change.base_path != change.head_path
    }
    with RevisionTree(repository, merge_base) as before, head_tree(repository, head) as after:
        untouched = {*before.files, *before.left_out} - {change.head_path for change in changes}
        left_out = _leave_out_of_both(before, after, renames)
        # A file that cannot be read may declare what its package's changed files use.
        packages = {
            posixpath.dirname(path)
            for path, blob in after.files.items()
            if before.files.get(path) != blob and is_wanted(path, options)
        }
        left_out = {
            path: why
            for path, why in left_out.items()
            if path not in untouched
            or (posixpath.dirname(path) in packages and is_wanted(path, options))
        }
        is_changed = partial(repository.is_changed, merge_base, head)
        left_out |= unread_in_change(before, after, options, is_changed)
        if before.files == after.files:
            return _disclosing(Report(), left_out)
        moves = _moved_unchanged(before, after) | renames
        origins = {moves.get(path, path): path for path in before.files}
        generated = GeneratedChanges(before, after, origins, options)
        report = rules.review(
            generated.before,
            generated.after,
            options,
            renames=moves,
            cache=cache,
            progress=progress,
        )
        report = generated.disclosed_in(report)
        if arrivals := _no_longer_exempt(before, after, origins, options):
            only_there = replace(options, reports_on=arrivals.__contains__)
            scanned = rules.scan(after, only_there, cache=cache, progress=progress)
            report = _adding(scanned, report)
    return _disclosing(report, left_out)


def scan_tree(
    tree: Tree, options: Options, *, cache: Cache | None = None, progress: Progress | None = None
) -> Report:
    report = rules.scan(tree, options, cache=cache, progress=progress) if tree.files else Report()
    return _disclosing(report, tree.left_out | unread_in_tree(tree, options))


def _leave_out_of_both(before: Tree, after: Tree, renames: Mapping[str, str]) -> dict[str, str]:
    """A file known on one side only would pass for wholly new, or for deleted."""
    left_out = {renames.get(path, path): why for path, why in before.left_out.items()}
    left_out |= after.left_out
    before.files = {
        p: blob for p, blob in before.files.items() if renames.get(p, p) not in left_out
    }
    after.files = {p: blob for p, blob in after.files.items() if p not in left_out}
    return left_out


def _moved_unchanged(before: Tree, after: Tree) -> dict[str, str]:
    """Git sees no rename to a path that is not tracked yet."""
    arrived = {blob: path for path, blob in after.files.items() if path not in before.files}
    return {
        path: arrived.pop(blob)
        for path, blob in before.files.items()
        if path not in after.files and blob in arrived
    }


def _no_longer_exempt(
    before: Tree, after: Tree, origins: Mapping[str, str], options: Options
) -> frozenset[str]:
    """Their faults are in the base too, but no review has ever been allowed to report them."""
    return frozenset(
        path
        for path, blob in after.files.items()
        if (old := origins.get(path))
        and (old, before.files[old]) != (path, blob)
        and is_wanted(path, options)
        and (not is_wanted(old, options) or is_generated(before.read(old)))
        and not is_generated(after.read(path))
    )


def _adding(scanned: Report, report: Report) -> Report:
    told = [*report.findings, *(each.finding for each in report.suppressed)]
    known = {key for f in told for key in (f.fingerprint, (f.rule, f.path, f.line))}

    def is_new(finding: rules.Finding) -> bool:
        return known.isdisjoint((finding.fingerprint, (finding.rule, finding.path, finding.line)))

    findings = [*report.findings, *filter(is_new, scanned.findings)]
    hidden = (
        replace(each, by=replace(each.by, added=True))
        for each in scanned.suppressed
        if is_new(each.finding)
    )
    return replace(
        report,
        findings=tuple(sorted(findings, key=lambda finding: SEVERITY_RANK[finding.severity])),
        suppressed=(*report.suppressed, *hidden),
        skipped=tuple(dict.fromkeys((*report.skipped, *scanned.skipped))),
    )


def _disclosing(report: Report, left_out: Mapping[str, str]) -> Report:
    skipped = (Skipped(path, reason) for path, reason in sorted(left_out.items()))
    return replace(report, skipped=(*report.skipped, *skipped))

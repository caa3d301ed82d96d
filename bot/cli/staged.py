"""`locksight review --staged`: what the next commit would introduce."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn

from bot.cli.configuring import config_for_review
from bot.cli.linking import link_change
from bot.cli.output import warn
from bot.cli.progress import showing_progress
from bot.cli.reporting import Reporting
from bot.git.process import GitError
from bot.git.repository import Repository
from bot.git.staging import Staged, staged_commit
from bot.git.trees import RevisionTree
from bot.review.analysis import review_change
from bot.review.links import Checkout
from rules import Report


@dataclass(frozen=True, kw_only=True)
class _Index(Checkout):
    staged: Staged

    def read(self, path: str) -> bytes:
        with suppress(GitError):
            return self.staged.repository.git("cat-file", "blob", f"{self.staged.commit}:{path}")
        return b""


def review_staged(repository: Repository, base: str | None, reporting: Reporting) -> NoReturn:
    with staged_commit(repository) as staged:
        scratch, commit = staged.repository, staged.commit
        if base is None:
            target = start = repository.find_commit("HEAD") or staged.nothing
        else:
            target = repository.commit(base)
            start = repository.merge_base(target, repository.commit("HEAD"))
        merging = repository.find_commit("MERGE_HEAD")
        config = reporting.config(lambda: config_for_review(scratch, target, start, commit))
        with reporting.cache() as cache, showing_progress() as progress:

            def since(parent: str) -> Report:
                options = reporting.options(config)
                return review_change(
                    scratch, parent, commit, options, cache=cache, progress=progress
                )

            report = since(start)
            if merging and report.findings:
                # A merge answers only for what neither side had.
                fresh = {finding.fingerprint for finding in since(merging).findings}
                own = (finding for finding in report.findings if finding.fingerprint in fresh)
                report = replace(report, findings=tuple(own))
        sources = partial(RevisionTree, scratch, commit)
        if reporting.write_mends(report, sources, repository.root):
            warn("The mends are in the working tree. What is staged is unchanged until `git add`.")
        index = _Index(repository, start, None, staged=staged)
        result = link_change(report, config, index, None, refresh=reporting.no_cache)
        reporting.finish(result, sources, repository.root)

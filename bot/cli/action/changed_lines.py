"""A change's diff from git, for a token that may not ask GitHub for it."""

from __future__ import annotations

from collections.abc import Sequence

from bot.git.clones import FetchedChange
from bot.github.pulls import PullFile
from bot.review.comments.anchors import Diff
from rules import Finding

_PLAIN = ("--text", "--no-color", "--no-ext-diff", "--no-textconv", "--unified=3")


def changed_lines(change: FetchedChange, findings: Sequence[Finding]) -> Diff:
    """Of the files through which the findings lead."""
    clone = change.repository
    steps = (step for f in findings for step in (f, *f.trace, f.acquired) if step)
    wanted, files = {step.path for step in steps}, []
    for file in clone.changed_sources(change.merge_base, change.head):
        if file.head_path is None or file.head_path not in wanted:
            continue
        if file.base_path is None:
            count = clone.git("cat-file", "blob", file.head_blob).count(b"\n") + 1
            patch = f"@@ -0,0 +1,{count} @@\n" + "+\n" * count
        else:
            text = clone.git("diff", *_PLAIN, file.base_blob, file.head_blob)
            patch = "".join(text.decode(errors="replace").partition("\n@@")[1:]).lstrip()
        files.append(PullFile(filename=file.head_path, status="modified", patch=patch))
    return Diff(files)

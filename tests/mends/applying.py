"""Mends sources in memory, as `--fix` would on disk."""

import rules
from tests.rules.harness import Tree

TOGETHER = rules.Options(mending=rules.Mending(together=True))


def module(source, go="1.21"):
    return {"go.mod": f"module example.com/app\n\ngo {go}\n", "a.go": source}


def mended(sources):
    """The text of `a.go` with every mend made."""
    tree = Tree(sources)
    findings = rules.scan(tree, TOGETHER).findings
    edits = [edit for finding in findings if finding.mend for edit in finding.mend.edits]
    return rules.apply_edits(tree.read("a.go"), edits).decode(errors="surrogateescape")

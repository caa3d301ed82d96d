"""Drop a file in to add a case; `harness.py` explains `// want`.

fixtures/NAME.go    scanned alone
fixtures/NAME/      scanned as the module example.com/app
reviews/NAME.diff   reviewed: a whole Go file, with `-` on the base's lines and `+` on the head's

A fixture's wants are those of a change that worsens older code; a scan keeps some of them back.
"""

from pathlib import Path

import pytest

import rules
from tests.rules.harness import Tree, as_if_new, mismatches, sides

HERE = Path(__file__).parent


def each(pattern):
    return pytest.mark.parametrize("path", sorted(HERE.glob(pattern)), ids=lambda path: path.stem)


@each("fixtures/*")
def test_scan(path):
    root, files = (path, path.rglob("*.*")) if path.is_dir() else (path.parent, [path])
    tree = Tree({file.relative_to(root).as_posix(): file.read_bytes() for file in files})
    problems = mismatches(tree, as_if_new(rules.scan(tree)))
    assert not problems, "\n".join(problems)


@each("reviews/*.diff")
def test_review(path):
    base, head = map(Tree, sides(path.read_text()))
    assert base.files != head.files
    problems = mismatches(head, rules.review(base, head))
    assert not problems, "\n".join(problems)

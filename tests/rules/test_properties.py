"""What must hold of any source, tried on the rules' own fixtures."""

import os
import random
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import rules
from tests.rules.harness import comments, review, scan

HERE = Path(__file__).parent
NAMES = [*(name.replace("-", "_") for name in rules.RULES if name != "lock-removed"), "idioms"]
SOURCES = {name: (HERE / "fixtures" / f"{name}.go").read_text() for name in NAMES}
each_source = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
CHANGES = sorted((HERE / "reviews").glob("*.diff"))


def split(source):
    """The package clause with the imports, and the declarations."""
    head, rest = source.split("\n)\n\n", 1)
    return f"{head}\n)\n\n", re.split(r"\n\n(?=\S)", rest.strip())


def join(head, declarations):
    return head + "\n\n".join(declarations) + "\n"


def reformat(source):
    return re.sub(r"\{\n", "{\n\n", source).replace("\t", "  ")


def reorder(source):
    head, declarations = split(source)
    random.Random(1).shuffle(declarations)
    return join(head, declarations)


def move(source):
    head, declarations = split(source)
    return {"z.go": join(head, declarations[::2]), "b.go": join(head, declarations[1::2])}


def rename_receivers(source):
    return re.sub(r"(?<![\w.\"%])([a-z])\b", r"\1\1_", source)


def rename_functions(source):
    head, declarations = split(source)
    rest = join("", declarations)
    for name in set(re.findall(r"^func \(.*?\) ([a-z]\w*)\(", rest, re.M)):
        rest = re.sub(rf"(?<=[. ]){name}\(", f"{name}2(", rest)
    return head + rest


@each_source
@pytest.mark.parametrize("change", [reformat, reorder, move, rename_receivers, rename_functions])
def test_a_refactoring_introduces_nothing(source, change):
    report = review(source, change(source))
    assert [(f.rule, f.function) for f in comments(report)] == []
    assert report.skipped == ()


@pytest.mark.parametrize("name", sorted(SOURCES))
def test_renaming_the_locks_introduces_nothing(name):
    assert comments(review(SOURCES[name], re.sub(r"\bmu\b", "mtx", SOURCES[name]))) == []


@each_source
def test_a_tree_against_itself_is_clean(source):
    assert review(source, source) == rules.Report()


@each_source
def test_a_review_is_the_difference_of_two_scans(source):
    def places(findings):
        return Counter((f.rule, f.function) for f in findings if f.rule != "suppression")

    head, declarations = split(source)
    after = comments(scan(source))
    faulty = sorted({f.line for f in after})
    rows = [source.split("\n")[line - 1] for line in faulty[::2]]
    kept = [d for d in declarations if not any(row in d for row in rows)]
    base = join(head, kept)
    difference = places(after) - places(comments(scan(base)))
    assert places(comments(review(base, source))) == difference


SCAN_ALL_FIXTURES = """
from pathlib import Path
import rules
from tests.rules.harness import scan

files = {f"{f.stem}/a.go": f.read_bytes() for f in Path("tests/rules/fixtures").glob("*.go")}
print(ascii(scan(files, mending=rules.Mending(lambda _: ()))))
# Trying a mend analyses the whole tree again, so mends are tried a file at a time.
print(ascii([scan(source) for source in files.values()]))
"""


@pytest.mark.slow
def test_output_does_not_depend_on_the_hash_seed():
    (output,) = {
        subprocess.check_output(
            [sys.executable, "-c", SCAN_ALL_FIXTURES],
            cwd=HERE.parents[1],
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
        for seed in ("1", "2", "3")
    }
    assert b"double-lock" in output
    assert b"mend=Mend(" in output

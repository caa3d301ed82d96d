"""The dumps that Go printed for `depot/`, and their diagnoses."""

from pathlib import Path

import rules
from tests.rules.harness import Tree

HERE = Path(__file__).parent
DEPOT = {
    file.relative_to(HERE / "depot").as_posix(): file.read_text()
    for file in (HERE / "depot").rglob("*.*")
}


def dump(name):
    return (HERE / "dumps" / f"{name}.txt").read_text()


def diagnosed(text, files=DEPOT):
    return rules.diagnose(text, Tree(files))


def parties(problem):
    return {(party.function, party.wants, *party.holds) for party in problem.parties}

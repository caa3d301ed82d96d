"""Measure how many slips, put into real projects, a review catches. See README.md."""

import argparse
import random
import re
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import rules
from bot.git.repository import Repository
from bot.git.trees import RevisionTree
from rules.syntax.parsing import end_line, line
from tests.bench import slips
from tests.bench.mutations import splice
from tests.bench.score import Bench, read_rows
from tests.rules.harness import Tree, comments

WITHOUT_MENDS = rules.Options(mending=rules.Mending(select=lambda findings: ()))
FOR_TESTS = re.compile("test|mock|fake")


def chosen(groups, rng):
    """One from each group, so that slips seldom meet, and of the kind that is rarest so far."""
    counts = Counter()
    for group in groups:
        slip = min(rng.sample(group, len(group)), key=lambda slip: counts[slip.kind])
        counts[slip.kind] += 1
        yield slip


def with_slips(sources, made):
    edits = {slip.path: [] for slip in made}
    for slip in made:
        edits[slip.path] += ((n.start_byte, n.end_byte, new.encode()) for n, new in slip.edits)
    return sources | {path: splice(sources[path], found) for path, found in edits.items()}


def is_caught(slip, findings):
    lines = range(line(slip.function), end_line(slip.function) + 1)
    fitting = (f for f in findings if f.rule in slips.RULES_FOR_SLIP[slip.kind])
    return any(p.path == slip.path and p.line in lines for f in fitting for p in (f, *f.trace))


def measure(bench, seed, case):
    """Each slip's kind and place, and whether it is caught."""
    repository = Repository.containing(bench.clone(case["repo"]))
    with RevisionTree(repository, case["commit"]) as tree:
        sources = {path: tree.read(path) for path in tree.files if not path.endswith("_test.go")}
    own = {
        path: source
        for path, source in sources.items()
        if rules.is_analysed(path, include_tests=False)
        and not (FOR_TESTS.search(path) or rules.is_generated(source))
    }
    found = []
    for groups in (slips.by_lock(own), slips.by_type(own), slips.of_design(own)):
        made = [*chosen(groups, random.Random(seed))]
        base, head = Tree(sources, None), Tree(with_slips(sources, made), None)
        findings = comments(rules.review(base, head, WITHOUT_MENDS))
        for slip in made:
            place = f"{case['repo']} {slip.path}:{line(slip.edits[0][0])}"
            found.append((slip.kind, place, is_caught(slip, findings)))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, nargs="+", help="files of changes, as history.jsonl")
    parser.add_argument("--clones", type=Path, default=Path(), help="folder of git clones")
    parser.add_argument("--only", default="", help="repositories whose name contains this")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--misses", action="store_true", help="list them")
    args = parser.parse_args()

    cases = [case for path in args.cases for case in read_rows(path) if args.only in case["repo"]]
    first = {case["repo"]: case for case in reversed(cases)}
    work = partial(measure, Bench([], args.clones.resolve(), args.jobs), args.seed)
    with ProcessPoolExecutor(args.jobs) as pool:
        results = [result for found in pool.map(work, first.values()) for result in found]
    for kind, place, caught in results:
        if args.misses and not caught:
            print(f"missed {place}: {kind}")
    for wanted in (*slips.RULES_FOR_SLIP, "all"):
        outcomes = [caught for kind, _, caught in results if wanted in (kind, "all")]
        print(f"{wanted:32}{sum(outcomes):5} of {len(outcomes):4}")


if __name__ == "__main__":
    main()

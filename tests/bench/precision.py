#!/usr/bin/env python3
"""Measure how many comments are real, by the verdicts in labels.jsonl. See README.md."""

import argparse
import json
import shlex
import sys
from collections import Counter, defaultdict
from pathlib import Path

from score import Bench, read_rows

HERE = Path(__file__).parent


def runs(cases, *, scans, reviews):
    """The scans that are listed, and one of each project at the first of its changes."""
    changes = [case for case in cases if case["kind"] != "scan"]
    first = {case["repo"]: case for case in reversed(changes)}
    listed = [case for case in cases if case["kind"] == "scan"]
    found = [case | {"kind": "scan"} for case in (*listed, *first.values())] if scans else []
    return found + (changes if reviews else [])


def analyse(bench, run):
    clone, commit = bench.clone(run["repo"]), run["commit"]
    if run["kind"] == "scan":
        return {"findings": bench.findings("scan", str(clone), "--rev", commit)}
    change = "--repo", str(clone), "--base", f"{commit}^", "--head", commit
    return {"findings": bench.findings("review", *change)}


def position(run, finding):
    mode = "scan" if run["kind"] == "scan" else "review"
    return mode, run["repo"], run["commit"][:10], finding["rule"], finding["path"], finding["line"]


def groups(mode, finding):
    severity, reasons = finding["severity"], finding.get("reasons") or [{"code": "none"}]
    yield mode, "severity", severity
    if severity != "note":
        yield mode, "all", "comments"
        yield mode, "rule", finding["rule"]
        yield mode, "evidence", reasons[0]["code"]


def report(results, labels):
    """Prints the precision of each group, and returns the comments that have no verdict."""
    counts, unjudged, troubled = defaultdict(Counter), [], 0
    for run in results:
        verdicts = []
        for finding in run.get("findings", ()):
            place = position(run, finding)
            verdict = labels.get(place, {}).get("verdict")
            for group in groups(place[0], finding):
                counts[group][verdict] += 1
            if finding["severity"] != "note":
                verdicts.append(verdict)
                unjudged += [] if verdict else [(place, finding["message"])]
        troubled += run["kind"] == "ordinary" and any(verdict != "real" for verdict in verdicts)
    for group, count in sorted(counts.items()):
        judged = count.total() - count[None]
        share = f"{count['real'] / judged:4.0%}" if judged else "    "
        print(
            f"{' '.join(group):48}{count['real']:4} of {judged:4} {share}  {count[None]} unjudged"
        )
    ordinary = sum(run["kind"] == "ordinary" for run in results)
    print(f"{troubled} of {ordinary} ordinary changes draw a comment that is not known to be real")
    return unjudged


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, nargs="+", help="files of changes, as history.jsonl")
    parser.add_argument("--clones", type=Path, default=Path(), help="folder of git clones")
    parser.add_argument("--command", default="locksight", help="how to start the product")
    parser.add_argument("--only", default="", help="repositories whose name contains this")
    parser.add_argument("--no-scans", action="store_true")
    parser.add_argument("--no-reviews", action="store_true")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--out", type=Path, help="keep results here, and skip those already kept")
    args = parser.parse_args()

    cases = [case for path in args.cases for case in read_rows(path) if args.only in case["repo"]]
    wanted = runs(cases, scans=not args.no_scans, reviews=not args.no_reviews)
    kept = read_rows(args.out) if args.out and args.out.exists() else []
    done = {(run["repo"], run["commit"], run["kind"]): run for run in kept}
    results = [
        done[k] for run in wanted if (k := (run["repo"], run["commit"], run["kind"])) in done
    ]
    missing = [run for run in wanted if (run["repo"], run["commit"], run["kind"]) not in done]
    bench = Bench(shlex.split(args.command), args.clones.resolve(), args.jobs)
    for result in bench.each(lambda run: analyse(bench, run), missing):
        results.append(result)
        if args.out:
            with args.out.open("a") as out:
                print(json.dumps(result), file=out)

    keys = "mode", "repo", "commit", "rule", "path", "line"
    labels = {tuple(row[key] for key in keys): row for row in read_rows(HERE / "labels.jsonl")}
    for (mode, repo, commit, rule, path, line), message in report(results, labels):
        print(f"no verdict: {mode} {repo}@{commit} {path}:{line} {rule}: {message}")
    failures = [run for run in results if "failed" in run]
    for run in failures:
        print(f"failed {run['repo']}@{run['commit'][:10]}: {run['failed']}")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())

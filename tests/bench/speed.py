"""Times the `locksight` command against a bare parse of the same files. See docs/performance.md."""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tree_sitter import Parser

from bot.git.repository import Repository
from bot.git.trees import FolderTree, RevisionTree
from rules.syntax.loading import is_analysed
from rules.syntax.parsing import GO

REPOSITORIES = ("nats-io/nats-server", "prometheus/prometheus", "containerd/containerd")
HISTORY = Path(__file__).with_name("history.jsonl")


def go_files(tree):
    return {p: tree.read(p) for p in tree.files if is_analysed(p, include_tests=False)}


def bare_parse(sources):
    parser, started = Parser(GO), time.perf_counter()
    for source in sources.values():
        parser.parse(source)
    return time.perf_counter() - started


def run(*command, **environment):
    """Wall seconds, and the peak memory of its largest process in MiB."""
    started = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, env=os.environ | environment, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        raise SystemExit(f"{shlex.join(map(str, command))} ended with {process.returncode}")
    return time.perf_counter() - started, usage.ru_maxrss >> 10


def ordinary_changes(name):
    """Oldest first."""
    rows = map(json.loads, HISTORY.read_text().splitlines())
    return [row["commit"] for row in rows if (row["repo"], row["kind"]) == (name, "ordinary")]


def measure(name, args):
    flat = args.clones / name.replace("/", "+")
    clone = next(f for f in (flat / "repo", flat, args.clones / name) if f.exists())
    commits = ordinary_changes(name)[-args.changes - 1 :]
    with RevisionTree(Repository.containing(clone), commits[-1]) as tree:
        sources = go_files(tree)
    parses = [bare_parse(sources)]

    def times_a_parse(seconds):
        """A shared machine's speed drifts, so each run goes by the parses just around it."""
        parses.append(bare_parse(sources))
        return seconds / statistics.mean(parses[-2:])

    def locksight(*words, cache=""):
        words += ("--format", "json") if cache else ("--format", "json", "--no-cache")
        return times_a_parse(run(args.command, *words, LOCKSIGHT_CACHE_DIR=cache)[0])

    def review(commit, cache=""):
        return locksight(
            "review", "--repo", clone, "--base", f"{commit}^", "--head", commit, cache=cache
        )

    scans, peers = [], []
    for _ in range(args.scans):
        scans.append(locksight("scan", clone, "--rev", commits[-1]))
        peers += [times_a_parse(semgrep(args.semgrep, sources))] if args.semgrep else []
    cold = [review(commit) for commit in commits[1::4]]
    with tempfile.TemporaryDirectory() as cache:
        warm = [review(commit, cache) for commit in commits][1:]
    runs = {"scan": scans, "cold": cold, "warm": warm, "semgrep": peers}
    figures = {work: statistics.median(ratios) for work, ratios in runs.items() if ratios}
    figures["warm p95"] = statistics.quantiles(warm, n=20, method="inclusive")[-1]
    ratios = ", ".join(f"{work} {ratio:.1f}x" for work, ratio in figures.items())
    print(f"{name}: parse {statistics.median(parses):.2f} s, {ratios}", flush=True)


def semgrep(command, sources):
    with tempfile.TemporaryDirectory() as folder:
        for path, source in sources.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_bytes(source)
        return run(*shlex.split(command), folder)[0]


def scale(folder, args):
    sources = go_files(FolderTree(folder))
    lines = sum(source.count(b"\n") for source in sources.values())
    seconds, memory = run(args.command, "scan", folder, "--format", "json", "--no-cache")
    ratio = seconds / bare_parse(sources)
    print(f"{folder}: {lines:,} lines, {seconds:.1f} s, {ratio:.1f}x, {memory} MiB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clones", type=Path, help="folder of git clones, as for score.py")
    parser.add_argument("--only", default="", help="repositories whose name contains this")
    parser.add_argument("--changes", type=int, default=20)
    parser.add_argument("--scans", type=int, default=3)
    parser.add_argument("--semgrep", help="a command to compare with; it is given a folder")
    parser.add_argument("--scale", type=Path, nargs="+", default=(), help="folders to scan")
    parser.add_argument("--command", default="locksight")
    args = parser.parse_args()
    for name in REPOSITORIES if args.clones else ():
        if args.only in name:
            measure(name, args)
    for folder in args.scale:
        scale(folder, args)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Measure how many confirmed lock mutants draw a new comment from a scan. See README.md."""

from __future__ import annotations

import argparse
import hashlib
import json
import shlex
import shutil
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from mutations import apply
from score import Bench, Row, ToolFailed, read_rows, share


def group_of(import_path: str) -> str:
    is_kept_out = int(hashlib.sha256(import_path.encode()).hexdigest(), 16) % 3 == 0
    return "kept-out" if is_kept_out else "tuning"


@dataclass(frozen=True)
class Sources:
    goroot: Path
    gopath: Path

    def lay_out(self, mutant: Row, tree: Path, edits: list) -> None:
        """The mutant's package, alone, as a module."""
        root = self.goroot if mutant["origin"] == "std" else self.gopath
        file = root / "src" / mutant["package"] / mutant["file"]
        source = file.read_bytes() if file.is_file() else b""
        if hashlib.sha256(source).hexdigest() != mutant["sha256"]:
            origin = mutant["go"] if mutant["origin"] == "std" else mutant["origin"]
            raise ToolFailed(f"{file} is missing, or is not that of {origin}")
        tree.mkdir(parents=True, exist_ok=True)
        for other in file.parent.glob("*.go"):
            shutil.copyfile(other, tree / other.name)
        (tree / file.name).write_bytes(apply(source, edits))
        (tree / "go.mod").write_text(f"module {mutant['package']}\n\ngo 1.21\n")


def identity(finding: Row) -> tuple[str, str, int]:
    """No edit moves a line, so a position tells an old comment from a new one."""
    return finding["rule"], finding["path"], finding["line"]


def is_about(finding: Row, mutant: Row) -> bool:
    first, last = mutant["lines"]
    return any(
        (place["path"] == mutant["file"] and first <= place["line"] <= last)
        or {"file": place["path"], "line": place["line"]} in mutant["race"]
        for place in (finding, *finding.get("trace", ()))
    )


def measure(bench: Bench, sources: Sources, mutants: list[Row]) -> list[Row]:
    def scan(mutant: Row, edits: list) -> list[Row]:
        with tempfile.TemporaryDirectory() as folder:
            sources.lay_out(mutant, Path(folder), edits)
            return bench.comments("scan", folder)

    samples = list({mutant["package"]: mutant for mutant in mutants}.values())
    unmutated = {r["package"]: r for r in bench.each(lambda m: {"found": scan(m, [])}, samples)}

    def run(mutant: Row) -> Row:
        before = unmutated[mutant["package"]]
        if "failed" in before:
            raise ToolFailed(before["failed"])
        old = set(map(identity, before["found"]))
        new = [f for f in scan(mutant, mutant["edits"]) if identity(f) not in old]
        return {"caught": [f for f in new if is_about(f, mutant)], "comments_before": len(old)}

    return list(bench.each(run, mutants))


def report(results: list[Row]) -> None:
    groups = defaultdict(list)
    for r in results:
        groups[group_of(r["package"])].append(r)
    for r in groups.get("tuning", ()):
        if not r.get("caught") and "failed" not in r:
            race = ", ".join(f"{place['file']}:{place['line']}" for place in r["race"])
            print(f"missed {r['id']} in {r['function']}: race at {race}")
    for name, group in sorted(groups.items()):
        kinds = ", ".join(
            f"{kind} {share([r for r in group if r['kind'] == kind], 'caught')}"
            for kind in sorted({r["kind"] for r in group})
        )
        before = {r["package"]: r.get("comments_before", 0) for r in group}
        print(
            f"{name}: caught {share(group, 'caught')}; {kinds}; "
            f"{sum(before.values())} comments on the {len(before)} unmutated packages"
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("group", choices=("tuning", "kept-out", "all"))
    parser.add_argument("--goroot", type=Path, default=Path("/usr/local/go"))
    parser.add_argument("--gopath", type=Path, default=Path("/usr/share/gocode"))
    parser.add_argument("--command", default="locksight", help="how to start the product")
    parser.add_argument("--cases", type=Path, default=Path(__file__).with_name("mutants.jsonl"))
    parser.add_argument("--only", default="", help="mutants whose id contains this")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--out", type=Path, help="write every result here as JSON Lines")
    parser.add_argument("--at-least", type=float, default=0, help="share caught")
    parser.add_argument("--lay-out", type=Path, help="write one mutant's package here, and stop")
    args = parser.parse_args()

    mutants = [
        mutant
        for mutant in read_rows(args.cases)
        if args.group in ("all", group_of(mutant["package"])) and args.only in mutant["id"]
    ]
    if not mutants:
        raise SystemExit("no mutant matches")
    sources = Sources(args.goroot, args.gopath)
    if args.lay_out:
        if len(mutants) > 1:
            raise SystemExit(f"{len(mutants)} mutants match; pick one with --only")
        try:
            sources.lay_out(mutants[0], args.lay_out, mutants[0]["edits"])
        except ToolFailed as error:
            raise SystemExit(str(error)) from error
        return 0
    results = measure(Bench(shlex.split(args.command), Path(), args.jobs), sources, mutants)
    if args.out:
        args.out.write_text("".join(json.dumps(r) + "\n" for r in results))
    report(results)
    failures = [r["failed"] for r in results if "failed" in r]
    for reason in sorted(set(failures)):
        print(f"failed: {reason}")
    print(f"caught {share(results, 'caught')}, {len(failures)} failed")
    caught = sum(bool(r.get("caught")) for r in results)
    return int(bool(failures) or caught / len(results) < args.at_least)


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Measure how many confirmed lock mutants `--fix` mends, and whether the result works.

See README.md.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from collect_mutants import output_of
from mend_trials import reaching_tests, trial
from score import Row, ToolFailed, git, read_rows, share
from score_mutants import Sources, group_of

_SOUND = ("restores the original", "passes")


def gofmt(source: bytes) -> bytes:
    return subprocess.run(["gofmt"], input=source, capture_output=True, check=True).stdout


def without_blank_lines(source: bytes) -> list[bytes]:
    return [row for row in source.split(b"\n") if row]


class Remembered(dict):
    """Kept in a file, if there is one, so that a stopped run carries on."""

    def __init__(self, file: Path | None) -> None:
        super().__init__(json.loads(file.read_text()) if file and file.exists() else {})
        self._file = file

    def of(self, key: str, work):
        if key not in self:
            self[key] = work()
            if self._file:
                self._file.write_text(json.dumps(self))
        return self[key]


@dataclass(frozen=True)
class Measure:
    mode: str
    command: list[str]
    sources: Sources
    remembered: Remembered

    def __call__(self, mutant: Row) -> Row:
        with tempfile.TemporaryDirectory() as scratch:
            tree, baseline = Path(scratch, "tree"), Path(scratch, "baseline.json")
            original = self._lay_out(mutant, tree, [])
            if self.mode == "review":
                git(tree, "init", "--quiet")
                git(tree, "add", "--all")
                git(tree, "commit", "--quiet", "--message=Unmutated")
                args = ["review", "--repo", tree, "--base", "HEAD"]
            else:
                self._locksight("scan", tree, "--write-baseline", baseline)
                args = ["scan", tree, "--baseline", baseline]
            mutated = self._lay_out(mutant, tree, mutant["edits"])
            done = self._locksight(*args, "--fix", "--format", "json")
            mended = {name: (tree / name).read_bytes() for name in mutated}
        remaining = [f for f in json.loads(done.stdout)["findings"] if f["severity"] != "note"]
        if mended == mutated:
            return {"caught": bool(remaining), "mended": False}
        outcome, output = self._judge(mutant, original, mutated, mended)
        found = {"caught": True, "mended": True, "remaining": len(remaining)}
        return found | {"outcome": outcome, "output": output}

    def _lay_out(self, mutant: Row, tree: Path, edits: list) -> dict[str, bytes]:
        """The mutated file goes through gofmt, as a person's would."""
        self.sources.lay_out(mutant, tree, edits)
        file = tree / mutant["file"]
        file.write_bytes(gofmt(file.read_bytes()))
        return {each.name: each.read_bytes() for each in tree.glob("*.go")}

    def _locksight(self, *args: object) -> subprocess.CompletedProcess:
        done = subprocess.run([*self.command, *map(str, args)], capture_output=True, text=True)
        if done.returncode > 1:
            raise ToolFailed(f"exit {done.returncode}: {done.stderr[-200:].strip()}")
        return done

    def _judge(self, mutant: Row, original: dict, mutated: dict, mended: dict) -> tuple[str, str]:
        for name, source in mended.items():
            was_clean = source != mutated[name] and gofmt(mutated[name]) == mutated[name]
            if was_clean and gofmt(source) != source:
                return "is not as gofmt has it", ""
        changed = {
            name: source
            for name, source in mended.items()
            if without_blank_lines(source) != without_blank_lines(original[name])
        }
        if not changed:
            return "restores the original", ""
        package = mutant["package"]
        tests = self.remembered.of(package, lambda: reaching_tests(package))[mutant["id"]]
        key = hashlib.sha256(repr((sorted(changed.items()), tests)).encode()).hexdigest()
        return self.remembered.of(key, lambda: trial(mutant, changed, tests))


def report(results: list[Row]) -> None:
    for r in results:
        if "failed" in r:
            print(f"failed: {r['id']}: {r['failed']}")
        elif r["mended"] and r["outcome"] not in _SOUND:
            print(f"{r['id']}: the mended package {r['outcome']}; {r['remaining']} findings remain")
    for name in ("tuning", "kept-out", "all"):
        if group := [r for r in results if name in ("all", group_of(r["package"]))]:
            outcomes = Counter(r["outcome"] for r in group if r.get("mended"))
            told = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
            print(
                f"{name}: caught {share(group, 'caught')}, mended {share(group, 'mended')}: {told}"
            )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=("review", "scan"))
    parser.add_argument("group", choices=("tuning", "kept-out", "all"))
    parser.add_argument("--command", default="locksight", help="how to start the product")
    parser.add_argument("--cases", type=Path, default=Path(__file__).with_name("mutants.jsonl"))
    parser.add_argument("--only", default="", help="mutants whose id contains this")
    parser.add_argument("--remember", type=Path, help="keep what Go's tests showed in this file")
    parser.add_argument("--out", type=Path, help="write every result here as JSON Lines")
    parser.add_argument("--at-least", type=float, default=0, help="share mended")
    args = parser.parse_args()

    mutants = [
        mutant
        for mutant in read_rows(args.cases)
        if args.group in ("all", group_of(mutant["package"])) and args.only in mutant["id"]
    ]
    if not mutants:
        raise SystemExit("no mutant matches")
    sources = Sources(*(Path(output_of("go", "env", name)) for name in ("GOROOT", "GOPATH")))
    measure = Measure(args.mode, shlex.split(args.command), sources, Remembered(args.remember))
    results = []
    for mutant in mutants:
        try:
            results.append(mutant | measure(mutant))
        except ToolFailed as error:
            results.append(mutant | {"failed": str(error)})
        if args.out:
            args.out.write_text("".join(json.dumps(r) + "\n" for r in results))
    report(results)
    mended = [r for r in results if r.get("mended")]
    is_faulty = any("failed" in r for r in results) or any(
        r["outcome"] not in _SOUND for r in mended
    )
    return int(is_faulty or len(mended) / len(results) < args.at_least)


if __name__ == "__main__":
    sys.exit(main())

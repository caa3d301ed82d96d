#!/usr/bin/env python3
"""Record the lock mutants in which Go's race detector finds a race. See README.md."""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mutant_build import SWITCH, TRACE, build
from mutations import Mutation, mutations

RACE = "WARNING: DATA RACE"
ACCESS = re.compile(r"^(?:Previous )?(?:atomic )?(?:read|write) at .*\n((?:  .*\n)*)", re.I | re.M)
FRAME = re.compile(r"^ +(/.*\.go):(\d+)", re.M)
REACHED = re.compile(r"lock mutant reached (\d+)")


@dataclass(frozen=True)
class Test:
    name: str
    seconds: float
    reaches: set[int]


@dataclass(frozen=True)
class Suite:
    binary: Path
    folder: Path
    seconds: float

    def run(self, mutant: str, *flags: str, patience: float = 1) -> tuple[bool, str]:
        """Whether the tests passed, and their output."""
        env = os.environ | {SWITCH: mutant, "GORACE": "halt_on_error=1 atexit_sleep_ms=0"}
        # A file, because a pipe stays open for as long as a test's stray child lives.
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                code = subprocess.run(
                    [self.binary, "-test.short", "-test.failfast", *flags],
                    cwd=self.folder,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    timeout=self.seconds * patience,
                ).returncode
            except subprocess.TimeoutExpired:
                code = None
            log.seek(0)
            return code == 0, log.read()

    def useful_tests(self) -> Iterator[Test]:
        """Those that pass unmutated, and take the package's locks on more than one goroutine."""
        _, listing = self.run("", "-test.list=^Test", patience=5)
        for name in re.findall(r"^Test\w*$", listing, re.M):
            started = time.monotonic()
            passed, output = self.run(TRACE, f"-test.run=^{name}$")
            if passed and "reached by two goroutines" in output:
                reaches = {int(index) for index in REACHED.findall(output)}
                yield Test(name, time.monotonic() - started, reaches)

    def covering(self, index: int, tests: list[Test]) -> list[str]:
        """The quickest tests that reach a mutant, as many as fit into the time."""
        names, spent = [], 0.0
        for test in sorted(tests, key=lambda test: test.seconds):
            if index in test.reaches and (spent := spent + test.seconds) <= self.seconds:
                names.append(test.name)
        return names


def race_lines(output: str, folder: Path, mutant: Mutation) -> list[dict]:
    """Each access's innermost line in the package, if one of them was made within the mutant."""
    report = output.partition(RACE)[2].partition("==========")[0]
    stacks = [
        [
            (Path(file).name, int(line))
            for file, line in FRAME.findall(stack)
            if Path(file).parent == folder and not file.endswith("_test.go")
        ]
        for stack in ACCESS.findall(report)
    ]
    first, last = mutant.lines
    if not any(file == mutant.file and first <= n <= last for stack in stacks for file, n in stack):
        return []
    return [{"file": file, "line": line} for file, line in sorted({s[0] for s in stacks if s})]


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def debian_package(file: Path) -> str:
    name = output_of("dpkg-query", "--search", str(file.resolve())).partition(":")[0]
    return output_of("dpkg-query", "--show", "--showformat=${Package}=${Version}", name)


def confirmed(import_path: str, seconds: float) -> Iterator[dict]:
    package = json.loads(output_of("go", "list", "-race", "-json", import_path))
    folder = Path(package["Dir"])
    sources = {file: (folder / file).read_bytes() for file in package.get("GoFiles", ())}
    mutants = list(mutations(sources))
    if not mutants or not (package.get("TestGoFiles") or package.get("XTestGoFiles")):
        return
    version = output_of("go", "env", "GOVERSION")
    origin = "std" if package.get("Standard") else debian_package(folder / mutants[0].file)
    with tempfile.TemporaryDirectory() as scratch:
        # Tests write into their working folder.
        copy = shutil.copytree(folder, Path(scratch, "package"), symlinks=True)
        suite = Suite(build(package, mutants, Path(scratch)), copy, seconds)
        tests = list(suite.useful_tests())
        for index, mutant in enumerate(mutants):
            if not (names := suite.covering(index, tests)):
                continue
            selection = f"-test.run=^({'|'.join(names)})$"
            race = race_lines(suite.run(str(index), selection, patience=2)[1], folder, mutant)
            if race and RACE not in suite.run("", selection, patience=2)[1]:
                yield {
                    "id": f"{import_path}/{mutant.file}:{mutant.line}:{mutant.kind}",
                    "package": import_path,
                    "origin": origin,
                    "go": version,
                    "file": mutant.file,
                    "sha256": hashlib.sha256(sources[mutant.file]).hexdigest(),
                    "function": mutant.function,
                    "lines": mutant.lines,
                    "kind": mutant.kind,
                    "edits": mutant.edits,
                    "race": race,
                }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="+", help="import paths")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("mutants.jsonl"))
    parser.add_argument("--seconds", type=float, default=2, help="of tests, for each mutant")
    args = parser.parse_args()

    args.out.touch()
    known = {json.loads(line)["id"] for line in args.out.read_text().splitlines()}
    for import_path in args.packages:
        count = 0
        try:
            for row in confirmed(import_path, args.seconds):
                count += 1
                if row["id"] not in known:
                    with args.out.open("a") as out:
                        print(json.dumps(row), file=out)
        except subprocess.CalledProcessError as error:
            print(f"{import_path}: skipped: {error.stderr.strip()[:300]}", flush=True)
        else:
            print(f"{import_path}: {count} confirmed", flush=True)


if __name__ == "__main__":
    main()

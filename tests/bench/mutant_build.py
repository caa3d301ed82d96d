"""Builds a package's tests once, with every mutant behind a switch that is read at start-up."""

from __future__ import annotations

import json
import subprocess
from collections import defaultdict
from pathlib import Path

from mutations import Mutation, apply, replacement, splice

SWITCH = "LOCK_MUTANT"
TRACE = "trace"

# It must not synchronise, or it would hide the races from the detector.
_SWITCH_SOURCE = """package %(package)s

import (
	mutantRuntime "runtime"
	mutantSyscall "syscall"
)

var lockMutantChosen, _ = mutantSyscall.Getenv("%(switch)s")
var lockMutantReached [%(count)d]bool
var lockMutantFirst [16]byte
var lockMutantShared bool

//go:norace
func lockMutant(index int, name string) bool {
	if lockMutantChosen != "%(trace)s" {
		return lockMutantChosen == name
	}
	if !lockMutantReached[index] {
		lockMutantReached[index] = true
		println("lock mutant reached", name)
	}
	if !lockMutantShared {
		var goroutine [16]byte
		mutantRuntime.Stack(goroutine[:], false)
		if lockMutantFirst[0] == 0 {
			lockMutantFirst = goroutine
		} else if lockMutantFirst != goroutine {
			lockMutantShared = true
			println("lock mutant reached by two goroutines")
		}
	}
	return false
}
"""


def build(package: dict, mutants: list[Mutation], scratch: Path) -> Path:
    """`package` is what `go list -json` prints. Raises CalledProcessError if it won't compile."""
    folder = Path(package["Dir"])
    files = {file: _switched(folder / file, mutants) for file in {m.file for m in mutants}}
    names = {"package": package["Name"], "switch": SWITCH, "trace": TRACE, "count": len(mutants)}
    files["lock_mutant.go"] = (_SWITCH_SOURCE % names).encode()
    for file, source in files.items():
        (scratch / file).write_bytes(source)
    overlay, binary = scratch / "overlay.json", scratch / "tests"
    overlay.write_text(json.dumps({"Replace": {str(folder / f): str(scratch / f) for f in files}}))
    command = ["go", "test", "-race", "-vet=off", "-ldflags=-w", f"-overlay={overlay}", "-c"]
    command += ["-o", str(binary), package["ImportPath"]]
    subprocess.run(command, check=True, capture_output=True, text=True)
    return binary


def _switched(file: Path, mutants: list[Mutation]) -> bytes:
    source = file.read_bytes()
    replacements = []
    cases = defaultdict(bytes)
    for index, mutant in enumerate(mutants):
        if mutant.file != file.name:
            continue
        chosen = b'lockMutant(%d, "%d")' % (index, index)
        for edit, (start, end) in zip(mutant.edits, mutant.statements, strict=True):
            if edit["do"] == "copy":
                to, _, text = replacement(source, edit)
                replacements.append((to, to, b"if %s { %s}; " % (chosen, text)))
            else:
                within = edit | {"start": edit["start"] - start, "end": edit["end"] - start}
                cases[start, end] += b"case %s: %s; " % (chosen, apply(source[start:end], [within]))
    for (start, end), text in cases.items():
        replacements.append((start, end, b"switch { %sdefault: %s }" % (text, source[start:end])))
    return splice(source, replacements)

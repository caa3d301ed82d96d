"""Builds a mended mutant, and runs its package's tests under the race detector."""

from __future__ import annotations

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from collect_mutants import RACE, Suite, output_of
from mutant_build import build
from mutations import mutations
from score import Row

SECONDS_OF_A_TEST = 3
SECONDS_OF_ALL_TESTS = 6
_PATIENCE = 20


def reaching_tests(import_path: str) -> dict[str, list[str]]:
    """For each mutant's id, the quickest tests that reach it and pass on the unmutated package."""
    package = json.loads(output_of("go", "list", "-race", "-json", import_path))
    folder = Path(package["Dir"])
    mutants = list(mutations({file: (folder / file).read_bytes() for file in package["GoFiles"]}))
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch, "package"), symlinks=True)
        binary = build(package, mutants, Path(scratch))
        tests = list(Suite(binary, copy, SECONDS_OF_A_TEST).useful_tests())
    choosing = Suite(binary, folder, SECONDS_OF_ALL_TESTS)
    return {
        f"{import_path}/{mutant.file}:{mutant.line}:{mutant.kind}": choosing.covering(index, tests)
        for index, mutant in enumerate(mutants)
    }


def trial(mutant: Row, files: dict[str, bytes], tests: list[str]) -> tuple[str, str]:
    """The outcome with these files in place of the package's own, and the output behind it."""
    folder = Path(output_of("go", "list", "-f", "{{.Dir}}", mutant["package"]))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for file, source in files.items():
            (scratch / file).write_bytes(source)
        overlay, binary = scratch / "overlay.json", scratch / "tests"
        replaced = {str(folder / file): str(scratch / file) for file in files}
        overlay.write_text(json.dumps({"Replace": replaced}))
        command = ["go", "test", "-race", "-vet=off", "-ldflags=-w", f"-overlay={overlay}", "-c"]
        command += ["-o", str(binary), mutant["package"]]
        built = subprocess.run(command, capture_output=True, text=True)
        if built.returncode:
            return "does not compile", built.stderr
        if not tests:
            return "has no tests", ""
        copy = shutil.copytree(folder, scratch / "package", symlinks=True)
        suite = Suite(binary, copy, SECONDS_OF_ALL_TESTS)
        passed, output = suite.run("", f"-test.run=^({'|'.join(tests)})$", patience=_PATIENCE)
    if passed:
        return "passes", ""
    return "races" if RACE in output else "fails", output[-6000:]

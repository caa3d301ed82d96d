"""Records `dumps/` again, after a change to `depot/`. It needs Go, gcc and two modules' sources.

python tests/diagnosis/record.py GO_DEADLOCK_DIR GOID_DIR
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
FATAL = "cycle deferred leak reader export channel gate generic iterator accounts once idle"


def main(go_deadlock: str, goid: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "depot")
        shutil.copytree(HERE / "depot", root)

        def go(*args: str, cgo: str = "0") -> str:
            env = {**os.environ, "CGO_ENABLED": cgo, "CC": "gcc", "GOFLAGS": "-mod=mod"}
            done = subprocess.run(["go", *args], cwd=root, env=env, check=True, stdout=-1)
            return done.stdout.decode().strip()

        goroot = go("env", "GOROOT")

        def record(name: str, *command: str) -> None:
            run = subprocess.run(command, cwd=root, stdout=-1, stderr=subprocess.STDOUT, timeout=60)
            text = run.stdout.decode().replace(goroot, "/usr/local/go")
            text = text.replace(scratch, "/home/ci/work")
            (HERE / "dumps" / f"{name}.txt").write_text(text)

        for module, folder in (("sasha-s/go-deadlock", go_deadlock), ("petermattis/goid", goid)):
            copy = shutil.copytree(folder, Path(scratch, module))
            (copy / "go.mod").write_text(f"module github.com/{module}\n\ngo 1.24\n")
            go("mod", "edit", f"-require=github.com/{module}@v0.0.0")
            go("mod", "edit", f"-replace=github.com/{module}={copy}")
        go("build", "-o", "depot", "./cmd/depot")
        go("build", "-o", "trimmed", "-trimpath", "./cmd/depot")
        go("build", "-o", "unoptimised", "-gcflags=example.com/...=-N -l", "./cmd/depot")
        go("build", "-o", "racy", "-race", "./cmd/depot", cgo="1")
        go("build", "-o", "watching", "./cmd/watched")
        go("test", "-c", "-o", "stock.test", "./stock")
        for fault in [*FATAL.split(), "map-write"]:
            record(fault, "./depot", fault)
        for ending in ("sigquit", "debug1", "debug2"):
            record(f"cycle-{ending}", "./depot", "cycle", ending)
        for fault in ("channel", "export", "accounts"):
            record(f"{fault}-debug1", "./depot", fault, "debug1")
        record("cycle-trimpath", "./trimmed", "cycle")
        record("docks", "./depot", "docks", "debug2")
        record("docks-unoptimised", "./unoptimised", "docks", "debug2")
        record("races", "./racy", "races")
        test = ("./stock.test", "-test.timeout=300ms")
        record("test-timeout", *test)
        record("test-timeout-json", "go", "tool", "test2json", *test, "-test.v=test2json")
        for fault in ("recursive", "order", "timeout", "gone"):
            record(f"go-deadlock-{fault}", "./watching", fault)


if __name__ == "__main__":
    main(*sys.argv[1:])

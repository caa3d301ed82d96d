"""Makes GoBench's kernels hang, and checks whom `locksight diagnose` names. See README.md."""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

HERE = Path(__file__).parent
STAND_IN_FRAME = re.compile(r"^.*\n\t\S*/sync/sync\.go:\d+.*\n", re.MULTILINE)


def lay_out(cases: list[dict], clone: Path, work: Path) -> None:
    """Each kernel as it is, for the product; and a copy whose locks keep books, to be run."""
    shutil.copytree(HERE / "hangs", work / "build", dirs_exist_ok=True)
    imports, entries = [], []
    for case in cases:
        name = case["id"]
        show = ["git", "-C", clone, "show", f"{case['commit']}:{case['path']}"]
        source = subprocess.run(show, check=True, capture_output=True, text=True).stdout
        watched = source.replace('"sync"', '"example.com/hangs/sync"')
        for folder, text in ((work / name, source), (work / "build" / name, watched)):
            folder.mkdir(exist_ok=True)
            (folder / "kernel.go").write_text(text)
        (work / name / "go.mod").write_text(f"module example.com/hangs/{name}\n\ngo 1.21\n")
        test = re.findall(r"^func (Test\w+)\(", source, re.MULTILINE)[0]
        imports.append(f'import {name} "example.com/hangs/{name}"\n')
        entries.append(f'func init() {{ kernels["{name}"] = {name}.{test} }}\n')
    (work / "build/list_test.go").write_text("".join(["package hangs\n", *imports, *entries]))


def collect(cases: list[dict], work: Path, attempts: int) -> None:
    build = ["go", "test", "-c", "-vet=off", "-o", work / "hang"]
    subprocess.run(build, cwd=work / "build", check=True, env={**os.environ, "CGO_ENABLED": "0"})
    for name in (case["id"] for case in cases):
        for attempt in range(attempts):
            if (work / f"{name}.json").exists():
                break
            env = {"KERNEL": name, "OUT": str(work / name), "GOMAXPROCS": "421"[attempt % 3]}
            with suppress(subprocess.TimeoutExpired):
                subprocess.run([work / "hang"], env=env, capture_output=True, timeout=20)


def mistakes(name: str, work: Path, command: list[str]) -> list[str]:
    dump = STAND_IN_FRAME.sub("", (work / f"{name}.txt").read_text())
    diagnose = [*command, "diagnose", "-", "--repo", work / name, "--format", "json"]
    done = subprocess.run(diagnose, input=dump, capture_output=True, text=True)
    if done.returncode != 1:
        return [f"exit status {done.returncode}: {done.stderr.strip()}"]
    blocked = json.loads(done.stdout)["blocked"]
    told = {each: entry for entry in blocked for each in (entry["goroutine"], *entry["alike"])}
    found = []
    for waiter, holds in json.loads((work / f"{name}.json").read_text()).items():
        entry = told.get(int(waiter), {})
        named = set(entry.get("held_by", ()))
        lines = {step["line"] for step in entry.get("left_locked", ())}
        if named:
            is_right = named <= {hold["goroutine"] for hold in holds}
        else:
            is_right = bool(lines) and lines <= {hold["line"] for hold in holds}
        if not is_right:
            found.append(f"{waiter} waits for {holds}, not for {named or lines or 'nobody'}")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clone", type=Path, required=True, help="GoBench's repository")
    parser.add_argument("--work", type=Path, required=True, help="keeps the dumps between runs")
    parser.add_argument("--attempts", type=int, default=6, help="runs of a kernel; 0 only scores")
    parser.add_argument("--command", default="locksight", help="how to start the product")
    args = parser.parse_args()
    work = args.work.resolve()
    cases = [json.loads(row) for row in (HERE / "kernels.jsonl").read_text().splitlines()]
    lay_out(cases, args.clone, work)
    if args.attempts:
        collect(cases, work, args.attempts)
    hung = [case["id"] for case in cases if (work / f"{case['id']}.json").exists()]
    print("never hung:", *(case["id"] for case in cases if case["id"] not in hung))
    wrong = {
        name: found for name in hung if (found := mistakes(name, work, shlex.split(args.command)))
    }
    for name, found in wrong.items():
        print(f"wrong {name}: {found[0]}")
    print(f"right in {len(hung) - len(wrong)} of the {len(hung)} kernels that hung")


if __name__ == "__main__":
    main()

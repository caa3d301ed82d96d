"""Builders that several test modules share."""

import subprocess
from dataclasses import replace
from pathlib import Path

from click.testing import CliRunner

from bot.cli import locksight
from rules.report import Edit, Finding, Mend

CLEAN_GO = """package box

import (
	"sync"
	"time"
)

type Box struct {
	mu sync.Mutex
	n  int
}

func (b *Box) Count() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.n
}

func (b *Box) Add() {
	time.Sleep(5 * time.Second)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.n++
}
"""
SLEEPY_GO = CLEAN_GO.replace("\tb.n++", "\ttime.Sleep(30 * time.Second)\n\tb.n++")
SLEEPY_LINE = 23


def mend(line, last, *added) -> Mend:
    """It replaces these lines of `a.go`."""
    return Mend("Mend it", (Edit("a.go", line, ("old",) * (last - line + 1), added),))


def finding(**fields) -> Finding:
    """At `a.go:10` unless told otherwise, with a fingerprint that follows its place."""
    base = Finding(
        rule="blocking-under-lock",
        severity="warning",
        path="a.go",
        line=10,
        function="Box.Add",
        lock="Box.mu",
        message="`b.mu` is held through a sleep of 30 s.",
        fingerprint=f"{fields.get('path', 'a.go')}:{fields.get('line', 10)}",
    )
    return replace(base, **fields)


def numbered(count: int, changed=(), without=()) -> str:
    """A file of distinct lines."""
    numbers = (n for n in range(1, count + 1) if n not in without)
    return "".join(f"// {'changed' if n in changed else 'line'} {n}\n" for n in numbers)


def open_pull(repo, base_files, head_files, title="Change"):
    """On a stand-in repository: a new `main`, and a pull request of one commit against it."""
    base = repo.git.commit(base_files, "Start")
    repo.git.set_branch("main", base)
    return repo.open_pull(title, repo.git.commit(head_files, title, parent=base))


def push(pull, files, message="More"):
    pull.push(pull.repo.git.commit(files, message, parent=pull.head))


def run_cli(*args):
    return CliRunner().invoke(locksight, [str(arg) for arg in args], catch_exceptions=False)


class WorkTree:
    def __init__(self, root: Path):
        self.root = root
        root.mkdir()
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *args) -> str:
        identity = ("-c", "user.name=dev", "-c", "user.email=dev@example.invalid")
        command = ["git", "-C", self.root, *identity, *args]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def write(self, files) -> None:
        """None deletes a file."""
        for name, content in files.items():
            path = self.root / name
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files) -> str:
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message=Change")
        return self.git("rev-parse", "HEAD")

"""Which commit really brought in a line, seen through moves, renamings and clean-ups."""

from __future__ import annotations

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache

from bot.deadline import Deadline
from bot.git.lock_calls import LockCall, lock_calls
from bot.git.process import GitError, run_git, split_names
from bot.git.repository import Repository

_MAX_MOVES = 20
_MAX_MESSAGES = 250
_LEAST_LIKENESS = 0.3
# An import or a rewrite of this many files says nothing about any one line of it.
_SWEEPING_FILES = 25
# Nor does the first use of a call that the package makes all over.
_COMMONPLACE_USES = 5
_NO_TESTS = ":(top,exclude)*_test.go"
# Whatever a work tree's attributes and configuration say, no program of theirs is run.
_PLAIN = ("--no-textconv", "--no-ext-diff", "--text")
_LOG = ("log", "--no-show-signature", "--no-follow", "--no-color", "--encoding=UTF-8")


@dataclass(frozen=True)
class Commit:
    id: str
    message: str

    @property
    def subject(self) -> str:
        return self.message.strip().partition("\n")[0]


class History:
    """Of the commit `tip`. Raises `GitError` when time is up, or the clone lacks an object."""

    def __init__(self, repository: Repository, tip: str, deadline: Deadline) -> None:
        self._root = repository.root
        self._tip = tip
        self._deadline = deadline
        self._calls_changed_by = cache(self._read_calls_changed_by)
        self._calls_in = cache(self._read_calls_in)

    def commits_up_to(self, head: str) -> list[Commit]:
        """Those that `head` adds, oldest first."""
        limit = f"--max-count={_MAX_MESSAGES}"
        return self._log("--no-merges", "--reverse", limit, f"{self._tip}..{head}")

    def latest_commits(self) -> list[Commit]:
        return self._log(f"--max-count={_MAX_MESSAGES}", self._tip)

    def pull_request_templates(self) -> str:
        places = (f":(top,glob,icase){folder}pull_request_template" for folder in ("", "*/"))
        pathspecs = [place + ending for place in places for ending in ("*", "/*")]
        return self._grep("-h", "-e", "-", self._tip, "--", *pathspecs).decode(errors="replace")

    def introducing_acquisition(self, path: str, source: bytes, line: int) -> Commit | None:
        """`source` is the file as it is now; None if the tip does not yet take the lock there."""
        present = lock_calls(path, source)
        call = next((call for call in present if call.line == line), None)
        return self._origin(call and _counterpart(call, self._calls_in(self._tip, path), present))

    def introducing_hold(self, path: str, function: str, field: str) -> Commit | None:
        """For a hold that the tip has and a change gives up: the first of the lock in `field`."""
        calls = [call for call in self._calls_in(self._tip, path) if call.function == function]
        named = [call for call in calls if call.lock.rpartition(".")[2] == field]
        embedded = [call for call in calls if not call.lock]
        return self._origin(next(iter(named or embedded), None))

    def introducing_call(self, path: str, call: str) -> Commit | None:
        """The commit that first made `call` in the package of `path`."""
        text, commit, folder = f"{call}(", self._tip, posixpath.dirname(path)
        if not 0 < self._uses(commit, text, _package(folder)).total() <= _COMMONPLACE_USES:
            return None
        for _ in range(_MAX_MOVES):
            search = (*_PLAIN, "--no-renames", f"-S{text}", commit)
            touching = self._log(*search, "--", _package(folder), _NO_TESTS)
            if not (touching and (parent := self._parent(origin := touching[-1].id))):
                return None
            lost = self._uses(parent, text, ":(top)*.go") - self._uses(origin, text, ":(top)*.go")
            if not lost:
                return self._unless_sweeping(origin, parent)
            commit, folder = parent, lost.most_common(1)[0][0]
        return None

    def merge_of(self, commit: Commit) -> Commit | None:
        """The merge that brought `commit` to the tip's branch, if it was not committed there."""
        span = f"{commit.id}..{self._tip}"
        descendants = set(self._git("rev-list", "--ancestry-path", span).decode().split())
        mainline = self._git("rev-list", "--first-parent", "--parents", span).decode()
        rows = [row for row in map(str.split, mainline.splitlines()) if row[0] in descendants]
        if not rows or len(rows[-1]) < 3 or rows[-1][1] == commit.id:
            return None
        return self._unless_sweeping(rows[-1][0], rows[-1][1])

    def _origin(self, site: LockCall | None) -> Commit | None:
        commit = self._tip
        for _ in range(_MAX_MOVES):
            if site is None:
                return None
            origin, path, line = self._blame(commit, site)
            if not (parent := self._parent(origin)):
                return None
            before, after = self._calls_changed_by(origin, parent)
            call = next((call for call in after if (call.path, call.line) == (path, line)), None)
            commit, site = parent, call and _counterpart(call, before, after)
            if call and site is None:
                return self._unless_sweeping(origin, parent)
        return None

    def _blame(self, commit: str, site: LockCall) -> tuple[str, str, int]:
        options = ("--porcelain", "-w", "--no-textconv", "--no-ignore-revs-file")
        listing = self._git("blame", *options, f"-L{site.line},+1", commit, "--", site.path)
        origin, line, *_ = listing.decode(errors="replace").split(maxsplit=2)
        name = re.search(rb"^filename (.*)$", listing, re.MULTILINE)
        return origin, _unquoted(name[1]) if name else site.path, int(line)

    def _parent(self, commit: str) -> str | None:
        """None for the first commit, and for the oldest of a shallow clone."""
        parents = self._git("rev-list", "-1", "--parents", commit).decode().split()[1:]
        return parents[0] if parents else None

    def _read_calls_changed_by(self, commit: str, parent: str) -> tuple[list[LockCall], ...]:
        paths = self._changed(commit, parent, *_PLAIN, "-G[lL]ock[A-Za-z]*\\(\\)")
        return tuple(list(self._calls_at(version, paths)) for version in (parent, commit))

    def _read_calls_in(self, commit: str, path: str) -> list[LockCall]:
        return list(self._calls_at(commit, [path]))

    def _calls_at(self, commit: str, paths: Sequence[str]) -> Iterator[LockCall]:
        paths = [path for path in paths if "\n" not in path]
        names = b"".join(os.fsencode(f"{commit}:{path}\n") for path in paths)
        replies, start = self._git("cat-file", "--batch=%(objectsize)", stdin=names), 0
        for path in paths:
            end = replies.index(b"\n", start)
            header, start = replies[start:end], end + 1
            if header.isdigit():
                yield from lock_calls(path, replies[start : start + int(header)])
                start += int(header) + 1
            self._seconds_left()

    def _changed(self, commit: str, parent: str, *options: str) -> list[str]:
        listing = ("diff-tree", "-r", "-z", "--name-only", "--no-renames", *options)
        return split_names(self._git(*listing, parent, commit, "--", ":(top)*.go", _NO_TESTS))

    def _unless_sweeping(self, commit: str, parent: str) -> Commit | None:
        if len(self._changed(commit, parent)) >= _SWEEPING_FILES:
            return None
        return self._log("-1", commit)[0]

    def _uses(self, commit: str, text: str, pathspec: str) -> Counter[str]:
        """How many lines of each folder hold `text`."""
        listing = self._grep("-c", "-z", "-F", "-e", text, commit, "--", pathspec, _NO_TESTS)
        uses: Counter[str] = Counter()
        for name, count in re.findall(r"([^\0]*)\0(\d+)\n", os.fsdecode(listing)):
            uses[posixpath.dirname(name.partition(":")[2])] += int(count)
        return uses

    def _grep(self, *args: str) -> bytes:
        with suppress(GitError):  # It also fails when nothing matches.
            return self._git("grep", "--no-color", "--no-textconv", "--text", *args)
        self._seconds_left()
        return b""

    def _log(self, *args: str) -> list[Commit]:
        entries = self._git(*_LOG, "-z", "--format=%H %B", *args).decode(errors="replace")
        return [Commit(*entry.split(" ", 1)) for entry in entries.split("\0") if " " in entry]

    def _git(self, *args: str, stdin: bytes = b"") -> bytes:
        return run_git(self._root, *args, stdin=stdin, timeout=self._seconds_left())

    def _seconds_left(self) -> float:
        if seconds := self._deadline.seconds_left:
            return seconds
        raise GitError("The time for reading history is up.")


def _unquoted(name: bytes) -> str:
    """Blame has no `-z`, and writes an unusual name as a string of C."""
    if name.startswith(b'"'):
        name = name[1:-1].decode("unicode_escape").encode("latin-1")
    return os.fsdecode(name)


def _package(folder: str) -> str:
    return ":(top,glob)" + posixpath.join(re.sub(r"[*?\[\\]", r"\\\g<0>", folder), "*.go")


def _counterpart(
    call: LockCall, before: Sequence[LockCall], after: Sequence[LockCall]
) -> LockCall | None:
    """What `call`, one of `after`, was before a change; None if the change introduced it."""

    def place(call: LockCall) -> tuple[str, ...]:
        return call.path, call.function, *call.action

    same = [old for old in before if place(old) == place(call)]
    now = [new for new in after if place(new) == place(call)]
    if len(now) == len(same):
        return same[now.index(call)]
    if same:
        old = _closest(call, same)
        if len(now) < len(same) or _closest(old, now) == call:
            return old
    # Only a call that disappeared can have been moved or renamed; a copy is a new acquisition.
    lost = Counter(map(place, before)) - Counter(map(place, after))
    old_functions = {old.function for old in before}
    candidates = [
        old
        for old in before
        if lost[place(old)] and old.method == call.method
        if old.function == call.function
        or call.likeness(old) >= _LEAST_LIKENESS
        or (_was_extracted(call, old) and call.function not in old_functions)
    ]
    return max(
        candidates,
        key=lambda old: (old.function == call.function, call.likeness(old)),
        default=None,
    )


def _closest(call: LockCall, others: Sequence[LockCall]) -> LockCall:
    words = call.next_lines.split()
    return max(others, key=lambda o: SequenceMatcher(None, words, o.next_lines.split()).ratio())


def _was_extracted(call: LockCall, old: LockCall) -> bool:
    return call.lock == old.lock and len(call.context & old.context) >= 0.7 * len(call.context)

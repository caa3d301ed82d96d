"""A question about one line: reading it as people type it, and finding its file in a tree."""

from __future__ import annotations

import posixpath
import re
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

import rules
from bot.errors import LocksightError
from bot.git.clones import FetchedChange
from bot.git.trees import RevisionTree, Tree
from bot.review.text.escape import printable, shortened
from rules import Answer, Cache, Options, Progress, is_analysed

_PLACE = re.compile(r"(.+?)(?::|#L)([0-9]{1,9})(?::[0-9]+)?[:.,?]?")
_MOST_CHOICES = 4


class Unanswerable(LocksightError):
    """The question names no line that is analysed. Names in the message stand in backticks."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class Place(NamedTuple):
    path: str
    line: int

    @classmethod
    def parse(cls, text: str) -> Place:
        """`PATH:LINE`, also with a column after it, or as the `PATH#L12` of a link."""
        found = _PLACE.fullmatch(text.replace("`", "").strip())
        if not found or not int(found[2]):
            raise Unanswerable("Name the line as `PATH:LINE`, such as `pkg/cache/task.go:377`.")
        return cls(found[1], int(found[2]))


def ask(
    tree: Tree,
    place: Place,
    options: Options,
    *,
    cache: Cache | None = None,
    progress: Progress | None = None,
) -> Answer:
    """The end of a path is enough, if only one file has it."""
    path = _file_named(tree, place.path)
    if path in tree.left_out or path in tree.links:
        cause = tree.left_out.get(path, "it is a symbolic link")
        raise Unanswerable(f"`{path}` is not analysed: {cause}.")
    if not is_analysed(path, include_tests=True):
        raise Unanswerable(f"`{path}` is not analysed: it is vendored code or test data.")
    if not is_analysed(path, include_tests=options.include_tests):
        raise Unanswerable(f"`{path}` is a test file; `tests: true` in the config includes those.")
    last = tree.read(path).removesuffix(b"\n").count(b"\n") + 1
    if place.line > last:
        raise Unanswerable(f"`{path}` ends at line {last}.")
    return rules.why(tree, path, place.line, options, cache=cache, progress=progress)


def ask_at_head(
    place: Place, change: FetchedChange, options: Options, cache: Cache
) -> Answer | Unanswerable:
    """For a process of its own, which hands its result back as data."""
    with RevisionTree(change.repository, change.head) as tree:
        try:
            return ask(tree, place, options, cache=cache)
        except Unanswerable as error:
            return error


def _file_named(tree: Tree, given: str) -> str:
    files = sorted(p for p in (*tree.files, *tree.left_out, *tree.links) if p.endswith(".go"))
    name = posixpath.normpath(given.replace("\\", "/")).lstrip("/")
    if exact := next((each for each in (given, name) if each in files), None):
        return exact
    ending = [path for path in files if path.endswith(f"/{name}")]
    ending = [path for path in ending if is_analysed(path, include_tests=True)] or ending
    if len(ending) == 1:
        return ending[0]
    shown = shortened(given, 200)
    if ending:
        raise Unanswerable(f"`{shown}` could be {_choices(ending)}. Give more of its path.")
    names = {Path(path).name for path in files}
    close = get_close_matches(Path(name).name, sorted(names), n=1, cutoff=0.8)
    near = [path for path in files if [Path(path).name] == close]
    hint = f" Did you mean {_choices(near)}?" if near else ""
    raise Unanswerable(f"There is no Go file `{shown}`.{hint}")


def _choices(paths: list[str]) -> str:
    shown = [f"`{path}`" for path in paths[:_MOST_CHOICES]]
    shown += [f"{len(paths) - len(shown)} more"] * (len(paths) > len(shown))
    return " or ".join(filter(None, (", ".join(shown[:-1]), shown[-1])))

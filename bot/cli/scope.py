"""What a scan reports on, and how much around that it has to read."""

from __future__ import annotations

import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from bot.cli.output import warn
from bot.errors import LocksightError
from bot.git.process import GitError, GitMissing, split_names
from bot.git.repository import Repository
from bot.git.trees import FolderTree, RevisionTree, Tree
from bot.review.analysis import head_tree
from rules import Report, is_analysed


@dataclass(frozen=True)
class Scope:
    """Each path is absolute, and lies within the next."""

    target: Path
    """The folder or file to report on."""
    folder: Path
    """That folder, or the file's."""
    root: Path
    """Of the tree to analyse."""
    top: Path
    """The repository's root, or else `root`."""
    repository: Repository | None = None
    commit: str | None = None
    """None for the files on disk."""

    @classmethod
    def around(cls, given: Path, revision: str | None) -> Scope:
        if given.name == "...":  # Go's `./...`; a folder is always read with all that is below it.
            given = given.parent
        target = given.resolve()
        folder = target if target.is_dir() else target.parent
        is_go_file = target.suffix == ".go" and (target.is_file() or revision is not None)
        if not (target.is_dir() or (is_go_file and folder.is_dir())):
            raise LocksightError(f"{given} is not a folder or a Go file.")
        is_bare = (folder / "HEAD").is_file() and (folder / "objects").is_dir()
        repository, commit = None, None
        if revision is not None or is_bare:
            repository = Repository.containing(folder)
            commit = repository.commit("HEAD" if revision is None else revision)
        else:
            with suppress(GitError):
                repository = Repository.containing(folder)
        if repository is None or not folder.is_relative_to(repository.root) or repository.bare:
            root = folder if commit else _module_on_disk(folder, None) or folder
            return cls(target, folder, root, root, repository if commit else None, commit)
        return cls(
            target,
            folder,
            _root_in(repository, commit, folder),
            repository.root,
            repository,
            commit,
        )

    def open_tree(self) -> Tree:
        if self.repository and self.commit:
            below = "" if self.root == self.top else f":{_relative(self.root, self.top)}"
            return RevisionTree(self.repository, f"{self.commit}{below}")
        if not (self.root / ".git").exists() or not (self.repository or self.root == self.target):
            return FolderTree(self.root)
        try:
            tree = head_tree(Repository.containing(self.root), None)
        except GitMissing as error:
            warn(f"{error} So files that it would ignore are read too.")
            return FolderTree(self.root)
        if self.target != self.root:
            # What is asked for by name is wanted even if git ignores it.
            named = None if self.target == self.folder else [self.target.name]
            asked = FolderTree(self.folder, named)
            tree.files |= {self._from_root(path): blob for path, blob in asked.files.items()}
            tree.links |= {self._from_root(path): to for path, to in asked.links.items()}
            tree.left_out |= {self._from_root(path): why for path, why in asked.left_out.items()}
        return tree

    def holds(self, path: str, start: Path) -> bool:
        """Whether `path`, spelt from the folder `start`, is to be reported on."""
        return start == self.target or (start / path).is_relative_to(self.target)

    def narrowed(self, report: Report) -> Report:
        """Done after the analysis, so that a finding is the same one as in the root's scan."""
        root = self.root
        return replace(
            report,
            findings=tuple(f for f in report.findings if self.holds(f.path, root)),
            skipped=tuple(s for s in report.skipped if self.holds(s.path, root)),
            suppressed=tuple(s for s in report.suppressed if self.holds(s.finding.path, root)),
            suppressions=tuple(s for s in report.suppressions if self.holds(s.path, root)),
        )

    def _from_root(self, path: str) -> str:
        return _relative(self.folder / path, self.root)


def _root_in(repository: Repository, commit: str | None, folder: Path) -> Path:
    """The module's root. Tracked code that is in no module belongs with all its repository."""
    top = repository.root
    if folder == top:
        return top
    if commit is None:
        is_tracked = bool(Repository(folder, bare=False).git("ls-files", "-z"))
        module = _module_on_disk(folder, top)
    else:
        is_tracked = True
        manifests = {_relative(each / "go.mod", top): each for each in _upward(folder, top)}
        listing = repository.git("ls-tree", "-z", "--name-only", commit, "--", *manifests)
        present = split_names(listing)
        module = next((each for path, each in manifests.items() if path in present), None)
    return module or (_upward(folder, top)[-1] if is_tracked else folder)


def _module_on_disk(folder: Path, top: Path | None) -> Path | None:
    """Like Go, this ignores a `go.mod` that was left in the system's temporary folder."""
    scratch = Path(tempfile.gettempdir()).resolve()
    return next(
        (f for f in _upward(folder, top) if f != scratch and (f / "go.mod").is_file()), None
    )


def _upward(folder: Path, top: Path | None) -> list[Path]:
    """`folder` and its parents, short of one from which it is vendored code or test data."""
    found = [folder]
    for parent in folder.parents:
        if found[-1] == top or not is_analysed(
            _relative(folder / "any.go", parent), include_tests=True
        ):
            break
        found.append(parent)
    return found


def _relative(path: Path, start: Path) -> str:
    return path.relative_to(start).as_posix()

"""`--diff` and `--fix`: prints a report's mends, or writes them to the working tree."""

from __future__ import annotations

import os
import stat
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import click

from bot.cli.output import warn
from bot.errors import LocksightError
from bot.review.text.diffs import patch_rows
from bot.review.text.escape import printable
from bot.review.text.summary import counted
from bot.review.text.workflow_commands import inert
from rules import Edit, Finding, Report, SourceTree, apply_edits, collide, is_generated

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


class Mends:
    """Those of a report that can be made at once, by file."""

    def __init__(self, report: Report, analysed: SourceTree) -> None:
        self._faults = [finding for finding in report.findings if finding.severity != "note"]
        self._mended: dict[str, list[Finding]] = {}
        self._old: dict[str, bytes] = {}
        for finding in self._faults:
            if finding.mend:
                path = finding.mend.edits[0].path
                old = self._old.setdefault(path, analysed.read(path))
                together = [*self._mended.get(path, ()), finding]
                if not (is_generated(old) or collide(_edits(together))):
                    self._mended[path] = together

    def print_diff(self) -> None:
        for path in sorted(self._mended):
            for row in patch_rows(path, self._old[path], self._new(path, self._old[path])):
                if sys.stdout.isatty():
                    colour = None if os.environ.get("NO_COLOR") else _COLOURS.get(row[0])
                    click.echo(inert(click.style(printable(row.rstrip("\r")), fg=colour)))
                else:
                    click.echo(inert(row).encode(errors="surrogateescape"))
        self._count("There are mends for", sum(map(len, self._mended.values())))

    def write(self, top: Path) -> bool:
        """Whether anything was written. A file that can't be does not stop the others."""
        done, failures = 0, []
        for path, findings in sorted(self._mended.items()):
            try:
                _replace(top / path, self._mended_on_disk(top, path))
            except (OSError, LocksightError) as error:
                failures.append(f"{path} was left as it is: {getattr(error, 'strerror', error)}")
                continue
            done += len(findings)
            for mend in dict.fromkeys(finding.mend for finding in findings if finding.mend):
                warn(f"{path}:{mend.edits[-1].line}: {mend.title}.")
        self._count("Mended", done)
        if failures:
            raise LocksightError(f"{'; '.join(failures)}.")
        return bool(done)

    def _mended_on_disk(self, top: Path, path: str) -> bytes:
        """What is staged may differ from the working file in its line endings alone."""
        content = (top / path).read_bytes()
        if content.replace(b"\r\n", b"\n") != self._old[path].replace(b"\r\n", b"\n"):
            raise LocksightError("it differs from what was analysed")
        return self._new(path, content)

    def _new(self, path: str, content: bytes) -> bytes:
        try:
            return apply_edits(content, _edits(self._mended[path]))
        except ValueError:
            raise LocksightError(f"{path} has changed since it was analysed") from None

    def _count(self, lead: str, mended: int) -> None:
        if self._faults:
            warn(f"{lead} {mended} of {counted(len(self._faults), 'finding')}.")


def _edits(findings: Iterable[Finding]) -> list[Edit]:
    return [edit for finding in findings if finding.mend for edit in finding.mend.edits]


def _replace(file: Path, new: bytes) -> None:
    """The new content is written beside the file, and takes its place in one step."""
    status = file.lstat()
    if not stat.S_ISREG(status.st_mode):
        raise LocksightError("it is not a regular file")
    if not status.st_mode & stat.S_IWUSR:
        raise LocksightError("it is read-only")
    descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=".locksight-")
    scratch = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as opened:
            opened.write(new)
            opened.flush()
            os.fsync(descriptor)
        if hasattr(os, "chown"):
            with suppress(PermissionError):
                os.chown(scratch, status.st_uid, status.st_gid)
        scratch.chmod(stat.S_IMODE(status.st_mode))
        scratch.replace(file)
    finally:
        scratch.unlink(missing_ok=True)

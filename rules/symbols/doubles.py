"""Finds the files that exist for tests: mocks, fakes and helpers that the program never uses."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping

from rules.symbols.modules import Modules
from rules.syntax.nodes import File, Function, names_in

_TEST_MODULES = ("/testify/", "/gomock", "/ginkgo", "/gomega")
_GO_TESTS = ("Test", "Benchmark", "Fuzz")
_ROLE = re.compile(r"(?:mock|fake|stub)(?:s|ed)?|e2e|test(?:s|ing|utils?|helpers?|suite)?")


def test_doubles(files: Mapping[str, File], modules: Modules) -> set[str]:
    """A file must say that it is for tests, and nothing but such files may use it."""
    doubles = {path for path, file in files.items() if _claims_to_be_one(path, file)}
    helping = {posixpath.dirname(path) for path in doubles if _offers_helpers(files[path])}
    # As `testing/iotest` is. The name alone would also fit `contest`.
    packages = {folder for folder in helping if folder.endswith(("test", "testing"))}
    doubles.update(path for path in files if posixpath.dirname(path) in packages)
    users = [path for path in files if path not in doubles]
    while users and doubles:
        seen: dict[str | None, set[str]] = {}
        folders = set(map(posixpath.dirname, doubles))
        for path in users:
            imported = (modules.folder(name) for _, name in files[path].imports)
            for folder in folders.intersection((posixpath.dirname(path), *imported)):
                seen.setdefault(folder, set()).update(files[path].mentions.split())
        users = [
            path
            for path in doubles
            if not path.endswith("_test.go")
            and not _declared(files[path]).isdisjoint(seen.get(posixpath.dirname(path), ()))
        ]
        doubles.difference_update(users)
    return doubles


def _claims_to_be_one(path: str, file: File) -> bool:
    imports = [name for _, name in file.imports]
    if any(part in name for name in imports for part in _TEST_MODULES):
        return True
    if _offers_helpers(file):
        return True
    *folders, stem = path.removesuffix(".go").split("/")
    # As `net/http/httptest` is for the tests of `net/http`.
    extends_parent = len(folders) > 1 and folders[-1] == f"{folders[-2]}test"
    words = (word for name in (*folders, stem) for word in re.split("[_-]", name))
    return extends_parent or any(map(_ROLE.fullmatch, words))


def _offers_helpers(file: File) -> bool:
    imports_testing = any(name == "testing" for _, name in file.imports)
    return imports_testing and any(map(_helps_tests, file.functions))


def _helps_tests(function: Function) -> bool:
    """It is offered to tests, and is not one itself."""
    types = (name for param in function.params for name in names_in(param.type))
    is_offered = function.name[:1].isupper() and not function.name.startswith(_GO_TESTS)
    return is_offered and any(name.startswith("testing.") for name in types)


def _declared(file: File) -> set[str]:
    functions = {function.name for function in file.functions if not function.receiver}
    return (functions | {type_.name for type_ in file.types}) - {"init", "main"}

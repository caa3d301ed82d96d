"""What the analysis never sees, although Go may build it: links, submodules, nested `vendor`."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator

from bot.git.trees import Tree
from rules import Options, is_analysed

_LINK = "it is a symbolic link, which is not followed"
_SUBMODULE = "it is a submodule, whose code is not read"
_VENDOR = "it is under a vendor folder that stands beside no go.mod"


def is_wanted(path: str, options: Options) -> bool:
    return is_analysed(path, include_tests=options.include_tests) and options.reports_on(path)


def unread_in_tree(tree: Tree, options: Options) -> dict[str, str]:
    """The reasons, by path."""
    return (
        {path: _LINK for path in tree.links if is_wanted(path, options)}
        | dict.fromkeys(_submodules(tree, options), _SUBMODULE)
        | {folder: _VENDOR for _, folder in _under_stray_vendor(tree, options)}
    )


def unread_in_change(
    before: Tree, after: Tree, options: Options, is_changed: Callable[[str], bool]
) -> dict[str, str]:
    """`is_changed` takes any path, since a link may lead to a file that is no source."""

    def leads_to_a_change(link: str) -> bool:
        target = after.links[link]
        return before.links.get(link) != target or is_changed(_resolved(link, target))

    links = (path for path in after.links if is_wanted(path, options) and leads_to_a_change(path))
    submodules = (
        path
        for path in _submodules(after, options)
        if before.submodules.get(path) != after.submodules[path]
    )
    vendored = (
        path
        for path, _ in _under_stray_vendor(after, options)
        if before.files.get(path) != after.files[path]
    )
    return (
        dict.fromkeys(links, _LINK)
        | dict.fromkeys(submodules, _SUBMODULE)
        | dict.fromkeys(vendored, _VENDOR)
    )


def _resolved(link: str, target: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(link), target))


def _submodules(tree: Tree, options: Options) -> Iterator[str]:
    return (path for path in tree.submodules if is_wanted(f"{path}/any.go", options))


def _under_stray_vendor(tree: Tree, options: Options) -> Iterator[tuple[str, str]]:
    """Each file with its folder. Only a module's own `vendor` is sure to be other people's code."""
    for path in tree.files:
        module, found, _ = path.partition("/vendor/")
        if not found or path.startswith("vendor/") or f"{module}/go.mod" in tree.files:
            continue
        tests = options.include_tests
        elsewhere = re.sub("(?<=/)vendor/", "", path)
        is_hidden = is_analysed(elsewhere, include_tests=tests) != is_analysed(
            path, include_tests=tests
        )
        if is_hidden and options.reports_on(path):
            yield path, f"{module}/vendor"

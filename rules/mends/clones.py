"""Returns a copy of a guarded map or slice, in the way that the module's Go version allows."""

from __future__ import annotations

import posixpath
import re
from itertools import count

from rules.inputs import SourceTree
from rules.mends import needs
from rules.mends.patches import GoSource, NotMechanical, Patch
from rules.mends.statements import function_of, inside, only
from rules.report import Mend
from rules.syntax.concrete import Element

_GO_VERSION = re.compile(rb"^[ \t]*go[ \t]+(\d{1,4})\.(\d{1,4})", re.M)
_FIRST_WITH_CLONE = (1, 21)


def return_clones(source: GoSource, need: needs.Clone, tree: SourceTree) -> Mend:
    patch, has_clone = Patch(source), _go_version(tree, source.path) >= _FIRST_WITH_CLONE
    for value in dict.fromkeys(need.values):
        use, text = _handed_out(source, value), value.text
        package = "maps" if value.is_map else "slices"
        is_free = has_clone and package not in need.taken_names
        if is_free and _can_name(patch, package, use):
            patch.replace(use, f"{package}.Clone({text})")
        elif value.is_map:
            _copy_by_loop(patch, use, value)
        else:
            patch.replace(use, f"append({text}[:0:0], {text}...)")
    return patch.mend(f"Return a copy of `{need.values[0].text}`")


def _go_version(tree: SourceTree, path: str) -> tuple[int, int]:
    """That of the nearest `go.mod`. Without one, nothing recent can be relied on."""
    while path:
        path = posixpath.dirname(path)
        if (manifest := posixpath.join(path, "go.mod")) in tree.files:
            found = _GO_VERSION.search(tree.read(manifest))
            return (int(found[1]), int(found[2])) if found else (0, 0)
    return 0, 0


def _handed_out(source: GoSource, value: needs.Escaping) -> Element:
    """In the `return` itself, or else where the function puts it aside for that."""
    found = source.elements(value.line)
    leaving = only(e for e in found if e.kind == "return_statement" and e.line == value.line)
    for scope in (leaving, function_of(leaving)):
        uses = (each for each in inside([scope]) if each.parent and each.text == value.text)
        if whole := [use for use in uses if _is_whole_value(use)]:
            return only(whole)
    raise NotMechanical


def _is_whole_value(use: Element) -> bool:
    holder = use.parent
    assert holder is not None
    if holder.kind == "literal_element":
        return holder.role != "key"
    return holder.kind == "expression_list" and holder.role != "left"


def _can_name(patch: Patch, package: str, use: Element) -> bool:
    """Imports the package if need be. False where its name stands for something else."""
    source = patch.source
    declaration = [*use.ancestors()][-1]
    names = (each for each in declaration.walk() if each.kind == "identifier")
    if any(name.text == package and name.role != "operand" for name in names):
        return False
    imports = source.syntax.declarations("import_declaration")
    specs = [each for group in imports for each in group.walk() if each.kind == "import_spec"]
    for spec in specs:
        path, alias = _path(spec), spec.child("name")
        if (alias.text if alias else path.rpartition("/")[2]) == package:
            return path in (package, f"golang.org/x/exp/{package}")
    _add_import(patch, package, [spec for spec in specs if _path(spec) != "C"])
    return True


def _path(spec: Element) -> str:
    return spec.parts[-1].text.strip('"`')


def _add_import(patch: Patch, package: str, specs: list[Element]) -> None:
    """Among the standard library's, in order. Else in a paragraph of its own, before the others."""
    source, quoted = patch.source, f'"{package}"'
    standard = [spec for spec in specs if "." not in _path(spec).partition("/")[0]]
    if not specs:
        clause = only(source.syntax.declarations("package_clause"))
        patch.elsewhere(clause.end_line + 1, 0, "", f"import {quoted}")
        return
    first = (standard or specs)[0]
    assert first.parent is not None
    if first.parent.kind == "import_declaration":
        if source.comment(first.line) or first.line != first.end_line:
            raise NotMechanical
        rows = [f"\t{quoted}", *[""] * (not standard), f"\t{first.text}"]
        is_later = bool(standard) and _path(first) < package
        patch.elsewhere(first.line, 1, "import (", *(rows[::-1] if is_later else rows), ")")
        return
    source.require_own_lines(first)
    indent, paragraph = source.indent(first.line), _paragraph(first, specs)
    if not standard:
        patch.elsewhere(first.parent.line + 1, 0, indent + quoted, "")
        return
    earlier = [spec for spec in paragraph if _path(spec) < package]
    line = earlier[-1].line + 1 if earlier else paragraph[0].line
    if source.aligned_end(line - 1) and source.aligned_end(line):
        raise NotMechanical  # It would part two comments that are lined up.
    patch.elsewhere(line, 0, indent + quoted)


def _paragraph(spec: Element, specs: list[Element]) -> list[Element]:
    """The imports on the unbroken run of lines around one, which gofmt sorts together."""
    by_line = {each.line: each for each in specs}
    first = next(line for line in count(spec.line, -1) if line - 1 not in by_line)
    last = next(line for line in count(spec.line) if line + 1 not in by_line)
    return [by_line[line] for line in range(first, last + 1)]


def _copy_by_loop(patch: Patch, use: Element, value: needs.Escaping) -> None:
    """The loop needs the map's type, which only the function's result spells for certain."""
    function, operands = function_of(use), use.parent
    leaving, result = operands and operands.parent, function.child("result")
    if not (operands and leaving and result and leaving.kind == "return_statement"):
        raise NotMechanical
    position = operands.parts.index(use)
    types = [result]
    if result.kind == "parameter_list":
        types = [each.parts[-1] for each in result.parts for _ in each.parts[:-1] or [each]]
    taken = {each.text for each in function.walk() if each.kind == "identifier"}
    name = next((name for name in ("clone", "copied") if name not in taken), None)
    if position not in value.results or name is None or "\n" in types[position].text:
        raise NotMechanical
    patch.before(
        leaving,
        f"{name} := make({types[position].text}, len({value.text}))",
        f"for k, v := range {value.text} {{",
        f"\t{name}[k] = v",
        "}",
    )
    patch.replace(use, name)

"""Gives a method a pointer receiver, where no use of its type could then stop compiling."""

from __future__ import annotations

import posixpath

from rules.inputs import SourceTree
from rules.mends import needs
from rules.mends.patches import GoSource, NotMechanical, Patch
from rules.mends.statements import assigned, calls, only
from rules.report import Mend
from rules.syntax.concrete import Element

_PART_OF_A_NAME = ("generic_type", "qualified_type", "selector_expression", "parenthesized_type")


def take_pointer(source: GoSource, need: needs.PointerReceiver, tree: SourceTree) -> Mend:
    method = only(e for e in source.syntax.on_line(need.line) if e.kind == "method_declaration")
    receiver = only(method.parts[0].parts)
    name, type_, body = receiver.child("name"), receiver.parts[-1], method.child("body")
    if name and body and _relies_on_its_copy(body, name.text):
        raise NotMechanical
    if not all(map(_keeps_its_methods, _mentions(tree, source.path, need.type_name))):
        raise NotMechanical
    patch = Patch(source)
    patch.replace(type_, f"*{type_.text}")
    return patch.mend(f"Make the receiver a `*{need.type_name}`")


def _relies_on_its_copy(body: Element, name: str) -> bool:
    """It uses the receiver as a whole, or changes it with no lock, as one may one's own."""
    for use in (each for each in body.walk() if each.kind == "identifier" and each.text == name):
        if not (use.parent and use.parent.kind == "selector_expression"):
            return True
    steps = (each.parts[0].text for each in body.walk() if each.kind[:4] in ("inc_", "dec_"))
    writes = any(text.startswith(f"{name}.") for text in (*assigned(body), *steps))
    return writes and not any(calls(body.walk(), "Lock"))


def _mentions(tree: SourceTree, path: str, name: str) -> list[Element]:
    """In the package with its tests, and wherever else an exported name may be meant."""
    found = []
    for other in (each for each in tree.files if each.endswith(".go")):
        is_beside = posixpath.dirname(other) == posixpath.dirname(path)
        content = tree.read(other) if is_beside or name[0].isupper() else b""
        if (name if is_beside else f".{name}").encode() in content:
            declarations = GoSource(other, content).syntax.declarations()
            for each in (each for declaration in declarations for each in declaration.walk()):
                is_qualified = each.parent is not None and each.parent.kind == "qualified_type"
                is_name = each.kind in ("type_identifier", "identifier")
                if is_name and (is_beside or is_qualified) and each.text == name:
                    found.append(each)
    return found


def _keeps_its_methods(mention: Element) -> bool:
    """It declares the type, a pointer to it, or a variable or field, whose address can be taken."""
    if mention.parent and mention.parent.kind == "selector_expression":
        return False  # A method expression.
    while mention.parent and mention.parent.kind in _PART_OF_A_NAME:
        mention = mention.parent
    holder, outer, *_ = (*mention.ancestors(), mention, mention)
    if holder.kind == "composite_literal":
        is_assigned = outer.parent is not None and outer.parent.kind == "short_var_declaration"
        return is_assigned or (outer.kind == "unary_expression" and outer.text.startswith("&"))
    return (
        holder.kind in ("pointer_type", "var_spec")
        or (holder.kind == "type_spec" and mention.role == "name")
        or (holder.kind == "field_declaration" and holder.text[0] == "*")
        or (holder.kind == "field_declaration" and holder.child("name") is not None)
        or (holder.kind == "parameter_declaration" and outer.role == "receiver")
        or (holder.kind == "argument_list" and outer.text.startswith("new("))
    )

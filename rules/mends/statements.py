"""Questions about Go statements as they are written: what they hold, and how control leaves."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from rules.mends.patches import FUNCTIONS, GoSource, NotMechanical
from rules.syntax.concrete import Element

_CASES = ("expression_case", "type_case", "communication_case", "default_case")
_CHOICES = ("expression_switch_statement", "type_switch_statement", "select_statement")
_JUMPS = ("break_statement", "continue_statement", "goto_statement", "fallthrough_statement")
_TOUCHES_STATE = (
    *("selector_expression", "index_expression", "slice_expression", "call_expression"),
    *("func_literal", "type_conversion_expression"),
)
_MAKES_AN_ERROR = ("errors.New", "fmt.Errorf")


def only(elements: Iterable[Element]) -> Element:
    found = list(elements)
    if len(found) != 1:
        raise NotMechanical
    return found[0]


def method_of(call: Element) -> tuple[str, Element] | None:
    """The receiver's text and the method's name, if this calls a method with no arguments."""
    function = call.child("function") if call.kind == "call_expression" else None
    if function is None or function.kind != "selector_expression" or call.parts[-1].parts:
        return None
    return function.parts[0].text, function.parts[1]


def calls(elements: Iterable[Element], method: str, lock: str | None = None) -> Iterator[Element]:
    for element in elements:
        found = method_of(element)
        if found and found[1].text == method and lock in (None, found[0]):
            yield element


def receiver_of(call: Element) -> str:
    return call.parts[0].parts[0].text


def statement_of(element: Element) -> Element:
    for each in (element, *element.ancestors()):
        if each.role == "statement":
            return each
    raise NotMechanical


def function_of(element: Element) -> Element:
    for each in element.ancestors():
        if each.kind in FUNCTIONS:
            return each
    raise NotMechanical


def function_at(source: GoSource, first: int, last: int) -> Element:
    functions = (each for each in source.elements(first) if each.kind in FUNCTIONS)
    return only(each for each in functions if (each.line, each.end_line) == (first, last))


def siblings(statement: Element) -> list[Element]:
    assert statement.parent is not None
    return statement.parent.statements


def following(statement: Element) -> list[Element]:
    statements = siblings(statement)
    return statements[statements.index(statement) + 1 :]


def inside(statements: Iterable[Element]) -> Iterator[Element]:
    """Without what closures hold, which runs at another time."""
    return (each for statement in statements for each in statement.walk(into_closures=False))


def branches(statement: Element) -> list[Element]:
    """The blocks and cases directly in a statement, with those of each `else if`."""
    if statement.kind == "block":
        return [statement]
    found = []
    for part in statement.parts:
        if part.kind in ("block", *_CASES):
            found.append(part)
        elif part.role == "alternative" or statement.kind == "labeled_statement":
            found += branches(part)
    return found


def header_lines(statement: Element) -> set[int]:
    """Its lines, but for those of the statements in its branches."""
    inner = (each for branch in branches(statement) for each in branch.statements)
    return set(statement.lines).difference(*(each.lines for each in inner)) | {statement.line}


def is_panic(statement: Element) -> bool:
    return statement.kind == "expression_statement" and statement.text.startswith("panic(")


def leaves(statement: Element, region: Sequence[Element]) -> bool:
    """Whether it takes control out of these statements, which hold it."""
    if statement.kind == "return_statement" or is_panic(statement):
        return True
    if statement.kind not in _JUMPS:
        return False
    if statement.parts:
        labeled = (each for each in inside(region) if each.kind == "labeled_statement")
        return statement.parts[0].text not in {each.parts[0].text for each in labeled}
    targets = ("for_statement", *(() if statement.kind == "continue_statement" else _CHOICES))
    around = [statement, *statement.ancestors()]
    within = around[: next(n for n, each in enumerate(around) if each in region) + 1]
    return not any(each.kind in targets for each in within)


def exits(region: Sequence[Element]) -> list[Element]:
    return [each for each in inside(region) if each.role == "statement" and leaves(each, region)]


def is_endless(statement: Element) -> bool:
    if statement.kind != "for_statement":
        return False
    clause = statement.parts[0]
    return clause.role == "body" or (clause.kind == "for_clause" and not clause.child("condition"))


def terminates(statement: Element) -> bool:
    """Whether control never reaches the next statement, by the rules of Go's specification."""
    kind, arms = statement.kind, branches(statement)
    if kind in ("return_statement", *_JUMPS) or is_panic(statement):
        return True
    if kind == "labeled_statement":
        return terminates(statement.parts[-1]) and not _is_broken(statement)
    if kind == "for_statement":
        return is_endless(statement) and not _is_broken(statement)
    if not arms or not all(arm.statements and terminates(arm.statements[-1]) for arm in arms):
        return False
    if kind in _CHOICES:
        is_complete = kind == "select_statement" or any(a.kind == "default_case" for a in arms)
        return is_complete and not _is_broken(statement)
    return kind == "block" or arms[-1].role == "alternative"


def _is_broken(statement: Element) -> bool:
    """A `break` in it goes to the statement after it."""
    label = statement.parts[0].text if statement.kind == "labeled_statement" else None
    return any(
        each.kind == "break_statement" and (each.parts[0].text if each.parts else None) == label
        for branch in branches(statement)
        for each in exits(branch.statements)
    )


def is_plain(statement: Element) -> bool:
    """It uses only names and literals, or makes an error of them, so it can't need a lock."""
    harmless: set[Element] = set()
    for each in statement.walk():
        if each.kind == "call_expression" and each.parts[0].text in (*_MAKES_AN_ERROR, "panic"):
            harmless.update((each, each.parts[0]))
        is_load = each.kind == "unary_expression" and each.text.startswith(("*", "<-"))
        if is_load or (each.kind in _TOUCHES_STATE and each not in harmless):
            return False
    return True


def assigned(statement: Element) -> set[str]:
    """The text of all that it declares or assigns to."""
    names: set[str] = set()
    for each in inside([statement]):
        if each.role in ("left", "alias") and each.kind == "expression_list":
            names.update(part.text for part in each.parts)
        elif each.kind == "var_spec":
            names.update(part.text for part in each.parts if part.role == "name")
    return names


def compared_with_nil(statement: Element) -> set[str]:
    tests = (each for each in inside([statement]) if each.kind == "binary_expression")
    return {p.text for t in tests if any(p.kind == "nil" for p in t.parts) for p in t.parts}

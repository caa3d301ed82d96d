"""What is known of a function's variables at one point, and what a test or a call adds to it.

A variable's name gives its constant, or True for "not nil" and False for nil. A comparison, spelt
as its subject, sign and constant, gives how it came out. `identity_of(name)` gives the type of the
literal, or the sentinel error, that an interface variable holds.
"""

from __future__ import annotations

from rules.ir.constants import compare, fold
from rules.ir.ops import TYPE_TOKEN, Body, Call, Constant, Value, is_sentinel, type_identity
from rules.symbols.types import pointee

Comparison = tuple[str, str, Constant]
Facts = dict[str | Comparison, Constant]
Known = frozenset[tuple[str | Comparison, Constant]]


def of_value(value: Value, facts: Facts) -> Constant:
    if isinstance(value.constant, int | str) and not value.path:
        return value.constant
    return facts.get(value.variable) if value.truth is None or value.unread else value.truth


def identity_of(variable: str) -> Comparison:
    return variable, "is", None


def identity_in(value: Value, facts: Facts) -> Constant:
    if is_sentinel(value):
        return value.path[0]
    is_literal = value.truth is True and "".join(value.path)[:1] == "%" and len(value.path) == 1
    if is_literal and ":" in pointee(value.type).name and value.type.name != "error":
        return type_identity(value.type)
    return facts.get(identity_of(value.variable))


def _is_identical(known: Constant, wanted: str) -> bool | None:
    """Two error variables may have been given the same value, so only types can differ."""
    are_types = str(known).startswith(TYPE_TOKEN) and wanted.startswith(TYPE_TOKEN)
    return known == wanted if are_types or known == wanted else None


def of_condition(body: Body, key: str, facts: Facts) -> Constant:
    if test := body.unit.identities.get(key):
        return _is_identical(facts.get(identity_of(test[0])), test[1])
    if (comparison := body.unit.comparisons.get(key)) is None:
        return facts.get(key)
    subject, sign, constant = comparison
    outcome = compare(_of_subject(subject, facts), sign, constant)
    return facts.get(comparison) if outcome is None else outcome


def _of_subject(subject: str, facts: Facts) -> Constant:
    match subject.split():
        case ["len", "(", name, ")"]:
            return 0 if facts.get(name) is False else None
        case ["(", name, "bits", mask, ")"]:
            return fold("&", facts.get(name), int(mask[1:]))
    return facts.get(subject)


def shown_by(body: Body, key: str, truth: bool) -> Facts:
    """What the outcome of a test says about one variable."""
    subject, sign, constant = comparison = body.unit.comparisons.get(key, (key, "", None))
    if not subject or " " in subject:
        return {}
    if not sign:
        return {key: truth}
    # A rune's literal is kept as its spelling, which can't be ordered.
    is_number = sign == "==" and truth and isinstance(constant, int)
    return {subject: constant} if is_number else {comparison: truth}


def variable_in(topic: str | Comparison) -> str:
    return topic if isinstance(topic, str) else topic[0]


def forget(variable: str, facts: Facts) -> None:
    for topic in [topic for topic in facts if variable_in(topic) == variable]:
        del facts[topic]


def passed(callee: Body, params: list[str], call: Call, facts: Facts) -> Known:
    """The facts about a call's arguments, as facts about the callee's parameters."""
    fixed, found = params[:-1] if callee.variadic else params, dict[str | Comparison, Constant]()
    comparisons = [topic for topic in facts if not isinstance(topic, str)]
    for name, arg in zip(fixed, call.args, strict=False):
        found[name] = of_value(arg, facts)
        if callee.param_types[callee.params.index(name)] != arg.type or is_sentinel(arg):
            found[identity_of(name)] = identity_in(arg, facts)
        for topic in (topic for topic in comparisons if topic[0] == arg.variable):
            found[name, topic[1], topic[2]] = facts[topic]
    if callee.variadic and params:
        found[params[-1]] = _of_variadic_list(callee, call, call.args[len(fixed) :], facts)
    return frozenset((topic, value) for topic, value in found.items() if value is not None)


def _of_variadic_list(callee: Body, call: Call, rest: tuple[Value, ...], facts: Facts) -> Constant:
    if not rest:
        # One call's several results can fill the list, as in `log(describe())`.
        is_alone = len(call.args) == 1 + call.has_receiver
        return None if is_alone and call.args[-1].variable[:1] == "%" else False
    # In `log(tags...)` it is the list. Only a list of `any` could be one element of another.
    type_ = rest[0].type
    is_spread = type_ == callee.param_types[-1] and type_.kind == "slice"
    return of_value(rest[0], facts) if is_spread and type_.args[0].name != "any" else None

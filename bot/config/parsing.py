"""Checks a config file, and words each mistake with its key, line and likely spelling."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import fields
from difflib import get_close_matches
from functools import cache
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

from pydantic import TypeAdapter, ValidationError

from bot.config import MAX_BYTES, ConfigError
from bot.config.document import Location, Unreadable, read_document
from bot.config.model import Config, Jira, Paths, Pin, matcher
from rules import RULES

_MAX_PROBLEMS = 20
_SECTIONS: dict[Location, Any] = {
    (): Config,
    ("paths",): Paths,
    ("jira",): Jira,
    ("jira", "pinned"): Pin,
}
_COLLECTIONS = {
    each.name
    for section in _SECTIONS.values()
    for each in fields(section)
    if each.name != "issue" and not isinstance(each.default, str | int | float)
}
_EXPECTED = {
    "string": "text",
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "tuple": "a list, such as `[one, two]`",
    "dict": "lines of `key: value`",
    "dataclass": "lines of `key: value`",
}
_EXAMPLES = {
    "issue": "SHIP-42",
    "projects": "SHIP",
    "blocking_calls": "example.com/rpc.Client.Call",
    "lock_types": "example.com/locks.Mutex",
    "lock_order": "Shop.mu < Order.mu",
}

Problem = tuple[Location, str]


@cache
def _adapter() -> TypeAdapter[Config]:
    return TypeAdapter(Config)


def parse(content: bytes, source: str) -> Config:
    if len(content) > MAX_BYTES:
        raise ConfigError(source, [(1, f"The file is larger than {MAX_BYTES // 2**10} KiB.")])
    try:
        document = read_document(content)
    except Unreadable as error:
        raise ConfigError(source, [(error.line, error.problem)]) from None
    data = {} if document.data is None else _without_empty_collections(document.data)
    problems = [*_unknown_rules(data)]
    try:
        config = _adapter().validate_python(_with_rule_switches(data))
    except ValidationError as error:
        problems += [(detail["loc"], _describe(detail)) for detail in error.errors()]
    else:
        problems += [*_malformed_items(config)] or _unclear_order(config)
    if problems:
        located = sorted((document.line_of(location), text) for location, text in problems)
        raise ConfigError(source, located[:_MAX_PROBLEMS])
    return config


def json_schema() -> dict[str, Any]:
    schema = _adapter().json_schema()
    levels = schema["properties"]["rules"].pop("additionalProperties")
    schema["properties"]["rules"] |= {
        "properties": {
            rule.id: {"description": rule.summary, "enum": [*levels["enum"], True, False]}
            for rule in RULES.values()
        },
        "additionalProperties": False,
    }
    schema["$defs"]["Pin"]["properties"]["rules"]["items"] = {"enum": list(RULES)}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    close = get_close_matches(word.lower(), list(choices), n=1)
    return f" Did you mean `{close[0]}`?" if close else ""


def _without_empty_collections(data: Any) -> Any:
    """A list whose items are commented out is empty, but an empty `fail_on` is a mistake."""
    if isinstance(data, list):
        return [_without_empty_collections(item) for item in data]
    if not isinstance(data, dict):
        return data
    kept = (key for key, value in data.items() if value is not None or key not in _COLLECTIONS)
    return {key: _without_empty_collections(data[key]) for key in kept}


def _with_rule_switches(data: Any) -> Any:
    """Tools that read YAML 1.1 write `off` back as `false`."""
    if not isinstance(data, dict) or not isinstance(data.get("rules"), dict):
        return data
    switches = {"false": "off", "true": "on"}
    levels = {rule: switches.get(str(to).lower(), to) for rule, to in data["rules"].items()}
    return data | {"rules": levels}


def _unknown_rules(data: Any) -> Iterator[Problem]:
    if isinstance(data, dict) and isinstance(data.get("rules"), dict):
        for name in data["rules"]:
            yield from _unless_rule(name, ("rules", name))


def _unless_rule(name: str, location: Location) -> Iterator[Problem]:
    if name not in RULES:
        hint = did_you_mean(name, RULES) or " `locksight rules` lists them."
        yield location, f"{_quoted(name)} is not a rule.{hint}"


def _malformed_items(config: Config) -> Iterator[Problem]:
    for location, section in (((), config), (("jira",), config.jira)):
        for each in fields(section):
            if shape := each.metadata.get("json_schema_extra"):
                for index, item in enumerate(getattr(section, each.name)):
                    if not re.fullmatch(shape["items"]["pattern"], item):
                        at = (*location, each.name, index)
                        yield at, _must_be(at, f"like `{_EXAMPLES[each.name]}`", item)
    yield from _bad_patterns(("paths", "include"), config.paths.include)
    yield from _bad_patterns(("paths", "exclude"), config.paths.exclude)
    for number, pin in enumerate(config.jira.pinned):
        yield from _bad_patterns(("jira", "pinned", number, "paths"), pin.paths)
        for index, name in enumerate(pin.rules):
            yield from _unless_rule(name, ("jira", "pinned", number, "rules", index))


def _unclear_order(config: Config) -> Iterator[Problem]:
    outer_locks: TopologicalSorter[str] = TopologicalSorter()
    for index, chain in enumerate(config.lock_chains):
        if len(chain) == 1 and len(config.lock_order) > 1:
            problem = f"{_quoted(chain[0])} stands alone among the chains of `lock_order`."
            yield ("lock_order", index), f"{problem} List only names, or only chains."
        for outer, inner in pairwise(chain):
            outer_locks.add(outer)
            outer_locks.add(inner, outer)
    try:
        outer_locks.prepare()
    except CycleError as error:
        circle = _quoted(" < ".join(error.args[1]))
        yield ("lock_order",), f"`lock_order` goes round in a circle: {circle}."


def _bad_patterns(location: Location, patterns: tuple[str, ...]) -> Iterator[Problem]:
    for index, pattern in enumerate(patterns):
        try:
            matcher((pattern,))
        except (ValueError, re.error):
            is_valid = False
        else:
            # These are legal, and would silently match nothing.
            is_valid = not re.search(r"^\./|\.\.\.$|\\\w|^\s*$", pattern)
        if not is_valid:
            expected = "a .gitignore pattern, such as `pkg/mocks/`"
            yield (*location, index), _must_be(location, expected, pattern)


def _describe(detail: Any) -> str:
    location, kind, given = detail["loc"], detail["type"], detail["input"]
    if kind == "unexpected_keyword_argument":
        section = _SECTIONS[tuple(part for part in location[:-1] if isinstance(part, str))]
        keys = [each.name for each in fields(section)]
        hint = did_you_mean(location[-1], keys) or f" The keys here are {', '.join(keys)}."
        return f"{_name(location)} is not a setting.{hint}"
    if kind == "missing":
        return f"{_name(location)} is missing."
    if kind == "literal_error":
        choices = re.findall("'(.+?)'", detail["ctx"]["expected"])
        problem = _must_be(location, f"one of {', '.join(choices)}", given)
        return problem + did_you_mean(str(given or ""), choices)
    if kind == "string_pattern_mismatch":
        return _must_be(location, f"like `{_EXAMPLES[location[-1]]}`", given)
    if kind == "string_type" and location[:1] == ("lock_order",):
        return f"Each item of `lock_order` must be like `{_EXAMPLES['lock_order']}`."
    expected = _EXPECTED.get(kind.partition("_")[0], detail["msg"].removeprefix("Input should be "))
    return _must_be(location, expected, given)


def _must_be(location: Location, expected: str, given: Any) -> str:
    instead = f", not {_quoted(given)}" if isinstance(given, str) else ""
    return f"{_name(location)} must be {expected}{instead}."


def _name(location: Location) -> str:
    keys = [part for part in location if isinstance(part, str)]
    return _quoted(".".join(keys)) if keys else "The file"


def _quoted(text: str) -> str:
    shown = "".join(c if c.isprintable() and c != "`" else "?" for c in text[:80])
    return f"`{shown or ' '}`"

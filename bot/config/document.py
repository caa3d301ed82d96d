"""YAML text as plain data, with the line of every key and item."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import yaml

from bot.typed_text import decode

Location = tuple[str | int, ...]

_MAX_VALUES = 10_000
_MAX_CHARACTERS = 256 * 2**10
_MAX_DEPTH = 8
_NOTHING = ("", "~", "null", "Null", "NULL")


class Unreadable(Exception):
    def __init__(self, line: int, problem: str) -> None:
        self.line, self.problem = line, problem


@dataclass
class Document:
    """Scalars stay text, so that `off` is a word and the model alone decides what is a number."""

    data: Any = None
    lines: dict[Location, int] = field(default_factory=dict)

    def line_of(self, location: Location) -> int:
        while location and location not in self.lines:
            location = location[:-1]
        return self.lines.get(location, 1)


def read_document(content: bytes) -> Document:
    text, document = decode(content).replace("\N{NO-BREAK SPACE}", " "), Document()
    try:
        root = yaml.compose(text, Loader=yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise Unreadable(line, "This line holds a control character.") from None
    except (ValueError, OverflowError):
        raise Unreadable(1, "This is not valid YAML: an escape names no character.") from None
    except RecursionError:
        raise Unreadable(1, "The file is nested too deeply.") from None
    document.data = None if root is None else _plain(root, (), document.lines)
    if _characters(document.data) > _MAX_CHARACTERS:
        raise Unreadable(1, "The file is too large once its aliases are expanded.")
    return document


def _plain(node: yaml.Node, location: Location, lines: dict[Location, int]) -> Any:
    lines.setdefault(location, node.start_mark.line + 1)
    if len(lines) > _MAX_VALUES or len(location) > _MAX_DEPTH:
        raise Unreadable(lines[location], "The file is too large or nested too deeply.")
    if isinstance(node, yaml.ScalarNode):
        return None if node.style is None and node.value in _NOTHING else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*location, index), lines) for index, item in enumerate(node.value)]
    mapping = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise Unreadable(line, "A key must be a plain name.")
        if (inner := (*location, key.value)) in lines:
            raise Unreadable(line, f"`{key.value}` is already set on line {lines[inner]}.")
        lines[inner] = line
        mapping[key.value] = _plain(value, inner, lines)
    return mapping


def _characters(data: Any) -> int:
    if isinstance(data, dict):
        return _characters([*data, *data.values()])
    return sum(map(_characters, data)) if isinstance(data, list) else len(data or "")


def _explain(error: yaml.MarkedYAMLError, text: str) -> Unreadable:
    mark = error.problem_mark or error.context_mark
    problem = " ".join(filter(None, (error.context, error.problem)))
    if "'\\t'" in problem:
        problem = "it has a tab where YAML needs spaces"
    elif "alias" in problem:
        problem = "a value that starts with `*` needs quotes"
    line = min(mark.line + 1 if mark else 1, len(text.splitlines()) or 1)
    return Unreadable(line, f"This is not valid YAML: {problem}.")

"""The part of JQL that the stand-in understands, as strict as Jira about what it refuses."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

Fields = Mapping[str, str]
"""An issue's `project`, `summary` and `text`."""
Test = Callable[[Fields], bool]

_TOKEN = re.compile(r'\s*("(?:[^"\\]|\\["\\])*"|[(),~]|\w+)')
_LUCENE_SYNTAX = re.compile(r'[-+&|!(){}\[\]^"~*?\\:/]|\b(?:AND|OR|NOT)\b')


class QueryError(Exception):
    pass


def compile_query(jql: str) -> Test:
    condition = jql.removesuffix(" ORDER BY updated DESC")
    tokens = _TOKEN.findall(condition)
    if _TOKEN.sub("", condition).strip():
        raise QueryError("Error in the JQL Query: a reserved character is not escaped.")
    parser = _Parser(tokens)
    test = parser.either()
    parser.expect("")
    return test


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self._tokens = ["", *reversed(tokens)]

    def either(self) -> Test:
        tests = [self._both()]
        while self._accept("OR"):
            tests.append(self._both())
        return lambda fields: any(test(fields) for test in tests)

    def expect(self, token: str) -> None:
        if not self._accept(token):
            raise QueryError(f"Error in the JQL Query: expecting '{token}'.")

    def _both(self) -> Test:
        tests = [self._clause()]
        while self._accept("AND"):
            tests.append(self._clause())
        return lambda fields: all(test(fields) for test in tests)

    def _clause(self) -> Test:
        if self._accept("("):
            test = self.either()
            self.expect(")")
            return test
        if self._accept("project"):
            self.expect("in")
            self.expect("(")
            projects = [self._string()]
            while self._accept(","):
                projects.append(self._string())
            self.expect(")")
            return lambda fields: fields["project"] in projects
        name = "summary" if self._accept("summary") else "text"
        if name == "text":
            self.expect("text")
        self.expect("~")
        return _contains(name, self._string())

    def _string(self) -> str:
        if not self._tokens[-1].startswith('"'):
            raise QueryError("Error in the JQL Query: expecting a value.")
        return re.sub(r"\\(.)", r"\1", self._tokens.pop()[1:-1])

    def _accept(self, token: str) -> bool:
        found = self._tokens[-1].lower() == token.lower()
        if found and token:
            self._tokens.pop()
        return found


def _contains(name: str, text: str) -> Test:
    """Whole words in any case; `a.b` matches only where the dot is."""
    if not text.strip() or _LUCENE_SYNTAX.search(text):
        raise QueryError(f"Unable to parse the text '{text}' for field '{name}'.")
    words = [re.compile(rf"\b{re.escape(word)}\b", re.IGNORECASE) for word in text.split()]
    return lambda fields: all(word.search(fields[name]) for word in words)

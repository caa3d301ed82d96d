"""Reads what annotations and doc comments say about locks."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

from rules.ir.ops import ADDRESS_TOKEN, Body
from rules.pointers.values import ValueFlow
from rules.symbols.types import pointee
from rules.syntax.nodes import Comment, Type

_ANNOTATION = re.compile(r"\+(\w+)(?::[ \t]*([^\s,]+))?")
_LOCK = r"(?:[\w.']+ ){0,3}?[\w.]*(?:lock|mutex|mu|mtx)s?\b"
_OBLIGES = re.compile("(?i)must|should|expect|require|assume|entry")
_SPEAKS_OF_LOCKS = re.compile(r"(?i)(?:lock|mutex|mu|mtx)s?\b")
_MUST_NOT_HOLD = re.compile(
    rf"(?i)(?:must|should) not (?:be )?(?:called|invoked) (?:while |with )?(?:holding )?({_LOCK})"
    rf"|(?:must|should) (?:be called without holding|not hold) ({_LOCK})"
    rf"|({_LOCK}) (?:must|should) not be (?:held|locked)"
)
_MUST_HOLD = re.compile(
    rf"(?i)(?:must|should) (?:only )?be (?:called|invoked) (?:only )?(?:while )?holding ({_LOCK})"
    rf"|(?:must|should) (?:only )?be (?:called|invoked) (?:with|while) ({_LOCK}) (?:is )?held"
    rf"|callers? (?:must|should) (?:already )?(?:hold|be holding) ({_LOCK})"
    rf"|({_LOCK}) (?:must|should|is expected to) (?:already )?be (?:held|locked)"
    rf"|(?:requires|assumes|expects) (?:that )?({_LOCK}) (?:be|is|to be) (?:already )?held"
    rf"|({_LOCK}) (?:is )?held (?:up)?on entry"
)
_HEDGE = re.compile(
    r"(?i)\b(?:if|unless|except|either|or|when|otherwise|after|on (?:return|exit))\b"
)
_MAIN_LOCK_NAMES = ("mu", "mtx", "lock", "mutex", "rwmutex")
_FILLER = frozenset(
    {"the", "a", "its", "this", "read", "write", "lock", "locks", "mutex", "any", "that", "note"}
)


class Contract(NamedTuple):
    cls: str
    held: bool
    """Whether the caller must hold the lock, or must not."""
    write: bool
    """Must hold: for writing. Must not: only holding it for writing is ruled out."""
    line: int
    quote: str
    declared: bool
    root: str = ""
    """The parameter whose lock is meant. Empty for a package's lock."""
    depth: int = 1


def _annotations(comment: Comment) -> Iterator[tuple[str, str, int]]:
    """Name, argument and line. A line counts only if it starts with an annotation."""
    for offset, row in enumerate(comment.lines):
        if row.startswith("+"):
            yield from (
                (m[1], m[2] or "", comment.line + offset) for m in _ANNOTATION.finditer(row)
            )


@lru_cache(maxsize=256)
def _demand(sentence: str) -> tuple[str, bool]:
    """The words that name a lock, if any, and whether it must be held or must not."""
    if not _SPEAKS_OF_LOCKS.search(sentence):
        return "", False
    forbids = _MUST_NOT_HOLD.search(sentence)
    match = forbids or _MUST_HOLD.search(sentence)
    if match is None or _HEDGE.search(sentence):
        return "", False
    return next(group for group in match.groups() if group), not forbids


class Contracts:
    def __init__(self, values: ValueFlow) -> None:
        self._values, self._types = values, values.types
        self.of_function: dict[Body, list[Contract]] = {}
        self.guarded_fields: dict[str, str] = {}
        self.blocking: set[Body] = set()
        self.ranks: dict[str, str] = {}
        """The declared name of each lock class that takes part in a declared order."""
        self.order: dict[tuple[str, str], tuple[str, int]] = {}
        """Pairs of such names, the outer first, with the place that declares them."""
        self._comments = {
            (source.path, comment.covers[0]): comment
            for source in values.program.sources.values()
            for comment in source.file.comments
        }
        for body in values.bodies.values():
            if body.parent is None and (comment := self._comments.get((body.file, body.line))):
                self._read_function(body, comment)
        for name in self._types.own_locks:
            if name in values.program.types:
                self._read_type(name)
        for name, (variable, source) in values.program.globals.items():
            if comment := self._comments.get((source.path, variable.line)):
                guards = (value for key, value, _ in _annotations(comment) if key == "checklocks")
                if cls := self._package_lock(source.package, next(guards, "")):
                    self.guarded_fields[name] = cls
        for source in values.program.sources.values():
            for comment in source.file.comments:
                self._read_order(source.path, comment)

    def is_declared_before(self, outer: str, inner: str) -> bool:
        reached = [outer]
        for name in reached:
            reached += (b for a, b in self.order if a == name and b not in reached)
        return inner in reached[1:]

    @cached_property
    def promised(self) -> dict[Body, dict[str, bool]]:
        return {
            body: {contract.cls: contract.write for contract in contracts if contract.held}
            for body, contracts in self.of_function.items()
        }

    def _read_function(self, body: Body, comment: Comment) -> None:
        contracts = []
        meanings = {
            "checklocks": (True, True),
            "checklocksread": (True, False),
            "checklocksrelease": (True, True),
            "checklocksreleaseread": (True, False),
            "checklocksacquire": (False, False),
            "checklocksacquireread": (False, False),
            "checklocksexclude": (False, False),
            "checklocksexcludewrite": (False, True),
        }
        for name, argument, line in _annotations(comment):
            if name == "blocking":
                self.blocking.add(body)
            elif name in meanings and (cls := self._resolve(body, argument)):
                quote = f"+{name}:{argument}"
                root = argument.partition(".")[0] if "." in argument else ""
                depth = argument.count(".")
                contracts.append(Contract(cls, *meanings[name], line, quote, True, root, depth))
        if contracts := contracts or list(self._read_prose(body, comment)):
            self.of_function[body] = contracts

    def _read_prose(self, body: Body, comment: Comment) -> Iterator[Contract]:
        if not body.is_method:
            return
        for sentence in re.split(r"(?<=[.;])\s|\s(?=[A-Z][a-z]+ )", " ".join(comment.lines)):
            phrase, held = _demand(sentence) if _OBLIGES.search(sentence) else ("", False)
            if phrase and (cls := self._named_lock(body, phrase)):
                write = held and "write lock" in phrase.lower()
                yield Contract(cls, held, write, comment.line, "", False, body.params[0])

    def _named_lock(self, body: Body, phrase: str) -> str | None:
        """The receiver's lock, if the phrase names that and nothing else."""
        receiver = pointee(body.param_types[0]).name
        locks = self._types.own_locks.get(receiver, ())
        words = [w.removesuffix("'s") for w in phrase.split() if w.lower() not in _FILLER]
        if words and (cls := self._resolve(body, words[-1]) or self._walk(receiver, words[-1])):
            return cls
        own_name = receiver.rpartition(":")[2].lower()
        is_own = all(word.lower() in own_name or word == body.params[0] for word in words)
        main = [lock for lock in locks if lock.rpartition(".")[2].lower() in _MAIN_LOCK_NAMES]
        named = locks if len(locks) == 1 else main
        return named[0] if len(named) == 1 and is_own else None

    def _resolve(self, body: Body, spelling: str) -> str | None:
        root, _, rest = spelling.partition(".")
        if root in body.params:
            return self._walk(pointee(body.param_types[body.params.index(root)]).name, rest)
        return self._package_lock(body.unit.source.package, spelling)

    def _package_lock(self, package: str, spelling: str) -> str | None:
        root, _, rest = spelling.partition(".")
        name = f"{package}:{root}"
        if rest and name in self._types.program.globals:
            return self._walk(pointee(self._types.declared_type(name)).name, rest)
        return name if name in self._types.own_locks.get(package, ()) else None

    def _walk(self, type_name: str, dotted: str) -> str | None:
        type_ = Type("named", type_name)
        for name in dotted.split("."):
            member = self._types.member(type_, name)
            if member is None or member.kind != "field":
                return None
            if self._types.is_lock(type_ := member.type):
                return self._pointed_at(member.name)
        return next(iter(self._types.own_locks.get(pointee(type_).name, ())), None)

    def _pointed_at(self, field: str) -> str:
        """A pointer that only ever holds the address of one lock is another name for that."""
        token, *more = self._values.objects(field) or {""}
        return token[2:] if token.startswith(ADDRESS_TOKEN) and not more else field

    def _read_type(self, name: str) -> None:
        declaration, source = self._types.program.types[name]

        def at(line: int) -> dict[str, str]:
            comment = self._comments.get((source.path, line))
            return {key: value for key, value, _ in _annotations(comment)} if comment else {}

        on_type = at(declaration.line)
        if "lockclass" in on_type:
            self.ranks.update(dict.fromkeys(self._types.own_locks[name], on_type["lockclass"]))
        for field in declaration.fields:
            marks = at(field.line) if field.line != declaration.line else {}
            guard = marks.get("checklocks") or on_type.get("checklocksguardedby")
            alias, _, real = on_type.get("checklocksalias", "").partition("=")
            guard = real if guard and guard == alias else guard
            if guard and "checklocksunguarded" not in marks and (cls := self._walk(name, guard)):
                self.guarded_fields[f"{name}.{field.name}"] = cls

    def _read_order(self, path: str, comment: Comment) -> None:
        for offset, row in enumerate(comment.lines):
            if row.startswith("+lockorder:"):
                names = re.findall(r"[\w.]+", row.removeprefix("+lockorder:").partition("//")[0])
                for outer, inner in pairwise(names):
                    self.order[outer, inner] = (path, comment.line + offset)

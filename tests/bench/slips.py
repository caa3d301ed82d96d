"""The slips that an author can make with a lock, as edits of real code that move no line."""

import re
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from tree_sitter import Node

from rules.syntax.parsing import parse, parts, text
from tests.rules.restructuring import below

_UNPAIRED = {"lock-leak", "bad-unlock", "double-lock"}
_AGAIN = {"double-lock", "lock-contract"}
_RACE = {"unguarded-access", "write-under-read-lock", "lock-removed", "lock-contract"}
RULES_FOR_SLIP = {
    "unlock left out": _UNPAIRED,
    "deferred unlock left out": _UNPAIRED,
    "lock left out": _UNPAIRED,
    "Lock for Unlock": _UNPAIRED,
    "Unlock for RUnlock": _UNPAIRED,
    "unlock doubled": _UNPAIRED,
    "if for a Cond's loop": {"cond-misuse"},
    "helper starts to lock": _AGAIN,
    "getter called under its lock": _AGAIN,
    "lock and unlock left out": _RACE,
    "read lock for a write": _RACE,
    "unlock too early": _RACE,
    "map read ahead of the lock": _RACE,
    "map read by a goroutine": _RACE,
    "map cleared by a reader": _RACE,
    "wake-up left out": {"cond-misuse"},
    "two locks swapped": {"lock-order"},
    "value receiver": {"lock-copy"},
    "lock let go after a test": {"stale-check", "lock-removed"},
    "sleep beside a getter": {"blocking-under-lock"},
}
_WRITE = r"%s\.(\w+)(\[.*\])? [+-]?= "
_WAKE_UP = re.compile(r"(defer )?[\w.]+\.(Signal|Broadcast)\(\)")
_LATER = ("func_literal", "go_statement", "defer_statement")


class Slip(NamedTuple):
    kind: str
    path: str
    function: Node
    edits: list[tuple[Node, str]]
    """Nodes of the function, each with its new text."""


def by_lock(sources):
    """Slips in one lock call of any function, by package and by the lock's last name."""
    found = defaultdict(list)
    for path, source in sources.items():
        for function in parts(parse(source)):
            is_wanted = function.type.endswith("_declaration") and "Lock()" in text(function)
            for node in below(function) if is_wanted else ():
                for lock, kind, new in _in_a_statement(node, text(function)):
                    slip = Slip(kind, path, function, [(node, new)])
                    found[path.rpartition("/")[0], lock.rpartition(".")[2]].append(slip)
    return list(found.values())


def _in_a_statement(node, function):
    written = text(node) if node.type.endswith("_statement") else ""
    if wait := re.fullmatch(r"for [^;{]+ \{\s*([\w.]+)\.Wait\(\)\s*\}", written):
        yield wait[1], "if for a Cond's loop", f"if{written[3:]}"
    call = re.fullmatch(r"(defer )?([\w.\[\]]+)\.(R?)(Lock|Unlock)\(\)", written)
    defer, lock, read, action = call.groups("") if call else [""] * 4
    if not (call and f"{lock}.{read}Lock()" in function and f"{lock}.{read}Unlock()" in function):
        return
    if action == "Lock":
        yield from [(lock, "lock left out", "")] * (not defer)
        return
    yield lock, f"{'deferred ' * bool(defer)}unlock left out", ""
    yield lock, "Lock for Unlock", f"{defer}{lock}.{read}Lock()"
    yield from [(lock, "unlock doubled", f"{written}; {written}")] * (not defer)
    yield from [(lock, "Unlock for RUnlock", f"{defer}{lock}.Unlock()")] * bool(read)


def by_type(sources):
    """Slips that depend on what a type's other methods do, by type."""
    return [slips for methods in _types(sources) if (slips := [*_in_a_type(methods)])]


def of_design(sources):
    """Slips that leave each lock call with its partner, by type."""
    return [slips for methods in _types(sources) if (slips := [*_in_a_design(methods)])]


def _types(sources):
    types = defaultdict(list)
    for path, source in sources.items():
        for node in parts(parse(source)):
            receiver = node.type == "method_declaration" and node.child_by_field_name("receiver")
            named = receiver and re.fullmatch(r"\((\w+) \*(\w+).*\)", text(receiver))
            if named and node.child_by_field_name("body"):
                types[path.rpartition("/")[0], named[2]].append(_Method(path, node, named[1]))
    return types.values()


class _Method:
    """With the first lock of its receiver that it takes outside any block."""

    def __init__(self, path, node, variable):
        self.path, self.node, self.variable = path, node, variable
        self.name = text(node.child_by_field_name("name"))
        found = parts(node.child_by_field_name("body"))
        self.statements = parts(found[0]) if found and found[0].type == "statement_list" else found
        self.lock, self.is_read, self.taking, self.deferred, self.held = "", False, None, None, []
        for position, statement in enumerate(self.statements):
            if taken := re.fullmatch(rf"{variable}((?:\.\w+)?\.)(R?)Lock\(\)", text(statement)):
                self.lock, self.is_read, self.taking = taken[1], bool(taken[2]), statement
                self.held = self.statements[position + 1 :]
                break
        self.unlock = f"{variable}{self.lock}{'R' * self.is_read}Unlock()"
        is_deferred = self.held and text(self.held[0]) == f"defer {self.unlock}"
        if is_deferred and text(node).count("nlock") == 1:
            self.deferred, *self.held = self.held

    def slip(self, kind, *edits):
        return Slip(kind, self.path, self.node, [*edits])

    def names(self, node_type, pattern):
        """What the pattern picks out of the code that runs under the lock."""
        nodes = (n for statement in self.held for n in _at_once(statement) if n.type == node_type)
        found = (re.match(pattern % self.variable, text(node)) for node in nodes)
        return {match[1] for match in found if match}

    def used(self):
        return self.names("selector_expression", r"%s\.(\w+)$")

    def maps(self):
        return self.names("call_expression", r"delete\(%s\.(\w+),")

    def written(self):
        counted = self.names("inc_statement", r"%s\.(\w+)(\[.*\])?\+\+")
        return self.names("assignment_statement", _WRITE) | counted | self.maps()


def _at_once(node):
    if node.type not in _LATER:
        yield node
        for child in node.named_children:
            yield from _at_once(child)


def _in_a_type(methods):
    for method in (method for method in methods if method.lock):
        others = [other for other in methods if other is not method]
        sharers = [other for other in others if other.lock == method.lock and other.deferred]
        if method.deferred:
            yield from _in_its_helpers(method, others)
            yield from _in_its_hold(method, sharers)
            yield from _in_added_code(method, sharers)
        else:
            yield from _in_its_region(method, sharers)


def _in_a_design(methods):
    orders = [(method, *pair) for method in methods for pair in _nested_locks(method)]
    for method, first, second in orders:
        alike = (
            o for o in orders if o[0] is not method and _order(*o) == _order(method, first, second)
        )
        if any(alike):
            yield method.slip("two locks swapped", (first, text(second)), (second, text(first)))
    for method in methods:
        statements = (node for node in below(method.node) if node.type.endswith("_statement"))
        if edits := [(node, "") for node in statements if _WAKE_UP.fullmatch(text(node))]:
            yield method.slip("wake-up left out", *edits)
        if method.deferred:
            others = (other for other in methods if other is not method and other.deferred)
            yield from _in_its_design(method, [o for o in others if o.lock == method.lock])


def _nested_locks(method):
    """Two locks of the receiver, the second taken right after the first."""
    rows = [s for s in method.statements if not text(s).startswith(("defer ", "//"))]
    taking = re.compile(rf"{method.variable}(\.\w+)*\.Lock\(\)").fullmatch
    return [pair for pair in pairwise(rows) if all(taking(text(row)) for row in pair)]


def _order(method, *takings):
    return [text(taking).removeprefix(method.variable) for taking in takings]


def _in_its_design(method, sharers):
    own, deferred = method.variable + method.lock, method.deferred
    receiver = method.node.child_by_field_name("receiver")
    if sharers and method.written():
        yield method.slip("value receiver", (receiver, text(receiver).replace("*", "")))
    if any(len(other.held) == 1 and text(other.held[0]).startswith("return") for other in sharers):
        can_sleep = not method.is_read and '"time"' in text(method.node.parent)
        sleep = f"{text(deferred)}; time.Sleep(time.Minute)"
        yield from [method.slip("sleep beside a getter", (deferred, sleep))] * can_sleep
    for test, then in pairwise(() if method.is_read else method.held):
        written = re.match(_WRITE % method.variable, text(then))
        head = text(test).partition("{")[0]
        is_guard = head.startswith("if ") and "return" in text(test) and written
        if is_guard and re.search(rf"\b{method.variable}\.{written[1]}\b", head):
            gap = f"{own}Unlock(); {own}Lock(); {text(then)}"
            yield method.slip("lock let go after a test", (then, gap))


def _in_its_helpers(method, others):
    called = () if method.is_read else method.names("call_expression", r"%s\.(\w+)\(")
    for helper in (other for other in others if other.name in called and other.statements):
        own, first = helper.variable + method.lock, helper.statements[0]
        if "ock()" not in text(helper.node):
            locking = f"{own}Lock(); defer {own}Unlock(); {text(first)}"
            yield helper.slip("helper starts to lock", (first, locking))


def _in_its_hold(method, sharers):
    own, taking, deferred = method.variable + method.lock, method.taking, method.deferred
    if not method.is_read and any(s.is_read and method.written() & s.used() for s in sharers):
        weaker = (taking, f"{own}RLock()"), (deferred, f"defer {own}RUnlock()")
        yield method.slip("read lock for a write", *weaker)
    if any(method.used() & other.written() for other in sharers):
        yield method.slip("lock and unlock left out", (taking, ""), (deferred, ""))


def _in_its_region(method, sharers):
    rows = [text(statement) for statement in method.held]
    end = rows.index(method.unlock) if method.unlock in rows else 0
    written = re.match(_WRITE % method.variable, rows[end - 1]) if end else None
    if written and any(written[1] in other.used() for other in sharers):
        last, release = method.held[end - 1 : end + 1]
        edits = (last, f"{method.unlock}; {text(last)}"), (release, "")
        yield method.slip("unlock too early", *edits)


def _in_added_code(method, sharers):
    own, taking, deferred = method.variable, method.taking, method.deferred

    def inside(kind, code):
        return method.slip(kind, (deferred, f"{text(deferred)}; {code}"))

    for getter in (other for other in sharers if other.statements[0] is other.taking):
        if text(getter.node.child_by_field_name("parameters")) == "()":
            yield inside("getter called under its lock", f"{own}.{getter.name}()")
    for field in sorted({field for other in sharers for field in other.maps()}):
        loop = f"for range {own}.{field} {{}}"
        yield method.slip("map read ahead of the lock", (taking, f"{loop}; {text(taking)}"))
        yield inside("map read by a goroutine", f"go func() {{ {loop} }}()")
        if method.is_read and field in method.used():
            yield inside("map cleared by a reader", f"clear({own}.{field})")

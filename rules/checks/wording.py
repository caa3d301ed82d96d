"""Phrases and trace steps that the rules share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

from rules.concurrency.contexts import is_handler
from rules.ir.ops import Body, Call, LockOp
from rules.locksets.call_graph import Edge
from rules.locksets.reach import Route
from rules.locksets.state import Hold
from rules.pointers.identity import UNKNOWN_ROOT, source_name
from rules.races.protection import Chain
from rules.report import Step
from rules.symbols.types import LOCK_METHODS

AT_THE_SAME_TIME = "here at the same time"
"""It ends the step that names the other party to a race."""
_NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
# From how many seconds on each unit is used, and how many seconds it has.
_TIME_UNITS = (
    (7200, 3600, "h"),
    (300, 60, "min"),
    (1, 1, "s"),
    (1e-3, 1e-3, "ms"),
    (1e-6, 1e-6, "µs"),
    (-math.inf, 1e-9, "ns"),
)


def count(number: int, noun: str) -> str:
    word = _NUMBERS[number] if number < len(_NUMBERS) else str(number)
    return f"{word} {noun}{'s' * (number != 1)}"


def listed(items: Iterable[str], most: int = 3, last: str = "and") -> str:
    unique = list(dict.fromkeys(items))
    if len(unique) > most + 1:
        unique[most:] = [f"{len(unique) - most} more"]
    return f" {last} ".join(filter(None, (", ".join(unique[:-1]), "".join(unique[-1:]))))


def names(items: Iterable[str], most: int = 3) -> str:
    return listed((f"`{item}`" for item in items), most)


def last_names(dotted: str) -> str:
    """`client.Bind` for `s.apis().client.Bind`."""
    return ".".join(dotted.split(".")[-2:])


def lines(numbers: Iterable[int], most: int = 4) -> str:
    unique = sorted(set(numbers))
    return f"line{'s' * (len(unique) > 1)} {listed(map(str, unique), most)}"


def duration(seconds: float) -> str:
    size, unit = next((size, unit) for least, size, unit in _TIME_UNITS if seconds >= least)
    count = seconds / size
    return f"{count:,.0f} {unit}" if count >= 100 else f"{count:.3g} {unit}"


def function(body: Body) -> str:
    return f"a closure in `{body.name}`" if body.parent else f"`{body.name}`"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def lock_text(body: Body, hold: Hold) -> str:
    """The lock as its holder spells it; an embedded mutex is named too."""
    path = hold.lock.path
    if isinstance(hold.op, LockOp):
        own = hold.op.lock.path[-1].rpartition(".")[2]
        is_embedded = len(hold.op.lock.path) > 1 and not hold.op.text.endswith((own, "]"))
        return f"{hold.op.text}.{own}" if is_embedded else hold.op.text
    receiver, _, method = hold.op.text.rpartition(".")
    if hold.op.dispatch == "method" and method in LOCK_METHODS:
        return receiver  # An interface has no fields to name.
    if path[0] == UNKNOWN_ROOT or body.unit.spell(path).startswith("…"):
        return source_name(hold.lock.cls)
    return body.unit.spell(path)


def mode(hold: Hold) -> str:
    return "read-locked" if hold.read else "locked"


def taken(body: Body, hold: Hold) -> Step:
    through = f" by `{hold.op.text}`" if isinstance(hold.op, Call) else ""
    note = f"`{lock_text(body, hold)}` is {mode(hold)} here{through}"
    if hold.is_of_a_once:
        note = f"`{lock_text(body, hold)}.Do` is called here, and other callers wait for it"
    return Step(body.file, hold.op.line, note)


def calls(edges: Sequence[Edge]) -> Iterator[Step]:
    for edge in edges:
        verb = "can call" if edge.doubt else "calls"
        caller = function(edge.caller.body)
        if edge.call.implicit or edge.invocation.indirect:
            caller = f"`{edge.call.text}`"
        callee = function(edge.callee.body)
        if callee == caller and edge.callee.body is not edge.caller.body:
            callee = f"the one on line {edge.callee.body.line}"
        yield Step(edge.caller.body.file, edge.call.line, f"{caller} {verb} {callee}")


def route(way: Route, ending: str) -> list[Step]:
    return [*calls(way.edges), Step(way.frame.body.file, way.event.op.line, ending)]


def via(way: Route) -> str:
    """The functions on a route, as in "`a` → `b`"."""
    shown = list(dict.fromkeys(function(edge.callee.body) for edge in way.edges))
    if len(shown) > 4:
        shown[2:-1] = ["…"]
    return " → ".join(shown)


def chain(way: Chain, inner: Body) -> list[Step]:
    outer = way.edges[0].caller.body if way.edges else inner
    steps = [taken(outer, way.hold)] if way.hold else []
    if go := way.started:
        told = (
            "it is registered here, and runs later" if is_handler(go) else "a goroutine starts here"
        )
        steps.append(Step(go.caller.body.file, go.call.line, f"{told}, with no lock"))
    if inner.is_returned:
        steps.append(Step(inner.file, inner.line, "this closure is returned, and runs later"))
    return [*steps, *calls(way.edges)]


def where(body: Body, line: int, seen_from: Body) -> str:
    return f"on line {line}" if body.unit is seen_from.unit else f"in `{body.name}`"

"""Whether a function can take a lock, or a stronger one, over some of its work."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator

from rules.blocking.waits import Wait
from rules.checks import wording
from rules.checks.analysis import Analysis
from rules.ir.bind_implicit import is_logging
from rules.ir.ops import Body, Call, LockOp, Loop, MemoryOp, Op, Path, Test
from rules.locksets.acquisitions import Taken
from rules.locksets.call_graph import Edge, Frame
from rules.locksets.reach import MOST_DOUBT
from rules.locksets.state import Flow, Hold
from rules.pointers.identity import ANY_ELEMENT, source_name
from rules.races.accesses import Access
from rules.symbols.types import COND, pointee

_CALLS_FOLLOWED = 3
_IN_MEMORY = ("bytes:Buffer", "strings:Builder")


def lock_name(analysis: Analysis, cls: str) -> str:
    """A lock that is known only by its Cond is that Cond's `L`."""
    is_cond = pointee(analysis.types.declared_type(cls)).name == COND
    return source_name(cls) + ".L" * is_cond


def can_name(body: Body, cls: str) -> bool:
    """Another package's lock must be exported, and another function's is out of reach."""
    function, is_local, _ = cls.partition("|")
    if is_local:
        return function == body.unit.key
    is_own = cls.rpartition(":")[0] == body.unit.source.package
    return is_own or source_name(cls).rpartition(".")[2][:1].isupper()


def is_unfit_to_lock(analysis: Analysis, body: Body, holder: Path, line: int) -> bool:
    """The lock's object is a copy, or it or its error has not been tested for nil yet."""
    given = dict(zip(body.params, body.param_types, strict=True))
    if len(holder) == 1 and holder[0] in given and analysis.types.lock_inside(given[holder[0]]):
        return True
    tests = [op for op in body.ops() if type(op) is Test and op.nil_check]
    if "".join(holder[:1]) in body.unit.results and any(test.line == line for test in tests):
        return True
    lines = [test.line for test in tests if test.key == body.unit.spell(holder)] if holder else []
    return bool(lines) and min(lines) >= line


def ops_on(body: Body, lines: Container[int]) -> set[Op]:
    return {op for op in body.ops() if op.line in lines}


def is_range(body: Body, loop: Loop) -> bool:
    """It goes over a collection's elements, and does not test a condition again and again."""
    header = (op for op in ops_on(body, [loop.line]) if type(op) is MemoryOp)
    return any(op.path[-1] == ANY_ELEMENT for op in header)


def can_lock_around(analysis: Analysis, body: Body, ops: Iterable[Op], cls: str) -> bool:
    return can_name(body, cls) and can_hold_over(analysis, body, set(ops), cls)


def can_hold_over(analysis: Analysis, body: Body, ops: set[Op], cls: str, inner: str = "") -> bool:
    """Not if the lock would be taken twice, invert an order, or cover something slow.

    `inner` is a lock that is held there now, but would be taken after this one.
    """
    entry, reach, order = analysis.entry, analysis.acquisitions.reach, analysis.order
    own = reach.mask((Taken(cls, False), Taken(cls, True)))
    for frame in analysis.graph.frames_of[body].values():
        events = (event for event in frame.events if event.op in ops)
        held = {name for e in events for name in entry.classes(entry.at(e, entry.may[frame]))}
        if cls in held or any((cls, outer) in order for outer in held - {inner}):
            return False
        below = reach.mask(taken for event, taken in reach.own.get(frame, ()) if event.op in ops)
        for edge in frame.calls:
            below |= reach.through(edge, "", MOST_DOUBT) if edge.call in ops else 0
        if below & own or any((taken.cls, cls) in order for taken in reach.items(below)):
            return False
    return not slow_among(analysis, body, ops)


def takes_lock(analysis: Analysis, body: Body, ops: set[Op], cls: str) -> bool:
    """Whether one of the operations is a call that can lead to the lock."""
    reach, frames = analysis.acquisitions.reach, analysis.graph.frames_of[body].values()
    own = reach.mask((Taken(cls, False), Taken(cls, True)))
    edges = (edge for frame in frames for edge in frame.calls if edge.call in ops)
    return any(reach.through(edge, "", MOST_DOUBT) & own for edge in edges)


def can_write_lock(analysis: Analysis, body: Body, hold: Hold) -> bool:
    """Whether a read hold may shut out all readers: it is not nested, and no reader waits."""
    cls, entry, frames = hold.lock.cls, analysis.entry, analysis.graph.frames_of[body].values()
    if any(entry.may[frame] & entry.bit(cls) for frame in frames):
        return False
    if any(nesting.held is hold for nesting in analysis.nestings):
        return False
    readers = (each for each in analysis.acquisitions.of_class[cls] if each.hold.read)
    return not any(wait.on for each in readers for wait in waits_under(analysis, each.frame, cls))


def waits_under(analysis: Analysis, frame: Frame, cls: str) -> Iterator[Wait]:
    """The function's own, through which it keeps the lock."""
    waits = analysis.waiting.own.get(frame, ())
    return (wait for event, wait in waits if event.holding(cls) and wait.frees != cls)


def may_wait_under(analysis: Analysis, body: Body, hold: Hold) -> bool:
    ops = {event.op for event in analysis.flows[body].events if hold in event.holds}
    return bool(_waiting(analysis, body) & ops) or any(
        calls_back(op) or _takes_context(op) or _does_io(analysis, op) for op in ops
    )


def _does_io(analysis: Analysis, op: Op) -> bool:
    if type(op) is not Call or "does_io" not in analysis.types.catalog[op.name].traits:
        return False
    return not (
        op.name.startswith("fmt:") and op.args and pointee(op.args[0].type).name in _IN_MEMORY
    )


def bounds_of(flow: Flow, hold: Hold) -> tuple[list[Op], list[Op]]:
    """Its releases, and all the acquisitions that one of them can end."""
    releases = flow.releases.get(hold.op, [])
    sharing = (op for op, ends in flow.releases.items() if not set(ends).isdisjoint(releases))
    return [hold.op, *sharing], releases


def on_write_lock(analysis: Analysis, body: Body, hold: Hold) -> str:
    """An `RLock` or an `RUnlock` that is left behind would be fatal, so each is named."""
    taken, released = bounds_of(analysis.flows[body], hold)
    lines = [op.line for op in released if type(op) is not LockOp or op.read]
    ends = f", and release it with `Unlock` on {wording.lines(lines, 12)}" * bool(lines)
    return f"Take the write lock on {wording.lines(op.line for op in taken)}{ends}."


def is_awaited_under(analysis: Analysis, go: Edge | None, cls: str) -> bool:
    """A goroutine's starter goes on to slow work under the lock, which may be a wait for it."""
    entry = analysis.entry
    if go is None or not entry.at(go.event, entry.may[go.caller]) & entry.bit(cls):
        return False
    starter, hold = go.caller.body, go.event.holding(cls)
    events = (e for e in go.caller.events if hold is None or hold in e.holds)
    later = {e.op for e in events if analysis.effects.control(starter).leads_to(go.call, e.op)}
    return bool(slow_among(analysis, starter, later))


def changed_under(analysis: Analysis, body: Body, hold: Hold) -> Access | None:
    """The first write, by the function or a helper, of state beside the lock."""
    own = (section for section in analysis.sections.of(body) if section.op is hold.op)
    writes = (a for section in own for a in section.accesses if a.write and not a.is_atomic)
    return next((w for w in writes if all(other.read for other in w.events[0].holds)), None)


def slow_among(analysis: Analysis, body: Body, ops: set[Op]) -> set[Op]:
    """Those that wait, or that call out to code which may."""
    calls = (call for call in body.calls if call in ops)
    outgoing = {call for call in calls if _calls_out(analysis, body, call, set())}
    return _waiting(analysis, body) & ops | outgoing


def _waiting(analysis: Analysis, body: Body) -> set[Op]:
    frames, waiting = analysis.graph.frames_of[body].values(), analysis.waiting
    own = {event.op for frame in frames for event, _ in waiting.own.get(frame, ())}
    return own | {e.call for frame in frames for e in frame.calls if waiting.through(e, "", 0)}


def _takes_context(op: Op) -> bool:
    """In Go that marks a call which can wait."""
    given = op.args[op.has_receiver :] if type(op) is Call and op.mode != "go" else ()
    return any(arg.type.name == "context:Context" for arg in given[:1])


def calls_back(op: Op) -> bool:
    """It calls a function that is kept in a variable, which may do anything."""
    if type(op) is not Call or op.mode == "go" or op.text == "func":
        return False
    return bool(op.callee and op.callee.path)


def _calls_out(analysis: Analysis, body: Body, call: Call, above: set[Body]) -> bool:
    """It does I/O, takes a context, or runs code that can't be seen. Logging does not count."""
    traits, package = analysis.types.catalog[call.name].traits, call.name.partition(":")[0]
    callees = {found.target.body for found in analysis.effects.invocations(body, call)}
    # A function of the tree goes by its body, unless it has a logger's signature too.
    logs = is_logging(call.name) and all(callee.variadic for callee in callees)
    if call.mode == "go" or call.implicit or (logs and "does_io" not in traits):
        return False
    if _takes_context(call):
        return True
    if call.dispatch == "static" or call.text == "func":
        return len(above) < _CALLS_FOLLOWED and any(
            _calls_out(analysis, callee, inner, above | {callee})
            for callee in callees - above
            for inner in callee.calls
        )
    is_standard = "." not in package.partition("/")[0] and package not in analysis.program.packages
    is_unknown = call.has_receiver and not (is_standard or traits)
    return calls_back(call) or _does_io(analysis, call) or is_unknown

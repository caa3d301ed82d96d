"""The part of `cond-misuse` about a wake-up that can fall between a waiter's test and its wait."""

from __future__ import annotations

from collections.abc import Iterator

from rules.blocking.waits import Wait
from rules.checks.analysis import Analysis
from rules.ir.ops import Body, Call, MemoryOp, Op, Return, Select, Test, communications
from rules.locksets.acquisitions import Taken
from rules.locksets.call_graph import Frame
from rules.locksets.state import Event

_CANCELLED = "context:Context"


def lost_wake_ups(analysis: Analysis, wait: Wait, cls: str) -> Iterator[tuple[Body, Call]]:
    """A waker is safe if it holds the lock at any time from its change to its wake-up."""
    watched = _watched(analysis, wait.body)
    for frame, event in analysis.signals.enders(wait, *wait.on[0]):
        if event is None or type(event.op) is not Call or _is_locked(analysis, frame, event, cls):
            continue
        places = [(frame, event), *_bare_calls(analysis, frame, event)]
        if any(_follows_a_bare_change(analysis, *place, watched, cls) for place in places):
            yield frame.body, event.op


def _bare_calls(analysis: Analysis, helper: Frame, wake_up: Event) -> list[tuple[Frame, Event]]:
    """Of a function that only gives the wake-up, by callers that hold no lock at all."""
    if wake_up.block.loop or len(analysis.identity.work(helper.body)) > 1 or helper.flow.acquires:
        return []
    entry, calls = analysis.entry, helper.callers_past_forwarders()
    bare = (e for e in calls if not (e.doubt or entry.at(e.event, entry.may[e.caller])))
    return [(edge.caller, edge.event) for edge in bare]


def _follows_a_bare_change(
    analysis: Analysis, frame: Frame, event: Event, watched: set[str], cls: str
) -> bool:
    """`event` is the wake-up, or the call of a helper that gives it."""
    if is_repeated_by_the_clock(analysis, frame, event):
        return False
    control = analysis.effects.control(frame.body)
    before = [e for e in frame.events if control.can_follow(e.op, event.op)]
    changes = [e for e in before if not e.holds and not watched.isdisjoint(_changes(e.op))]
    is_on_cancel = any(go.call.name == "context:AfterFunc" for go in frame.started_by)
    if not (changes or (is_on_cancel and _CANCELLED in watched)):
        return False
    since = [e for e in before if not changes or control.can_follow(changes[-1].op, e.op)]
    return not any(_takes(analysis, frame, e, cls) for e in since)


def is_repeated_by_the_clock(analysis: Analysis, frame: Frame, wake_up: Event) -> bool:
    """The next turn of its loop makes up for one that is lost."""
    loop, waits = wake_up.block.loop, analysis.waiting.own.get(frame, ())
    pauses = (event for event, wait in waits if wait.kind == "sleep" or wait.has_timeout)
    comes_again = analysis.effects.control(frame.body).leads_to(wake_up.op, wake_up.op)
    return comes_again and any(event.block.loop is loop for event in pauses)


def _is_locked(analysis: Analysis, frame: Frame, event: Event, cls: str) -> bool:
    entry = analysis.entry
    is_promised = cls in analysis.contracts.promised.get(frame.body, ())
    held = (entry.at(e, entry.may[frame]) for e in frame.events if e.op is event.op)
    # If the Cond's lock could not be traced, it may be any that is held.
    own = entry.bit(cls) if cls in analysis.acquisitions.of_class else -1
    return is_promised or any(locks & own for locks in held)


def _takes(analysis: Analysis, frame: Frame, event: Event, cls: str) -> bool:
    reach = analysis.acquisitions.reach
    own = reach.mask((Taken(cls, False), Taken(cls, True)))
    calls = (edge for edge in frame.calls if edge.event is event)
    return bool(event.holding(cls)) or any(reach.through(edge, "", 1) & own for edge in calls)


def _watched(analysis: Analysis, waiter: Body, depth: int = 1) -> set[str]:
    """The fields, channels and cancellations that a waiter, or a helper of it, looks at."""
    found: set[str] = set()
    tests = (op for op in waiter.ops() if type(op) is Test or type(op) is Return)
    tested = {use.result for test in tests for use in test.uses if type(use) is Call}
    for op in waiter.ops():
        if type(op) is MemoryOp and not op.write:
            found.add(op.path[-2] if op.atomic else op.path[-1])
        elif type(op) is Select and op.has_default:
            found.update(_signals(op))
        elif type(op) is Call and _is_on_library_field(op) and op.result in tested:
            found.update(op.args[0].path[-1:])
        elif type(op) is Call and op.name in (f"{_CANCELLED}.Err", f"{_CANCELLED}.Done"):
            found.add(_CANCELLED)
        elif type(op) is Call and depth and (helper := analysis.values.bodies.get(op.name)):
            found |= _watched(analysis, helper, depth - 1)
    return found


def _changes(op: Op) -> tuple[str, ...]:
    if type(op) is MemoryOp and op.write:
        return (op.path[-2] if op.atomic else op.path[-1],)
    if type(op) is Call and _is_on_library_field(op) and not op.name.endswith(".Load"):
        return op.args[0].path[-1:]
    return tuple(_signals(op))


def _signals(op: Op) -> Iterator[str]:
    """The cancellations and channels that it receives from or closes."""
    for case in communications(op):
        if case.channel.type.name == f"{_CANCELLED}.Done":
            yield _CANCELLED
        elif case.action != "send":
            yield from (f"<-{name}" for name in case.channel.path[-1:])


def _is_on_library_field(call: Call) -> bool:
    """A method of a dependency's value that is kept in place, such as an atomic."""
    receiver = call.args[0] if call.has_receiver and call.dispatch == "method" else None
    is_kept = receiver is not None and bool(receiver.path) and receiver.type.kind == "named"
    return is_kept and not call.name.startswith(("sync:", "context:"))

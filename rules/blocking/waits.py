"""Recognises the operations that can make a goroutine wait."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rules.blocking.backoff import NANOSECONDS, backoff_sleeps
from rules.blocking.streams import transfer_kind
from rules.ir.constants import number
from rules.ir.ops import (
    MADE_TOKEN,
    TIMERS,
    Assign,
    Body,
    Call,
    ChannelOp,
    MemoryOp,
    Op,
    Path,
    Select,
    Value,
)
from rules.locksets.call_graph import CallGraph, Edge, Frame
from rules.locksets.effects import Effects
from rules.locksets.state import Event
from rules.symbols.types import pointee

_CAN_WAIT = frozenset({Call, ChannelOp, Select})
TIMED_KINDS = frozenset({"sleep", "retry", "poll"})
SIGNALLED_KINDS = frozenset({"send", "receive", "select", "group", "cond"})


@dataclass(eq=False, frozen=True, slots=True)
class Wait:
    """`kind` is send, receive, select, or one of the catalog's."""

    body: Body
    op: Op
    kind: str
    text: str
    seconds: float | None = None
    """The longest that it takes, if constants determine that."""
    sleeps: tuple[float, ...] = ()
    duration: Value | None = None
    on: tuple[tuple[str, Value], ...] = ()
    """What it waits for: send, receive, group or cond, with the object. One of them is enough."""
    has_timeout: bool = False
    is_brief: bool = False
    """A semaphore, or a channel that has room for this very value."""
    frees: str | None = None
    """The class of the lock that a Cond releases while it waits."""
    endless_at_zero: bool = False
    is_measured: bool = False
    """A test of the channel's length comes first."""


class Waits:
    def __init__(self, effects: Effects, declared: set[Body]) -> None:
        identity, self._control = effects.identity, effects.control
        self._declared = {body.key for body in declared}
        self._identity, self._flows = identity, effects.flows
        self._values = identity.values
        self._catalog = identity.types.catalog
        self._known: dict[Op, Wait | None] = {}

    def everywhere(self, graph: CallGraph) -> Iterator[tuple[Frame, Event, Wait]]:
        for frame in graph.frames:
            for event in frame.events:
                if type(event.op) in _CAN_WAIT and (wait := self.at(frame, event)):
                    yield frame, event, wait

    def at(self, frame: Frame, event: Event) -> Wait | None:
        op = event.op
        if op not in self._known:
            wait = None
            if type(op) is Call and op.mode != "go":
                wait = self._call(frame.body, op)
            elif type(op) is ChannelOp and op.action != "close":
                wait = self._channel(frame.body, op, event)
            elif type(op) is Select and op.cases and not op.has_default:
                wait = self._select(frame.body, op)
            self._known[op] = wait
        return self._known[op]

    def _kind(self, name: str) -> str | None:
        return "configured" if name in self._declared else self._catalog.wait_kind(name)

    def _call(self, body: Body, call: Call) -> Wait | None:
        name = call.name
        if not self._kind(name) and call.dispatch == "method":
            # Only if the interface holds nothing else: any writer can be a file somewhere.
            reached = list(self._values.foreign_methods(call))
            if len(reached) == 1 and not self._identity.targets(call):
                name = reached[0]
        kind = self._kind(name)
        if kind is None:
            kind = transfer_kind(call, self._values)
            return Wait(body, call, kind, call.text) if kind else None
        entry, args = self._catalog[name], call.args[call.has_receiver :]
        if kind == "cond":
            return self._cond(body, call)
        if kind == "group":
            return Wait(body, call, kind, call.text, on=((kind, call.args[0]),))
        if entry.backoff is not None and entry.backoff < len(args):
            sleeps = backoff_sleeps(args[entry.backoff].constant)
            seconds = None if sleeps is None else sum(sleeps)
            return Wait(body, call, kind, call.text, seconds, sleeps or (), args[entry.backoff])
        if entry.duration is not None and entry.duration < len(args):
            duration = args[entry.duration]
            endless = entry.endless_at_zero
            seconds = None if endless and number(duration.constant) == 0 else seconds_of(duration)
            return Wait(body, call, kind, call.text, seconds, (), duration, endless_at_zero=endless)
        return Wait(body, call, kind, call.text, is_brief=kind == "semaphore")

    def cond_lock(self, body: Body, call: Call) -> str | None:
        """The class of a Cond's lock, if that can be told."""
        cond = call.args[0]
        if not cond.path:
            return None
        locker = Value(path=(*cond.path, "sync:Cond.L"), source=cond.source)
        cls = self._identity.lock(body.unit, locker)[0].cls
        tokens = self._values.objects(cond.source)
        is_known = len(tokens) == 1 or (tokens and all(t.startswith(MADE_TOKEN) for t in tokens))
        return cls if is_known else None

    def _cond(self, body: Body, call: Call) -> Wait | None:
        cls = self.cond_lock(body, call)
        on = (("cond", call.args[0]),)
        return Wait(body, call, "cond", call.text, on=on, frees=cls) if cls else None

    def _channel(self, body: Body, op: ChannelOp, event: Event) -> Wait | None:
        asked = {
            use.name for test, _ in event.block.tests for use in test.uses if type(use) is Call
        }
        if op.channel.type.name in TIMERS:
            if not asked.isdisjoint(("time:Timer.Stop", "time:Timer.Reset")):
                return None
            return _sleep(body, op, op)
        tests = [test for test, _ in event.block.tests]
        is_measured = any(
            getattr(use, "path", use) in (op.channel.path, op.channel.variable)
            for test in tests
            if "len (" in test.key
            for use in test.uses
        ) or any(self._measures(use, op.channel) for test in tests for use in test.uses)
        is_measured |= self._is_counted_out(body, op, event)
        # After a failure, the end that `Done` announces has come already.
        has_failed = op.channel.type.name.endswith(".Done") and any(
            test.nil_check and truth for test, truth in event.block.tests[-1:]
        )
        brief = is_measured or has_failed or self._is_brief(body, op) or self._makes_room(body, op)
        on = ((op.action, op.channel),)
        return Wait(body, op, op.action, op.text, on=on, is_brief=brief, is_measured=is_measured)

    def _makes_room(self, body: Body, send: ChannelOp) -> bool:
        """It first drops what is in the channel, which it would not do to an unbuffered one."""
        if send.action != "send" or self._values.capacity(send.channel) is not None:
            return False
        polls = (op for op in body.ops() if type(op) is Select and op.has_default)
        return any(
            [(case.action, case.channel.path) for case in poll.cases]
            == [("receive", send.channel.path)]
            and self._control(body).always_passes(poll, send)
            for poll in polls
        )

    def _is_counted_out(self, body: Body, op: ChannelOp, event: Event) -> bool:
        """A loop receives up to a count, which is the channel's length in the same hold."""
        if op.action != "receive" or not ((loop := event.block.loop) and event.holds):
            return False
        reads = (e for e in self._flows[body].events if e.holds == event.holds)
        counts = (e.op for e in reads if type(e.op) is MemoryOp and e.op.counts)
        # A slice that the loop appends to has only been given room.
        appended = {a.variable for a in event.block.ops if type(a) is Assign and a.value.backed_by}
        sizes = (a for a in body.ops() if type(a) is Assign and a.variable not in appended)
        lines = {loop.line, *(a.line for a in sizes if a.line <= loop.line)}
        return any(count.path[:-1] == op.channel.path and count.line in lines for count in counts)

    def _measures(self, use: str | Op, channel: Value) -> bool:
        """It calls a helper that answers by the length of the channel in this field."""
        helper = self._values.bodies.get(use.name) if type(use) is Call else None
        if helper is None or [type_.name for type_ in helper.result_types] != ["bool"]:
            return False
        counted = (op.path[-2:-1] for op in helper.ops() if type(op) is MemoryOp and op.counts)
        return channel.path[-1:] in counted

    def _select(self, body: Body, op: Select) -> Wait:
        timed = [case for case in op.cases if case.channel.type.name in TIMERS]
        timers = [case.channel for case in timed]
        others = [case for case in op.cases if case.channel.type.name not in TIMERS]
        if len(timers) == 1 and others and all(_is_callers_cancellation(body, c) for c in others):
            return _sleep(body, op, timed[0])
        known = [seconds for timer in timers if (seconds := seconds_of(timer)) is not None]
        return Wait(
            body,
            op,
            "select",
            min(others, key=_how_incidental).text if others else "select",
            min(known, default=None),
            duration=timers[0] if timers else None,
            on=tuple((case.action, case.channel) for case in others),
            has_timeout=bool(timers),
            is_brief=any(self._is_brief(body, case) for case in others),
        )

    def is_closed(self, wait: Wait, edges: Sequence[Edge] = (), *, is_latch: bool = False) -> bool:
        """The function or a caller has closed a channel that it awaits, or has seen it closed.

        A receive shows that only of a latch, on which nothing is ever sent.
        """
        actions = ("close", "receive") if is_latch else ("close",)
        channels = {channel.path for action, channel in wait.on if action == "receive"} - {()}
        is_closed = self._has_closed(wait.body, wait.op, channels, actions)
        for edge in reversed(edges):
            channels = {self._identity.to_caller(path, edge.invocation) for path in channels} - {()}
            is_closed = is_closed or self._has_closed(
                edge.caller.body, edge.call, channels, actions
            )
        return is_closed

    def _has_closed(
        self, body: Body, op: Op, channels: set[Path], actions: tuple[str, ...]
    ) -> bool:
        """Unless it can have made the channel anew since."""
        control = self._control(body)
        return any(
            close is not op
            and close.channel.path in channels
            and control.always_passes(close, op)
            and not any(
                write.path == close.channel.path and control.leads_to(close, write)
                for write in body.ops()
                if type(write) is MemoryOp and write.write and control.leads_to(write, op)
            )
            for close in (body.ops() if channels else ())
            if type(close) is ChannelOp and close.action in actions and close.mode == "now"
        )

    def has_room(self, wait: Wait) -> bool:
        """A send into a buffer of one is a reply or a wake-up, which is sent once."""
        return any(self._values.capacity(to) == 1 for action, to in wait.on if action == "send")

    def _is_brief(self, body: Body, op: ChannelOp) -> bool:
        element = pointee(self._identity.types.element(op.channel.type))
        if op.action == "send" and "drained" in self._catalog[element.name].traits:
            return True
        if not self._values.capacity(op.channel):
            return False
        tokens = self._values.objects(op.channel.source)
        carries_nothing = self._identity.types.element(op.channel.type).kind == "unknown"
        if carries_nothing and (self._values.capacity(op.channel) or 0) > 1:
            return True
        if op.action == "send" and all(token in body.unit.capacities for token in tokens):
            return True
        both_ends = {
            case.action
            for other in body.unit.bodies
            for block in other.blocks
            for found in block.ops
            for case in (found.cases if type(found) is Select else (found,))
            if type(case) is ChannelOp and case.channel.source == op.channel.source
        }
        return both_ends >= {"send", "receive"} and not set(tokens) & set(body.unit.capacities)


def _is_a_way_out(case: ChannelOp) -> bool:
    """A receive from a channel that carries nothing, such as a context's."""
    type_ = case.channel.type
    is_bare = type_.kind == "chan" and type_.args[0].kind == "unknown"
    return case.action != "send" and (is_bare or type_.name.endswith(".Done"))


def _how_incidental(case: ChannelOp) -> tuple[bool, ...]:
    """Of several plain signals, a context's or one that is passed in is the least to the point."""
    channel = case.channel
    return _is_a_way_out(case), channel.type.name.endswith(".Done"), len(channel.path) == 1


def _sleep(body: Body, op: Op, receive: ChannelOp) -> Wait:
    """Its duration is what the timer was made with, which a caller may have passed in."""
    timer = receive.channel
    maker, _ = body.unit.results.get("".join(timer.path[:1]), (None, 0))
    given = maker.args[0] if maker and maker.name.startswith("time:") and maker.args else timer
    return Wait(body, op, "sleep", f"<-{receive.text}", seconds_of(timer), (), given)


def _is_callers_cancellation(body: Body, case: ChannelOp) -> bool:
    """A timer that only this can cut short is a sleep."""
    done, _ = body.unit.results.get(case.channel.variable, (None, 0))
    if done is None or done.name != "context:Context.Done":
        return False
    return body.receives(done.args[0].variable) and len(done.args[0].path) == 1


def has_way_out(wait: Wait) -> bool:
    return type(wait.op) is Select and any(map(_is_a_way_out, wait.op.cases))


def seconds_of(duration: Value) -> float | None:
    nanoseconds = number(duration.constant)
    return None if nanoseconds is None else max(nanoseconds, 0) / NANOSECONDS

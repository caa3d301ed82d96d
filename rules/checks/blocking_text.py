"""The comment of `blocking-under-lock`."""

from __future__ import annotations

from collections.abc import Sequence

from rules.blocking.durations import turns
from rules.blocking.standoffs import Standoff
from rules.blocking.victims import User
from rules.blocking.waits import SIGNALLED_KINDS, TIMED_KINDS, Wait
from rules.checks import wording
from rules.checks.advice.waits import on_stalls
from rules.checks.analysis import Analysis
from rules.checks.blocking_dead_ends import polled
from rules.checks.blocking_stall import Stall
from rules.checks.fault import Fault
from rules.checks.wording import count, duration, lines, listed, names
from rules.ir.ops import Call, ChannelOp
from rules.report import Finding, Step, Waiter

_NOUNS = {
    "sleep": "a sleep",
    "retry": "a retry loop",
    "poll": "a poll loop",
    "send": "a channel send",
    "receive": "a channel receive",
    "select": "a blocking select",
    "group": "a wait for other goroutines",
    "cond": "a wait on another lock's Cond",
    "semaphore": "a wait for a semaphore",
    "http": "an HTTP request",
    "body": "a read of an HTTP body",
    "serve": "a server's accept loop",
    "shutdown": "a server's graceful shutdown",
    "queue": "a wait on a work queue",
    "grpc": "an RPC",
    "sql": "a database call",
    "kubernetes": "a Kubernetes API call",
    "dial": "a wait for a network connection",
    "dns": "a DNS lookup",
    "socket": "network I/O",
    "fsync": "an fsync",
    "subprocess": "a subprocess",
    "configured": "a blocking call",
}
_CHANNEL_VERBS = {"send": "sends on", "receive": "receives from", "select": "waits for"}
_MOST_ROUTES = 2
_MOST_CALLS = 4


def noun_for(wait: Wait) -> str:
    return _NOUNS[wait.kind]


def describe(analysis: Analysis, faults: Sequence[Fault[Stall]]) -> Finding:
    everything = [fault.evidence for fault in faults]
    first = everything[0]
    body, lock = first.frame.body, wording.lock_text(first.frame.body, first.hold)
    own = [s for s in everything if s.frame.body.unit is body.unit and s.hold.op is first.hold.op]
    by_call = {s.event.op: s for s in own if s.wait.kind == first.wait.kind}
    alike = list((by_call | {first.event.op: first}).values())
    others = analysis.victims.waiters(first.hold.lock.cls, first.frame, first.hold.read)
    trace = _trace(analysis, [*alike, *everything])
    if first.standoff:
        words = _dead_end if first.standoff.awaits else _deadlock
        message, cause = words(analysis, first, first.standoff, lock)
        trace += wording.route(first.standoff.route, f"needs `{lock}` here")
        signal = first.standoff.signal
        trace.append(Step(signal.frame.body.file, signal.line, "only then does it get here"))
    else:
        message = f"`{lock}` is held through {_headline(first, alike)}."
        cause = _waiters(others, first.victim)
    beginning = f"The {'read ' * first.hold.read}lock is taken"
    beginning = f"`{lock}.Do` is called" if first.hold.is_of_a_once else beginning
    detail = (
        f"{beginning} on line {first.hold.op.line}.",
        _what_waits(analysis, first, alike),
        _each_attempt(analysis, first) or _other_waits(first, own),
        _already(first),
        cause,
        _other_holders(first, everything),
    )
    reasons = faults[0].verdict.reasons
    is_excused = any(reason.kind == "convention" for reason in reasons)
    known = [stall.seconds for stall in everything if stall.seconds is not None]
    return faults[0].finding(
        message,
        trace,
        detail=" ".join(filter(None, detail)),
        advice="" if is_excused else on_stalls(analysis, own, everything),
        wait_seconds=max(known, default=None),
        waiters=tuple(others),
        acquired=wording.taken(body, first.hold),
        call=first.wait.text if isinstance(first.wait.op, Call) else None,
    )


def _trace(analysis: Analysis, stalls: list[Stall]) -> list[Step]:
    steps = []
    distinct = [*{(stall.event.op, stall.wait): stall for stall in stalls}.values()]
    for position, stall in enumerate(distinct[:_MOST_CALLS]):
        steps.append(wording.taken(stall.frame.body, stall.hold))
        ending = f"`{stall.wait.text}` is {_NOUNS[stall.wait.kind]}"
        if verb := _CHANNEL_VERBS.get(stall.wait.kind):
            ending = f"it {verb} `{stall.wait.text}` here"
        if position < _MOST_ROUTES and (route := stall.route(analysis)):
            steps += wording.route(route, ending)
        else:
            steps.append(Step(stall.frame.body.file, stall.event.op.line, "a wait begins here"))
    return steps


def _headline(first: Stall, alike: list[Stall]) -> str:
    noun = _NOUNS[first.wait.kind]
    several = len(alike) > 1 and first.wait.kind in TIMED_KINDS
    if several:
        noun = count(len(alike), noun.partition(" ")[2])
    known = {stall.seconds for stall in alike}
    longest = max((seconds for seconds in known if seconds is not None), default=None)
    if longest is None:
        return noun
    verb = "sleep" if first.wait.kind == "retry" else "last"
    each = " each" * (several and len(known) == 1)
    return f"{noun} that can{each} {verb} for {duration(longest)}"


def _what_waits(analysis: Analysis, first: Stall, alike: list[Stall]) -> str:
    wait, route = first.wait, first.route(analysis)
    callee = first.edge and first.edge.callee.body
    same = (stall for stall in alike if (stall.edge and stall.edge.callee.body) is callee)
    places = lines(stall.event.op.line for stall in same if callee or stall.wait.text == wait.text)
    verb = "calls" if isinstance(wait.op, Call) else _CHANNEL_VERBS.get(wait.kind, "waits for")
    action = f"{verb} `{wait.text}`"
    if route and route.edges:
        text = f"From {places}, {wording.via(route)} {action}"
    elif callee and not route:
        text = f"From {places}, {wording.function(callee)} leads to code that {action}"
    elif wait.sleeps and wait.duration:
        schedule = " + ".join(f"{seconds:g}" for seconds in wait.sleeps)
        if len(set(wait.sleeps)) == 1 and len(wait.sleeps) > 2:
            schedule = f"{len(wait.sleeps)} × {wait.sleeps[0]:g}"  # noqa: RUF001
        elif len(wait.sleeps) > 8:
            schedule = f"{len(wait.sleeps)} sleeps, the last of {wait.sleeps[-1]:g}"
        name = wait.body.unit.spell(wait.duration.path) if wait.duration.path else "…"
        backoff = "its backoff" if name.startswith("…") else f"`{name}`"
        text = f"`{wait.text}` on {places} follows {backoff} ({schedule} s)"
    else:
        text = f"On {places} it {action}"
    repeats = [*turns(route, first.hold)] if route else []
    if repeats and wait.kind in TIMED_KINDS:
        known = len(repeats) == 1 and repeats[0]
        text += f", up to {repeats[0]} times" if known else ", in a loop"
    return f"{text}."


def _each_attempt(analysis: Analysis, first: Stall) -> str:
    if first.wait.kind not in ("retry", "poll") or first.edge:
        return ""
    cls = first.hold.lock.cls
    kinds = [
        wait.kind
        for edge in first.frame.calls
        if edge.call is first.wait.op
        for wait, doubt in analysis.waiting.below(edge, cls)
        if doubt < 2 and wait.kind not in SIGNALLED_KINDS
    ]
    return f"Each attempt makes {_NOUNS[kinds[0]]}." if kinds else ""


def _other_waits(first: Stall, own: list[Stall]) -> str:
    others = [_NOUNS[stall.wait.kind] for stall in own if stall.wait.kind != first.wait.kind]
    return f"The lock is also held through {listed(others)}." if others else ""


def _already(first: Stall) -> str:
    if not first.earlier:
        return ""
    shorter = [seconds for kind, seconds in first.earlier if kind == first.wait.kind and seconds]
    if shorter:
        return f"Before this change it already waited here, for up to {duration(max(shorter))}."
    if first.standoff:
        return ""  # The wait may be an old one, whose ender has only now come to need the lock.
    if any(kind == first.wait.kind for kind, _ in first.earlier):
        return "The lock was already held through such a wait, and this change adds to that."
    waits = listed(_NOUNS[kind] for kind, _ in first.earlier)
    return f"Before this change the lock was already held through {waits}; this wait is new."


def _waiters(waiters: list[Waiter], victim: User | None) -> str:
    if not waiters:
        return "Until it ends, every other caller waits for this lock."
    named = [f"`{waiter.function}`" for waiter in waiters]
    if victim and f"`{victim.body.name}`" not in named[:3]:
        named.insert(2, f"`{victim.body.name}`")
        waiters = [*waiters[:2], Waiter(victim.body.name, "", 0), *waiters[2:]]
    stalling = [waiter for waiter in waiters[:3] if waiter.holding]
    verb = "waits" if len(named) == 1 else "wait"
    text = f"Until it ends, {listed(named)} {verb} for this lock."
    if stalling:
        who = "It is" if len(waiters) == 1 else "They can be"
        if len(stalling) < min(len(waiters), 3):
            who, stalling = f"`{stalling[0].function}` is", stalling[:1]
        outer = names(waiter.holding or "" for waiter in stalling)
        text += f" {who} called under {outer}, whose users then stall too."
    return text


def _other_holders(first: Stall, stalls: list[Stall]) -> str:
    others = [s.frame.body.name for s in stalls if s.frame.body.unit is not first.frame.body.unit]
    return f"The same wait is also reached under a lock in {names(others)}." if others else ""


def _dead_end(analysis: Analysis, first: Stall, standoff: Standoff, lock: str) -> tuple[str, str]:
    ender, route = wording.function(standoff.route.first[0].body), first.route(analysis)
    way = f", through {wording.via(standoff.route)}" if standoff.route.edges else ""
    if standoff.awaits == "state" and route:
        state = names(read.text for read in polled(analysis, route))
        return (
            f"`{lock}` is held while a loop waits for {state} to change, which needs that lock.",
            f"The change is made in {ender}, which can't get the lock until the loop ends.",
        )
    if standoff.awaits == "itself":
        return (
            f"This can deadlock: `{lock}` is held through a wait for a goroutine that can itself "
            "get here.",
            f"The wait is for {ender}, which can call {wording.via(standoff.route)} before it "
            "ends. It then waits for the lock, or for itself.",
        )
    if standoff.awaits == "peer":
        return (
            f"`{lock}` is held through a wait for a peer, and cutting that short needs the lock.",
            f"For as long as the peer is idle, {ender} hangs: it takes the same lock first{way}.",
        )
    return (
        f"This can deadlock: `{lock}` is held through a wait that lasts until it is stopped, and "
        "stopping it needs that lock.",
        f"It is {ender} that stops it, but that takes the same lock first{way}.",
    )


def _deadlock(_: Analysis, first: Stall, standoff: Standoff, lock: str) -> tuple[str, str]:
    ender = wording.function(standoff.route.first[0].body)
    way = f", through {wording.via(standoff.route)}" if standoff.route.edges else ""
    queued = " A waiting writer blocks new readers too." if first.hold.read else ""
    signal = standoff.signal.event and standoff.signal.event.op
    cause = f"It is {ender} that ends the wait, but it can take the same lock first{way}.{queued}"
    if standoff.route.event.op is first.hold.op:
        cause = f"It is {ender} itself that ends the wait, but only after this hold."
    if first.wait.kind == "send" and type(signal) is ChannelOp and signal.action == "close":
        return (
            f"This can deadlock: `{lock}` is held through a channel send, and closing the channel "
            "needs that lock.",
            f"If the receiver stops reading and waits for {ender}, both hang.{queued}",
        )
    return (
        f"This can deadlock: `{lock}` is held through {_NOUNS[first.wait.kind]}, and whoever "
        "would end the wait needs that lock.",
        cause,
    )

"""Recognises an entry that is shared at once, filled in unlocked, and then marked as ready."""

from __future__ import annotations

from rules.ir.control_flow import ControlFlow
from rules.ir.ops import Body, Call, ChannelOp, MemoryOp, Op, Path, communications
from rules.locksets.effects import Effects
from rules.races.accesses import Access


def is_a_promise(effects: Effects, parties: list[Access]) -> bool:
    """Each write is of a new object that is then marked as ready, which each reader awaits."""
    given = [_signals_after(effects.control(a.body), a.op) for a in parties if a.write]
    latches = set.intersection(*given) if given else set()
    readers = (access for access in parties if not access.write)
    return bool(latches) and all(_awaits(read.body, read.line, latches) for read in readers)


def _signals_after(control: ControlFlow, write: MemoryOp | Call) -> set[str]:
    """The fields of the written object that are then closed or counted done, if it is new."""
    unit, root = control.body.unit, write.path[:1] if type(write) is MemoryOp else ()
    if not any(path[0] in unit.made for name in root for path in unit.assigned.get(name, ())):
        return set()
    later = (op for op in control.body.ops() if control.can_follow(write, op))
    paths = (_latch(op, "close", "sync:WaitGroup.Done") for op in later)
    return {path[-1] for path in paths if path[:-1] == root}


def _awaits(body: Body, line: int, latches: set[str]) -> bool:
    earlier = (each for op in body.ops() if op.line <= line for each in communications(op) or (op,))
    paths = (_latch(op, "receive", "sync:WaitGroup.Wait") for op in earlier)
    return any(path[-1] in latches for path in paths if path)


def _latch(op: Op, action: str, method: str) -> Path:
    if type(op) is ChannelOp and op.action == action:
        return op.channel.path
    return op.args[0].path if type(op) is Call and op.name == method else ()

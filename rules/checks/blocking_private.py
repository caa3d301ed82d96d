"""The part of `blocking-under-lock` that knows an object which each caller makes for its own use.

The lock's other users then come before the wait or after it, so none of them stalls.
"""

from __future__ import annotations

from rules.checks.analysis import Analysis
from rules.checks.blocking_stall import Stall
from rules.concurrency.ownership import OWNED
from rules.ir.ops import Path
from rules.locksets.call_graph import Edge, Frame


def is_private_to_each_caller(analysis: Analysis, stall: Stall) -> bool:
    holder, body = analysis.types.holder_of(stall.hold.lock.path), stall.frame.body
    if len(holder) != 1 or analysis.ownership.of_variable(body, holder[0], stall.event.op) != OWNED:
        return False
    pending: list[tuple[Frame, Path]] = [(stall.frame, holder)]
    for frame, path in pending:
        if not path or _has_unseen_callers(analysis, frame):
            return False
        for edge in frame.callers:
            caller, given = edge.caller.body, analysis.identity.to_caller(path, edge.invocation)
            if analysis.identity.forwarders.worker(caller) is body is not caller:
                pending.append((edge.caller, given))
            elif not _is_kept_to_itself(analysis, edge, given):
                return False
    return True


def _has_unseen_callers(analysis: Analysis, frame: Frame) -> bool:
    is_offered = frame.body.is_exported and analysis.witnesses.is_in_a_library(frame.body)
    is_started = bool(frame.started_by) or frame.body in analysis.graph.escapes
    return is_offered or is_started or not frame.callers


def _is_kept_to_itself(analysis: Analysis, edge: Edge, path: Path) -> bool:
    caller = edge.caller.body
    is_stored = any(value.path == path for _, value in caller.unit.stores)
    is_stored |= any(fields.get("^") == path for fields in caller.unit.made.values())  # `b.Size`
    return len(path) == 1 and not is_stored and analysis.ownership.is_owned(caller, path, edge.call)

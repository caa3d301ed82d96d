"""The part of `stale-check` that words a gap."""

from __future__ import annotations

from collections.abc import Sequence

from rules import grounds
from rules.checks.fault import Fault
from rules.checks.stale_check_uses import Gap
from rules.pointers.identity import source_name
from rules.report import Finding

CHECK_AGAIN = "Check again in the second hold, before acting."
_WORDS = {
    "load": (
        "`{0}` is filled with `Load` and then `Store`, so two callers can get different values.",
        "Each goes on with the object that it made, and only one of them is kept.",
        "Use `LoadOrStore`, and go on with what it returns.",
    ),
    "update": (
        "`{}` is overwritten with a value computed during an earlier hold of `{}`.",
        "An update made in between is lost.",
        "Read and write it in one hold of the lock.",
    ),
    "check": (
        "`{}` is checked in one hold of `{}` and written in another.",
        "Two goroutines can both pass the check, and both act on it.",
        CHECK_AGAIN,
    ),
    "amount": (
        "`{}` is checked in one hold of `{}` and changed in another.",
        "Two goroutines can both pass the check, and together go past the limit.",
        "Check and change it in one hold, before anything else rests on the check.",
    ),
    "entry": (
        "An entry of `{}` is used on the strength of a check from an earlier hold of `{}`.",
        "Another goroutine can remove it in between, and then this panics.",
        CHECK_AGAIN,
    ),
    "send": (
        "`{}` is sent on after the hold of `{}` in which it was found to be open.",
        "If that happens after the test, the send panics.",
        "Count each sender in a `WaitGroup` under the lock, and wait for them before closing.",
    ),
    "shut map": (
        "`{}` is added to on the strength of a check from an earlier hold of `{}`.",
        "`{closer}` can set the map to nil in between, and then this panics.",
        CHECK_AGAIN,
    ),
    "shut field": (
        "`{}` is used on the strength of a check from an earlier hold of `{}`.",
        "`{closer}` can set it to nil in between, and then this panics.",
        CHECK_AGAIN,
    ),
    "shut state": (
        "`{}` is checked in one hold of `{}` and overwritten in another.",
        "`{closer}` can set its final value in between, which this then undoes.",
        CHECK_AGAIN,
    ),
    "drop": (
        "`{}` is used on the strength of a nil check from an earlier hold of `{}`.",
        "Another goroutine can set it to nil in between.",
        "Check it again after the call.",
    ),
}


def describe(faults: Sequence[Fault[Gap]]) -> Finding:
    gaps = [fault.evidence for fault in faults[:3]]
    message, harm, advice = _WORDS[faults[0].kind]
    read, retaken = gaps[0].read.line, gaps[0].retaken.line
    gap = f"It is read on line {read}, and the lock is taken anew on line {retaken}."
    if read == retaken:
        gap = f"Line {read} reads it in one call, and takes the lock anew in another."
    if faults[0].kind.startswith("shut"):
        gap = f"Line {read} makes the check, and the lock is taken anew on line {retaken}."
        harm = harm.format(closer=gaps[0].helpers[0].name)
    if faults[0].kind == "send":
        closer = gaps[0].helpers[0].name
        gap = f"Line {read} tests a flag that `{closer}` sets when it closes the channel."
    if faults[0].verdict.reasons[0].code == grounds.SECOND_CLOSE.code:
        harm = "Two goroutines can both pass the check, and the second `close` panics."
    return faults[0].finding(
        message.format(gaps[0].text, source_name(faults[0].cls)),
        (step for gap in gaps for step in (gap.read, gap.retaken, gap.acted)),
        detail=harm if faults[0].kind == "load" else f"{gap} {harm}",
        advice=advice * (faults[0].severity != "note"),
    )

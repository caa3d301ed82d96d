"""Advice on a lock that is taken under another, or under itself."""

from __future__ import annotations

from rules.checks import wording
from rules.checks.advice.holding import can_hold_over, is_range, ops_on, slow_among
from rules.checks.advice.releasing import can_skip_locking, can_unlock_before, is_guarded_by
from rules.checks.analysis import Analysis
from rules.ir.control_flow import is_deferred
from rules.ir.ops import LockOp
from rules.locksets.lock_order import Site
from rules.locksets.nesting import Nesting
from rules.pointers.identity import class_name


def on_order(analysis: Analysis, site: Site) -> str:
    held, taken = class_name(site.held.lock.cls), class_name(site.taken.cls)
    route = analysis.order.route(site)
    if _can_turn_round(analysis, site):
        return f"Take `{taken}` before `{held}`."
    if route and can_unlock_before(analysis, route, site.held):
        return f"Release `{held}` before line {site.event.op.line}."
    return "Take these locks in one order everywhere."


def _can_turn_round(analysis: Analysis, site: Site) -> bool:
    """If another function keeps to this order, turning it round would make a new cycle."""
    body, op, held = site.frame.body, site.event.op, site.held
    path = op.lock.path if type(op) is LockOp and site.edge is None and not op.once else ()
    is_at_hand = len(path) in (1, 2) and (body.receives(path[0]) or ":" in path[0])
    others = analysis.order.sites((held.lock.cls, site.taken.cls))
    between = ops_on(body, range(held.op.line + 1, op.line))
    return (
        is_at_hand
        and all(other.frame.body is body for other in others)
        and all(test.line < held.op.line for test, _ in site.event.block.tests)
        and can_hold_over(analysis, body, between, site.taken.cls, held.lock.cls)
    )


def on_reentry(analysis: Analysis, nestings: list[Nesting]) -> str:
    """The advice must mend them all."""
    first, routes = nestings[0], [nesting.route for nesting in nestings]
    if not first.route.edges:
        return _on_own_reentry(analysis, first) * (len(nestings) == 1)
    if any(_changes_what_is_ranged_over(analysis, nesting) for nesting in nestings):
        return ""
    if all(n.route.edges and can_skip_locking(analysis, n.route, n.held) for n in nestings):
        callers = wording.listed(wording.function(way.edges[-1].caller.body) for way in routes)
        inner = dict.fromkeys(way.frame.body.name for way in routes)
        if len(inner) > 1:
            return f"In {callers}, use variants of {wording.names(inner)} that do not lock."
        return f"In {callers}, use a variant of {wording.names(inner)} that does not lock."
    call = first.route.edges[0].call
    is_one_call = call.text != "func" and all(way.first[1].op is call for way in routes)
    if is_one_call and can_unlock_before(analysis, first.route, first.held):
        return f"Call `{call.text}` after unlocking."
    return ""


def _changes_what_is_ranged_over(analysis: Analysis, nesting: Nesting) -> bool:
    """Without the deadlock, the callee would shift a slice under the caller's loop."""
    (frame, event), in_body = nesting.route.first, analysis.accesses.in_body
    loop, shape = event.block.loop, analysis.guards.shape
    if not loop or not is_range(frame.body, loop):
        return False
    ranged = (a for a in in_body.get(frame.body, ()) if a.line == loop.line)
    slices = {a.location.anchor for a in ranged if shape(a.location) == "slice"}
    theirs = in_body.get(nesting.route.frame.body, ())
    return any(a.write and a.location.elements and a.location.anchor in slices for a in theirs)


def _on_own_reentry(analysis: Analysis, nesting: Nesting) -> str:
    flow, held, again = nesting.route.frame.flow, nesting.held, nesting.route.event.op
    if not all(held in event.holds for event in flow.events if event.op is again):
        return ""
    body, control = flow.body, analysis.effects.control(flow.body)
    first_ends, second_ends = (flow.releases.get(op, ()) for op in (held.op, again))
    if not (first_ends or second_ends):
        return f"Nothing unlocks it, so line {again.line} may be meant to."
    is_deferring = any(map(is_deferred, first_ends))
    is_nested = is_deferring or any(control.leads_to(again, end) for end in first_ends)
    between = {e.op for e in flow.events if held in e.holds and control.leads_to(e.op, again)}
    slow = slow_among(analysis, body, between)
    if held.read > nesting.read:
        if is_deferring:
            return f"Take the write lock on line {held.op.line}, in place of both." * (not slow)
        return "Release the read lock first, and check again once the write lock is held."
    if is_nested and second_ends:
        return "Remove the second acquisition and its unlock."
    if slow and not is_nested:
        line = min(op.line for op in slow)
        freed = (op for op in between if op.line >= line)
        used = (a for op in freed for a in analysis.sections.touched(body, op, held.lock.cls))
        is_safe = not any(is_guarded_by(analysis, access, held.lock.cls) for access in used)
        return is_safe * f"An unlock seems to be missing before line {line}."
    return "Remove the second acquisition." * (held.read == nesting.read)

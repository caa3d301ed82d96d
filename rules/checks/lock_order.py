from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from rules.checks import wording
from rules.checks.analysis import Analysis
from rules.checks.fault import Check, Fault
from rules.checks.lock_order_instances import within_one_class
from rules.locksets.lock_order import Site
from rules.pointers.identity import class_name
from rules.report import Finding, Step
from rules.rule import Rule
from rules.symbols.types import owner

RULE = Rule(
    id="lock-order",
    severity="error",
    summary="Locks are taken in one order here and in the opposite order elsewhere.",
    harm="""Two goroutines can each hold one lock and wait for the other's, for ever. The same goes
for two objects of one type: a parent and its child, or two peers that are locked in argument
order.""",
    bad="""func (q *Queue) Add(j *Job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	j.mu.Lock()
	defer j.mu.Unlock()
}

func (j *Job) Finish() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.queue.mu.Lock()
	defer j.queue.mu.Unlock()
}""",
    good="""func (j *Job) Finish() {
	j.queue.mu.Lock()
	defer j.queue.mu.Unlock()
	j.mu.Lock()
	defer j.mu.Unlock()
}""",
    limits="""Order is judged by class, not by instance, in cycles of two or three locks. The rarer
direction is reported. A common outer lock, a new object or a lock that is only ever read rules a
cycle out, and so does one goroutine running both ends. Subtler reasons why the ends never meet are
not seen.""",
)

Cycle = tuple[Site, ...]
_MOST_PARTNERS = 12
_MOST_CALLS = 6


def find(analysis: Analysis) -> Iterator[Fault]:
    order = analysis.order
    for held, taken in order.sites:
        if (taken, held) in order.sites:
            ways_back = [[(taken, held)]]
        else:
            ways_back = [[(taken, via), (via, held)] for via in order.between(taken, held)]
        for back in ways_back:
            is_rarer = all(order.weight((held, taken)) <= order.weight(pair) for pair in back)
            for site in order.convincing((held, taken)):
                if cycle := _close(analysis, site, [order.convincing(pair) for pair in back]):
                    yield _fault(analysis, cycle, is_rarer)
    yield from within_one_class(analysis, RULE)


def _close(analysis: Analysis, site: Site, back: list[list[Site]]) -> Cycle | None:
    cycle = [site]
    for candidates in back:
        concurrent = (
            other
            for other in candidates[:_MOST_PARTNERS]
            if not any(analysis.order.exclude_each_other(other, known) for known in cycle)
        )
        if (partner := next(concurrent, None)) is None:
            return None
        cycle.append(partner)
    if analysis.goroutines.owns(site.frame.body, (s.frame.body for sites in back for s in sites)):
        return None
    for waiter, holder in zip(cycle, cycle[1:] + cycle[:1], strict=True):
        shared = waiter.taken.read and holder.held.read
        if shared and not analysis.acquisitions.has_writer(waiter.taken.cls):
            return None
    return tuple(cycle)


def _fault(analysis: Analysis, cycle: Cycle, is_rarer: bool) -> Fault:
    """The usual direction is kept as a note, so that it is not new once it becomes the rarer."""
    site = cycle[0]
    doubt = sum(part.doubt for part in cycle)
    only_reads = all(part.held.read and part.taken.read for part in cycle)
    return Fault(
        RULE,
        site.held.lock.cls,
        site.frame.body,
        site.event.op.line,
        "order",
        site.taken.cls,
        frozenset(part.taken.cls for part in cycle),
        partial(_describe, analysis),
        "note"
        if only_reads or not is_rarer or _is_unsure(analysis, cycle)
        else "warning"
        if doubt
        else "error",
        evidence=cycle,
    )


def _is_unsure(analysis: Analysis, cycle: Cycle) -> bool:
    """Guessing a call's target at both ends tends to pair two layers of one wrapper."""
    guesses = sum(bool(site.doubt) for site in cycle)
    routes = [route for site in cycle if (route := analysis.order.route(site))]
    return (
        guesses > (len(cycle) == 2)
        or any(edge.doubt > 1 for route in routes for edge in route.edges)
        or sum(len(route.edges) for route in routes) > _MOST_CALLS
        or any(_is_parameter(analysis, site.taken.cls) for site in cycle)
        or any(analysis.types.is_shared_base(owner(site.taken.cls)) for site in cycle)
    )


def _is_parameter(analysis: Analysis, cls: str) -> bool:
    """A helper's parameter stands for whichever lock it is given."""
    function, _, name = cls.partition("|")
    return function in analysis.values.bodies and name in analysis.values.bodies[function].params


def _steps(analysis: Analysis, site: Site) -> tuple[list[Step], str]:
    route = analysis.order.route(site)
    steps = [wording.taken(site.frame.body, site.held)]
    ending = f"`{class_name(site.taken.cls)}` is then taken here"
    steps += wording.route(route, ending) if route else []
    way = f" through {wording.via(route)}" if route and route.edges else ""
    held, taken = class_name(site.held.lock.cls), class_name(site.taken.cls)
    return steps, f"{wording.function(site.frame.body)} holds `{held}` and takes `{taken}`{way}"


def _describe(analysis: Analysis, faults: Sequence[Fault]) -> Finding:
    cycles = [fault.evidence for fault in faults if isinstance(fault.evidence, tuple)]
    cycle: Cycle = cycles[0]
    told = [_steps(analysis, site) for site in cycle]
    trace = [step for steps, _ in told for step in steps]
    for other in cycles[1:8]:
        trace += _steps(analysis, other[0])[0]
    held, taken = class_name(cycle[0].held.lock.cls), class_name(cycle[0].taken.cls)
    elsewhere = ", and ".join(text for _, text in told[1:])
    return faults[0].finding(
        f"`{taken}` is taken while `{held}` is held, but other code takes them in the opposite "
        "order, so the two can deadlock.",
        trace,
        detail=f"Here {told[0][1]}. Elsewhere {elsewhere}.",
        advice=f"Release `{held}` first, or take `{taken}` before it.",
        acquired=trace[0],
        cycle=tuple(
            (class_name(site.held.lock.cls), class_name(site.taken.cls), site.frame.body.name)
            for site in cycle
        ),
    )


CHECK = Check(RULE, find)

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from rules import grounds
from rules.checks import wording
from rules.checks.advice.orders import on_order
from rules.checks.analysis import Analysis
from rules.checks.fault import Check, Fault
from rules.checks.lock_names import declared_order
from rules.checks.lock_order_instances import within_one_class
from rules.checks.lock_order_meeting import against_a_writer, against_site, keeps_apart, place_of
from rules.checks.routes import is_guessed
from rules.locksets.lock_order import Site
from rules.pointers.identity import class_name
from rules.report import Finding, Step
from rules.rule import Rule
from rules.symbols.types import owner
from rules.thresholds import FORKS_IN_A_CYCLE, PARTNERS_IN_A_CYCLE
from rules.verdicts import Citation, decide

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
    limits="""Order is judged by the lock's field, such as `Queue.mu`, and not by which object has
it, in cycles of two or three locks. A scan reports the rarer direction, and a review the new one. A
common outer lock, a new object or a lock that is only ever read rules a cycle out, and so does one
goroutine running both ends. Two objects of one type that are each made for a field of their own are
told apart. A cycle that depends on a condition, or lies between two peers, draws a comment only
where a change brings it. One through a call with several possible targets is a note, unless a loop
calls them all. Where `lock_order` declares an order, the direction against it is reported, even
without a cycle.""",
)


class Cycle(NamedTuple):
    sites: tuple[Site, ...]
    """The reported one first. It is alone if it only goes against the declared order."""


def find(analysis: Analysis) -> Iterator[Fault[Any]]:
    order, declared = analysis.order, declared_order(analysis)
    against = sorted((inner, outer) for outer, inner in declared if (inner, outer) in order)
    for held, taken in dict.fromkeys((*order.cyclic, *against)):
        if (held, taken) not in declared:
            cycles = _cycles(analysis, held, taken, declared)
            is_against = (taken, held) in declared
            yield from _against_order(analysis, held, taken, cycles) if is_against else cycles
    yield from within_one_class(analysis, RULE)


def _cycles(
    analysis: Analysis, held: str, taken: str, declared: set[tuple[str, str]]
) -> Iterator[Fault[Cycle]]:
    order, is_against = analysis.order, (taken, held) in declared
    if (taken, held) in order:
        ways_back = [[(taken, held)]]
        yield from _out_of_reach(analysis, held, taken)
    else:
        ways_back = [[(taken, via), (via, held)] for via in order.between(taken, held)]
    for back in ways_back:
        if not is_against and any(pair[::-1] in declared for pair in back):
            continue
        rivals = [] if is_against else [pair for pair in back if pair not in declared]
        is_rarer = all(order.weight((held, taken)) <= order.weight(pair) for pair in rivals)
        partners = [order.convincing(pair) for pair in back]
        for site in order.convincing((held, taken)) if all(partners) else ():
            yield _fault(analysis, *_close(analysis, site, partners), is_rarer)


def _out_of_reach(analysis: Analysis, held: str, taken: str) -> Iterator[Fault[Cycle]]:
    """One order occurs only at the end of more calls than are followed."""
    order = analysis.order
    if order.convincing((held, taken)) or not (partners := order.convincing((taken, held))):
        return
    if site := next((site for site in order.sites((held, taken)) if not site.doubt), None):
        fault = _fault(analysis, Cycle((site, partners[0])), [], is_rarer=True)
        yield replace(fault, kind="distant", verdict=decide(grounds.LONG_ROUTE.at(*place_of(site))))


def _against_order(
    analysis: Analysis, held: str, taken: str, cycles: Iterable[Fault[Cycle]]
) -> Iterator[Fault[Cycle]]:
    """Each site is a fault, cycle or not. Its bound grows with a cycle, which makes it new."""
    closed = {fault.evidence.sites[0]: fault for fault in cycles if fault.verdict.is_comment}
    words = {"outer": class_name(taken), "inner": class_name(held)}
    for site in analysis.order.convincing((held, taken)):
        place, route = place_of(site), analysis.order.route(site)
        evidence = grounds.DECLARED_ORDER.at(*place, **words)
        against = against_site(analysis, site)
        if site.doubt:
            against.append(grounds.GUESSED_TARGET.at(*place))
        if route and route.forks > FORKS_IN_A_CYCLE:
            against.append(grounds.MANY_FORKS.at(*place, forks=route.forks))
        if cycle := closed.get(site):
            reasons = (*cycle.verdict.reasons, evidence.reason)
            only_if_new = cycle.verdict.only_if_new and bool(against)
            verdict = cycle.verdict._replace(reasons=reasons, only_if_new=only_if_new)
            yield replace(cycle, verdict=verdict, bound=2)
            continue
        yield Fault(
            rule=RULE,
            cls=held,
            body=site.frame.body,
            line=site.event.op.line,
            kind="order",
            target=taken,
            cause=frozenset((held, taken)),
            verdict=decide(evidence, against),
            evidence=Cycle((site,)),
            describe=partial(_describe, analysis),
            bound=1,
        )


def _close(analysis: Analysis, site: Site, back: list[list[Site]]) -> tuple[Cycle, list[Citation]]:
    """The best cycle through a site, and what speaks against its parts meeting."""
    sites, against = [site], against_site(analysis, site)
    for candidates in back:
        weighed = ((keeps_apart(analysis, other, sites), other) for other in candidates)
        found, partner = next(weighed)
        for others, other in islice(weighed, PARTNERS_IN_A_CYCLE) if found else ():
            if not others:
                found, partner = others, other
                break
        sites.append(partner)
        against += found
    for waiter, holder in zip(sites, sites[1:] + sites[:1], strict=True):
        if waiter.taken.read and holder.held.read:
            against += against_a_writer(analysis, waiter, holder)
    return Cycle(tuple(sites)), against


def _fault(
    analysis: Analysis, cycle: Cycle, against: list[Citation], is_rarer: bool
) -> Fault[Cycle]:
    """The usual direction is kept as a note, so that it is not new once it becomes the rarer."""
    site, sites = cycle.sites[0], cycle.sites
    routes = [route for part in sites if (route := analysis.order.route(part))]
    forks = sum(route.forks for route in routes)
    mixed = [part.taken.cls for part in sites if _is_mixed(analysis, part.taken.cls)]
    signs = (
        (grounds.ONLY_READERS, all(part.held.read and part.taken.read for part in sites)),
        (grounds.USUAL_ORDER, not is_rarer),
        (grounds.GUESSED_TARGET, any(map(is_guessed, routes))),
        (grounds.MANY_FORKS, forks > FORKS_IN_A_CYCLE),
        (grounds.MIXED_CLASS, bool(mixed)),
    )
    words = {"forks": forks, "lock": class_name(mixed[0]) if mixed else ""}
    against += (ground.at(*place_of(site), **words) for ground, holds in signs if holds)
    is_direct = not any(route.branches or route.doubt for route in routes)
    # Where two parties only read one of the locks, it takes a third to wait for writing.
    needs_a_writer = any(
        a.taken.read and b.held.read for a, b in zip(sites, sites[::-1], strict=True)
    )
    is_plain = len(sites) == 2 and is_direct and not (forks or needs_a_writer)
    evidence = grounds.PLAIN_CYCLE if is_plain else grounds.CYCLE
    if forks and not is_direct:
        evidence = grounds.UNCERTAIN_CYCLE
    return Fault(
        rule=RULE,
        cls=site.held.lock.cls,
        body=site.frame.body,
        line=site.event.op.line,
        kind="order",
        target=site.taken.cls,
        cause=frozenset(part.taken.cls for part in sites),
        verdict=decide(evidence.at(*place_of(sites[1])), against),
        evidence=cycle,
        describe=partial(_describe, analysis),
        through=routes[0].bodies if routes else (),
    )


def _is_mixed(analysis: Analysis, cls: str) -> bool:
    return _is_parameter(analysis, cls) or analysis.types.is_shared_base(owner(cls))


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


def _describe(analysis: Analysis, faults: Sequence[Fault[Cycle]]) -> Finding:
    cycles = [fault.evidence.sites for fault in faults]
    cycle = cycles[0]
    told = [_steps(analysis, site) for site in cycle]
    trace = [step for steps, _ in told for step in steps]
    for other in cycles[1:3]:
        trace += _steps(analysis, other[0])[0]
    held, taken = class_name(cycle[0].held.lock.cls), class_name(cycle[0].taken.cls)
    elsewhere = ", and ".join(text for _, text in told[1:])
    harm = "but other code takes them in the opposite order, so the two can deadlock"
    harm = harm if len(cycle) < 3 else "which closes a cycle of three locks that can deadlock"
    is_own = cycle[-1].frame.body is cycle[0].frame.body
    back = f"On line {cycle[1].event.op.line}" if is_own and len(cycle) == 2 else "But"
    detail = [f"{wording.sentence(told[0][1])}.", *[f"{back} {elsewhere}."] * bool(elsewhere)]
    detail += (r.text for r in faults[0].verdict.reasons if r.code == grounds.DECLARED_ORDER.code)
    return faults[0].finding(
        f"`{taken}` is taken while `{held}` is held, "
        f"{harm if elsewhere else 'against the declared order'}.",
        trace,
        detail=" ".join(detail),
        advice=on_order(analysis, cycle[0]),
        acquired=trace[0],
        cycle=tuple(
            (class_name(site.held.lock.cls), class_name(site.taken.cls), site.frame.body.name)
            for site in (cycle if elsewhere else ())
        ),
    )


CHECK = Check(RULE, find)

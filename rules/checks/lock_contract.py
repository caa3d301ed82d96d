from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from rules import grounds
from rules.checks import wording
from rules.checks.advice.holding import can_lock_around, can_write_lock, on_write_lock, ops_on
from rules.checks.advice.orders import on_order
from rules.checks.advice.races import on_a_later_call
from rules.checks.advice.releasing import can_unlock_before
from rules.checks.analysis import Analysis
from rules.checks.fault import Check, Fault
from rules.checks.lock_contract_reentry import against_own_contract
from rules.ir.ops import Call, Op, Unit
from rules.locksets.call_graph import Edge
from rules.locksets.contracts import Contract
from rules.locksets.lock_order import Site
from rules.locksets.reach import Route
from rules.pointers.identity import class_name
from rules.races.protection import Chain
from rules.report import Finding, Step
from rules.rule import Rule
from rules.verdicts import Ground, decide

RULE = Rule(
    id="lock-contract",
    severity="warning",
    summary="A call breaks what the callee's annotation or doc comment says about a lock.",
    harm="""The author of the callee relies on the lock being held, or not held. Checklocks
annotations (`+checklocks`, `+checklocksread`, `+checklocksexclude`, acquire and release,
`+lockorder`) and sentences such as "the caller must hold s.mu" are both read.""",
    bad="""// evict must be called with s.mu held.
func (s *Store) evict() { s.count = 0 }

func (s *Store) Reset() {
	s.evict()
}""",
    good="""func (s *Store) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.evict()
}""",
    limits="""A sentence counts only if it is unconditional and names one lock beyond doubt. A
suffix such as `Locked`, or "lock free call", is no contract. Where only a sentence asks for the
lock and the callee touches nothing that it guards, the finding is a note. A function that takes
the very lock that its own annotation asks callers to hold is reported too.""",
)


class Breach(NamedTuple):
    edge: Edge
    contract: Contract
    chain: Chain


def find(analysis: Analysis) -> Iterator[Fault[Any]]:
    clear = [race for race in analysis.races if race.verdict.is_comment]
    racing = {(race.body.unit, race.cls) for race in clear if not race.verdict.only_if_new}
    exposing = {(edge.call, race.cls) for race in clear for edge in race.chain.edges}
    for body, contracts in analysis.contracts.of_function.items():
        for frame in analysis.graph.frames_of[body].values():
            for edge in (*frame.callers, *frame.started_by):
                for contract in contracts if not edge.doubt else ():
                    if chain := _breach(analysis, edge, contract):
                        ground = _evidence(analysis, edge, contract, exposing, racing)
                        yield _fault(analysis, Breach(edge, contract, chain), ground)
    yield from against_own_contract(analysis, RULE)
    ranks = analysis.contracts.ranks
    for held, taken in analysis.order if ranks else ():
        if analysis.contracts.is_declared_before(ranks.get(taken, ""), ranks.get(held, "")):
            for site in (site for site in analysis.order.sites((held, taken)) if not site.doubt):
                body, line = site.frame.body, site.event.op.line
                yield Fault(
                    rule=RULE,
                    cls=held,
                    body=body,
                    line=line,
                    kind="order",
                    target=taken,
                    cause=(body.unit.key, held, taken),
                    verdict=decide(grounds.DECLARED_CONTRACT.at(body, line)),
                    evidence=site,
                    describe=partial(_describe_order, analysis),
                )


def _breach(analysis: Analysis, edge: Edge, contract: Contract) -> Chain | None:
    cls, callee = contract.cls, edge.callee.body
    hold = edge.event.holding(cls) if edge in edge.caller.calls else None
    subject = (
        analysis.identity.to_caller((contract.root,), edge.invocation) if contract.root else ()
    )
    if contract.root and (
        not subject
        or analysis.ownership.sharing(edge.caller.body, subject[:1], edge.call) is not None
    ):
        return None
    if not contract.held:
        is_same = hold and (not contract.root or hold.lock.path[: len(subject)] == subject)
        holder = analysis.types.holder_of(hold.lock.path) if hold else ()
        is_same = is_same and len(holder) < len(subject) + contract.depth
        return Chain((), hold) if hold and is_same and not (contract.write and hold.read) else None
    if edge in edge.caller.starts:
        takes_it = any(h.lock.cls == cls for h in edge.callee.flow.acquires.values())
        return None if takes_it or cls in edge.callee.flow.expects else Chain()
    if hold:
        return Chain((), hold) if contract.write and hold.read else None
    if (
        any(h.lock.cls == cls for h in analysis.flows[callee].acquires.values())
        and cls not in edge.callee.flow.expects
    ):
        return None
    if cls in analysis.contracts.promised.get(edge.caller.body.unit.bodies[0], ()):
        return None
    released = edge.caller.flow.expects.get(cls)
    if contract.declared and released and released.op is edge.call:
        return None if analysis.entry.may[edge.caller] & analysis.entry.bit(cls) else Chain()
    ways = analysis.guards.protections.of_call(edge, subject, cls)
    may_be_held_outside = cls in analysis.guards.protections.offered and not contract.declared
    bare = [chain for chain in ways.bare if chain.started or not may_be_held_outside]
    return bare[0] if bare and not ways.locked else None


def _evidence(
    analysis: Analysis,
    edge: Edge,
    contract: Contract,
    exposing: set[tuple[Call, str]],
    racing: set[tuple[Unit, str]],
) -> Ground:
    """`exposing` are the calls that lead to a race, and `racing` the functions with a plain one."""
    if contract.declared:
        return grounds.DECLARED_CONTRACT
    exposes = (edge.call, contract.cls) in exposing
    if exposes and (edge.caller.body.unit, contract.cls) in racing:
        return grounds.BREACH_THAT_RACES
    matters = exposes or _relies_on(analysis, edge, contract)
    return grounds.BORNE_OUT if matters else grounds.ONLY_A_COMMENT


def _fault(analysis: Analysis, breach: Breach, ground: Ground) -> Fault[Breach]:
    edge, contract, _ = breach
    callee = edge.callee.body
    return Fault(
        rule=RULE,
        cls=contract.cls,
        body=edge.caller.body,
        line=edge.call.line,
        kind="held" if contract.held else "not held",
        target=callee.key,
        verdict=decide(ground.at(callee, contract.line)),
        evidence=breach,
        describe=partial(_describe, analysis),
        lines=((callee, callee.line),),
    )


def _relies_on(analysis: Analysis, edge: Edge, contract: Contract) -> bool:
    """A comment can be out of date, so the body has to bear it out."""
    if not contract.held or edge.event.holding(contract.cls):
        return True
    accesses = analysis.accesses.in_body.get(edge.callee.body, ())
    return not edge.callee.calls and any(access.write for access in accesses)


def _hold_decided_by(analysis: Analysis, edge: Edge, cls: str) -> Op | None:
    """Where the caller takes the lock to write, if the call's result says so."""
    sections, flow = analysis.sections, edge.caller.flow
    for section in (s for s in sections.of(flow.body) if s.lock.cls == cls and not s.is_call):
        tested = sections.tested(flow, [test for test, _ in section.event.block.tests])
        if edge.call in tested and any(access.write for access in section.accesses):
            return section.op
    return None


def _describe(analysis: Analysis, faults: Sequence[Fault[Breach]]) -> Finding:
    breaches = [fault.evidence for fault in faults]
    edge, contract, chain = breaches[0]
    callee, lock = edge.callee.body, class_name(contract.cls)
    trace = wording.chain(chain, edge.caller.body)
    trace += wording.calls([breach.edge for breach in breaches[:8]])
    trace.append(Step(callee.file, contract.line, "the contract is stated here"))
    source = f"Its annotation `{contract.quote}`" if contract.declared else "Its doc comment"
    if not contract.held:
        state, demand = f"with `{lock}` held", "rules that out"
        route = Route((), edge.caller, edge.event)
        is_safe = chain.hold is not None and can_unlock_before(analysis, route, chain.hold)
        advice = "Call it after unlocking."
    elif chain.hold:
        state, demand = f"with `{lock}` held only for reading", "asks for the write lock"
        is_safe = can_write_lock(analysis, edge.caller.body, chain.hold)
        advice = on_write_lock(analysis, chain.top(edge.caller.body), chain.hold)
    else:
        state, demand = f"without `{lock}`", "asks the caller to hold that lock"
        is_safe = can_lock_around(analysis, edge.caller.body, [edge.call], contract.cls)
        advice = f"Hold `{lock}` around the call."
        if edge.call.mode != "now" or edge not in edge.caller.calls:
            is_safe, advice = True, on_a_later_call(analysis, edge, contract.cls)
        elif later := _hold_decided_by(analysis, edge, contract.cls):
            between = ops_on(edge.caller.body, range(edge.call.line, later.line))
            is_safe = can_lock_around(analysis, edge.caller.body, between, contract.cls)
            advice = f"Make the call and what rests on its result in one hold of `{lock}`."
    message = f"`{callee.name}` is called {state}, against its contract."
    return faults[0].finding(message, trace, detail=f"{source} {demand}.", advice=advice * is_safe)


def _describe_order(analysis: Analysis, faults: Sequence[Fault[Site]]) -> Finding:
    site = faults[0].evidence
    held, taken = class_name(site.held.lock.cls), class_name(site.taken.cls)
    route = analysis.order.route(site)
    trace = [wording.taken(site.frame.body, site.held)]
    trace += wording.route(route, f"`{taken}` is then taken here") if route else []
    return faults[0].finding(
        f"`{taken}` is taken while `{held}` is held, against the declared order.",
        trace,
        detail=f"A `+lockorder` annotation puts `{taken}` first.",
        advice=on_order(analysis, site),
        acquired=trace[0],
    )


CHECK = Check(RULE, find, asks_base=True)

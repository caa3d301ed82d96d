"""The part of `lock-contract` about a function that takes what its annotation says is held.

Where a caller in the tree does hold the lock, that is `double-lock`'s to report.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rules import grounds
from rules.checks import wording
from rules.checks.analysis import Analysis
from rules.checks.fault import Fault
from rules.locksets.acquisitions import Taken
from rules.locksets.call_graph import Frame
from rules.locksets.contracts import Contract
from rules.locksets.reach import Route
from rules.pointers.identity import class_name
from rules.report import Finding, Step
from rules.rule import Rule
from rules.verdicts import decide


class Reentry(NamedTuple):
    contract: Contract
    route: Route


def against_own_contract(analysis: Analysis, rule: Rule) -> Iterator[Fault[Reentry]]:
    for body, contracts in analysis.contracts.of_function.items():
        frames = analysis.graph.frames_of[body].values()
        for contract in (c for c in contracts if c.declared and c.held and c.write):
            if any(analysis.entry.may[f] & analysis.entry.bit(contract.cls) for f in frames):
                continue
            for route in (route for f in frames for route in _routes(analysis, f, contract)):
                yield Fault(
                    rule=rule,
                    cls=contract.cls,
                    body=body,
                    line=route.edges[0].call.line,
                    kind="again",
                    target=route.frame.body.unit.key,
                    verdict=decide(grounds.DECLARED_CONTRACT.at(body, contract.line)),
                    evidence=Reentry(contract, route),
                    describe=_describe,
                )


def _routes(analysis: Analysis, frame: Frame, contract: Contract) -> Iterator[Route]:
    reach, cls = analysis.acquisitions.reach, contract.cls
    for edge in frame.calls:
        for taken in (Taken(cls, False), Taken(cls, True)):
            is_reached = reach.through(edge, cls, 0) & reach.mask([taken])
            route = reach.route(edge, cls, taken, 0) if is_reached else None
            if route and not route.forks and _is_same_lock(analysis, route, contract):
                yield route


def _is_same_lock(analysis: Analysis, route: Route, contract: Contract) -> bool:
    [lock] = (hold.lock for op, hold in route.frame.flow.acquires.items() if op is route.event.op)
    for edge in reversed(route.edges):
        lock = analysis.identity.lock_to_caller(lock, edge.invocation)
    return lock.path in ((contract.root, contract.cls), (contract.cls,))


def _describe(faults: Sequence[Fault[Reentry]]) -> Finding:
    fault, (contract, route) = faults[0], faults[0].evidence
    lock, inner = class_name(contract.cls), route.frame.body.name
    trace = [Step(fault.body.file, contract.line, "the contract is stated here")]
    return fault.finding(
        f"`{inner}` takes `{lock}`, which the caller of `{fault.body.name}` already holds.",
        trace + wording.route(route, "the same lock is taken again here"),
        detail=f"Whoever obeys the annotation `{contract.quote}` waits for itself for ever.",
        advice=f"Use a variant of `{inner}` that does not lock.",
    )

"""Picks the findings of a scan that are about a problem."""

from __future__ import annotations

from collections.abc import Sequence

from rules.diagnosis.results import Problem
from rules.report import Finding

_OF_A_CYCLE = {"double-lock", "lock-order", "lock-contract", "lock-leak"}
_OF_A_WAIT = {"blocking-under-lock", "cond-misuse"}
_RULES = {
    "deadlock": _OF_A_CYCLE,
    "lock-order": _OF_A_CYCLE,
    "holder": _OF_A_WAIT | {"lock-leak"},
    "no-holder": {"lock-leak"},
    "race": {"unguarded-access", "write-under-read-lock", "guarded-escape", "lock-contract"},
}
_MOST_FINDINGS = 2


def matching(problem: Problem, findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """The same rule and lock are not enough: a finding must lie on the lines in the dump."""
    parties = () if problem.kind == "no-holder" else problem.parties
    parties = tuple(p for p in parties if p.goroutine in problem.lacking) or parties
    stops = (*problem.left_locked, *(stop for party in parties for stop in party.trace))
    places = {(stop.path, stop.line) for stop in stops}
    ends = {(party.path, party.line) for party in parties}
    rules = _RULES[problem.kind]
    if problem.kind == "deadlock" and any(party.wants is None for party in parties):
        rules = rules | _OF_A_WAIT
    scores = {}
    for finding in findings:
        locks = {finding.lock, *(lock for edge in finding.cycle for lock in edge[:2])}
        if finding.rule not in rules or (problem.locks and locks.isdisjoint(problem.locks)):
            continue
        steps = {(step.path, step.line) for step in finding.trace}
        is_there = (finding.path, finding.line) in places
        if finding.cycle:
            is_about_it = locks == set(problem.locks)
        elif problem.kind == "race":
            is_about_it = is_there or bool(steps & ends)
        else:
            is_about_it = is_there or (bool(steps & ends) and len(steps & places) > 1)
        if is_about_it:
            scores[finding] = (not is_there, -len(steps & places))
    best = sorted(scores, key=scores.__getitem__)
    # Those that only cross the dump's lines are about other goroutines, if one lies right on them.
    return tuple(f for f in best if scores[f][0] == scores[best[0]][0])[:_MOST_FINDINGS]

"""What became of each rule's findings."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from bot.store.audit_search import Filter, stream
from bot.store.database import Database

OUTCOMES = ("posted", "fixed", "dismissed")


@dataclass(frozen=True)
class RuleTally:
    rule: str
    posted: int
    fixed: int
    dismissed: int


def tally_by_rule(database: Database, wanted: Filter) -> list[RuleTally]:
    """Most posted first. A finding that is fixed, returns and is fixed again counts once."""
    counts: dict[str, Counter[str]] = {}
    for outcome in OUTCOMES:
        seen = set()
        for entry in stream(database, replace(wanted, action=f"finding.{outcome}")):
            details = entry["details"]
            finding = (entry["repo_id"], entry["pull"], details.get("fingerprint", entry["id"]))
            if finding not in seen:
                seen.add(finding)
                counts.setdefault(str(details.get("rule") or "unknown"), Counter())[outcome] += 1
    tallies = [RuleTally(rule, *(n[each] for each in OUTCOMES)) for rule, n in counts.items()]
    return sorted(tallies, key=lambda tally: (-tally.posted, tally.rule))

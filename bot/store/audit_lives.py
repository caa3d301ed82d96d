"""Each finding's identity and state, derived from a pull request's entries.

Reviews, commands, pages and the overview all read this, so that they cannot disagree.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

Entry = dict[str, Any]

FOUND, POSTED, UPDATED = "finding.found", "finding.posted", "finding.updated"
RENAMED, DISMISSED, RESTORED = "finding.renamed", "finding.dismissed", "finding.restored"
TURNS = {
    "open": "finding.reopened",
    "fixed": "finding.fixed",
    "ignored": "finding.ignored",
    "withdrawn": "finding.withdrawn",
}
"""The action that records a turn in the code, by the state to which it leads."""
STATES = ("open", "fixed", "dismissed", "ignored", "withdrawn")

_IN_CODE = {action: state for state, action in TURNS.items()}
_IN_CODE |= dict.fromkeys((FOUND, POSTED, UPDATED), "open")
_FACTS = ("rule", "severity", "path", "line", "function", "lock", "aliases", "head", "base", "url")


@dataclass(eq=False)
class Life:
    names: list[str]
    """Its fingerprints, the present one last."""
    entries: list[Entry] = field(default_factory=list)
    """Oldest first."""
    facts: dict[str, Any] = field(default_factory=dict)
    in_code: str = "open"
    """What its state would be if nobody had dismissed it."""
    dismissal: Entry | None = None
    is_posted: bool = False

    @property
    def fingerprint(self) -> str:
        return self.names[-1]

    @property
    def state(self) -> str:
        return "dismissed" if self.dismissal else self.in_code

    def add(self, entry: Entry) -> None:
        action, details = entry["action"], entry["details"]
        self.entries.append(entry)
        self.facts |= {name: details[name] for name in _FACTS if details.get(name)}
        self.in_code = _IN_CODE.get(action, self.in_code)
        self.is_posted |= action == POSTED or "url" in details
        if action in (DISMISSED, RESTORED):
            self.dismissal = entry if action == DISMISSED else None


def lives_of(entries: Iterable[Entry]) -> list[Life]:
    """From one pull request's entries, oldest first. In the order in which they began."""
    by_name: dict[str, Life] = {}
    for entry in entries:
        name, was = entry["details"].get("fingerprint"), entry["details"].get("was")
        if not (entry["action"].startswith("finding.") and name and isinstance(name, str)):
            continue
        if entry["action"] == RENAMED and isinstance(was, str) and was != name:
            followed = by_name.pop(was, None) or Life([was])
            by_name[name] = _joined(followed, by_name[name]) if name in by_name else followed
            by_name[name].names.append(name)
        by_name.setdefault(name, Life([name])).add(entry)
    return sorted(by_name.values(), key=lambda life: life.entries[0]["id"])


def named(lives: Sequence[Life], fingerprint: str) -> Life | None:
    """The finding that has this fingerprint now, or else the last to have had it."""
    holders = [life for life in lives if fingerprint in life.names]
    return max(reversed(holders), key=lambda life: life.fingerprint == fingerprint, default=None)


def _joined(first: Life, second: Life) -> Life:
    life = Life([*first.names, *second.names])
    for entry in sorted([*first.entries, *second.entries], key=lambda entry: entry["id"]):
        life.add(entry)
    return life

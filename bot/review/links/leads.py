"""A reason to link an issue, and how reasons rank."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum, auto


class Rank(IntEnum):
    """Best first."""

    PINNED = auto()
    AT_THE_CODE = auto()
    OWN_TICKET = auto()
    PARENT = auto()
    OPEN_MATCH = auto()
    CAUSE_OR_DUPLICATE = auto()
    MENTIONED = auto()
    HISTORY = auto()
    RESOLVED_MATCH = auto()


@dataclass(frozen=True)
class Lead:
    key: str
    rank: Rank
    reason: str

    @property
    def is_deliberate(self) -> bool:
        """Someone tied this issue to this very code or change."""
        return self.rank <= Rank.OWN_TICKET

    @property
    def is_from_tracker(self) -> bool:
        """Nothing in the repository gives its key away."""
        return not (self.is_deliberate or self.rank in (Rank.MENTIONED, Rank.HISTORY))


def best_first(leads: Iterable[Lead]) -> list[Lead]:
    """One lead an issue. Within a rank, the given order stays."""
    best: dict[str, Lead] = {}
    for lead in sorted(leads, key=lambda lead: lead.rank):
        best.setdefault(lead.key, lead)
    return list(best.values())

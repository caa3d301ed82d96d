"""The tracker's own relations of the strongest leads."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from bot.jira.issue import Issue
from bot.jira.tracker import Tracker
from bot.review.links.leads import Lead, Rank

_MAX_SOURCES = 2
_MAX_LINKS_EACH = 2
# Sites word their link types freely. The keys describe the issue that holds the link, and the
# values the issue at its other end. "Relates to" and "blocks" say too little.
_OPPOSITES = {
    r"(is )?(caused|broken) by": "caused {}",
    r"causes|breaks": "caused by {}",
    r"(is )?duplicated by": "duplicates {}",
    r"duplicates": "duplicated by {}",
}
_UMBRELLAS = r"is (a )?(child|part) of|is contained by"


def related_leads(
    tracker: Tracker, leads: Sequence[Lead], issues: Mapping[str, Issue]
) -> Iterator[Lead]:
    """`leads` come best first."""
    sources = [issues[lead.key] for lead in leads if lead.is_deliberate and lead.key in issues]
    for source in sources[:_MAX_SOURCES]:
        if source.restricted:
            continue
        relations = [r for r in source.relations if tracker.keys_in(r.key) == [r.key]]
        above = [r for r in relations if r.kind in ("parent", "epic")]
        if above:
            yield Lead(above[0].key, Rank.PARENT, f"{above[0].kind} of {source.key}")
        elif umbrellas := [r for r in relations if re.fullmatch(_UMBRELLAS, r.kind)]:
            yield Lead(umbrellas[0].key, Rank.PARENT, f"umbrella of {source.key}")
        yield from [
            Lead(relation.key, Rank.CAUSE_OR_DUPLICATE, opposite.format(source.key))
            for words, opposite in _OPPOSITES.items()
            for relation in relations
            if re.fullmatch(words, relation.kind)
        ][:_MAX_LINKS_EACH]

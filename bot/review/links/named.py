"""Issues that people named: in the change's texts, in comments at the code, in the config."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from bot.git.history import Commit
from bot.jira.tracker import Tracker
from bot.review.links.change import Description
from bot.review.links.leads import Lead, Rank, best_first
from rules import Finding, Suppression

# A text that lists more is a changelog or a release's merge, and about none of them.
_MAX_KEYS = 3
_HIDDEN = re.compile(r"<!--.*?(?:-->|\Z)|^```.*?(?:^```|\Z)", re.DOTALL | re.MULTILINE)


def named_by_change(
    tracker: Tracker, description: Description, commits: Sequence[Commit], template: str
) -> list[Lead]:
    """The first place that names any issue names the change's own; others only mention theirs."""
    examples = tracker.keys_in(template)
    in_body = tracker.keys_in(_HIDDEN.sub("", description.body))
    places = (
        ("in the title", tracker.keys_in(description.title)[:_MAX_KEYS]),
        ("in the branch's name", tracker.keys_in(description.branch)),
        ("in a commit's subject", tracker.keys_in("\n".join(c.subject for c in commits))),
        ("in the description", [key for key in in_body if key not in examples]),
        ("in a commit message", tracker.keys_in("\n".join(c.message for c in commits))),
    )
    leads: list[Lead] = []
    for reason, keys in places:
        if len(keys) <= _MAX_KEYS:
            rank = Rank.MENTIONED if leads else Rank.OWN_TICKET
            leads += [Lead(key, rank, reason) for key in keys]
    return best_first(leads)


def named_at_code(
    tracker: Tracker, finding: Finding, markers: Sequence[Suppression]
) -> Iterator[Lead]:
    places = {(step.path, step.line) for step in (finding.acquired, *finding.trace) if step}
    places.add((finding.path, finding.line))
    for marker in markers:
        stands_alone_above = (marker.path, marker.line + 1) in places
        if (marker.path, marker.line) in places or (stands_alone_above and marker.function):
            for key in tracker.keys_in(marker.reason):
                yield Lead(key, Rank.AT_THE_CODE, "named by an ignore marker here")
    for key in tracker.keys_in("\n".join(finding.comments)):
        yield Lead(key, Rank.AT_THE_CODE, "named in a comment here")


def comment_at(source: bytes, line: int) -> str:
    """The comment that trails a line, and the one right above it."""
    lines = source.decode(errors="replace").split("\n")[:line]
    comments = [lines.pop().partition("//")[2]] if len(lines) == line > 0 else []
    while lines and lines[-1].lstrip().startswith("//"):
        comments.append(lines.pop())
    return "\n".join(reversed(comments))

"""An audit entry in plain words: what the pages show, and so what a search must find."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

# The first wording whose fields an entry has is used.
WORDINGS: dict[str, tuple[str, ...]] = {
    "delivery.accepted": ("GitHub sent {event}",),
    "review.started": ("Began to review {head:.8} against {base}, with Locksight {version}",),
    "review.fetched": ("Fetched {head:.8}; the merge base is {merge_base:.8}",),
    "review.analysed": (
        "Analysed {head:.8}; findings: {findings}. Not fully analysed: {skipped}",
        "Analysed {head:.8}; findings: {findings}",
    ),
    "review.finished": (
        "Finished {head:.8} in {seconds:.1f} s. Faults: {faults}, new comments: {posted}, "
        "check: {conclusion}",
        "Finished {head:.8} in {seconds:.1f} s: {outcome}",
    ),
    "review.skipped": ("Not reviewed: {reason}",),
    "finding.found": ("Listed {rule} at {path}:{line} in the check, without a comment",),
    "finding.posted": ("Posted {rule} at {path}:{line}",),
    "finding.updated": ("Updated {rule} at {path}:{line}",),
    "finding.fixed": ("{rule} at {path} is fixed in {head:.8}", "{rule} at {path} is fixed"),
    "finding.renamed": (
        "{rule} followed its code to {function} at {path}:{line}",
        "The finding followed its code to a new name or place",
    ),
    "finding.reopened": ("{rule} at {path} is back in {head:.8}",),
    "finding.ignored": ("{rule} at {path} is hidden by an ignore marker in {head:.8}",),
    "finding.withdrawn": ("{rule} at {path} is no longer reported in {head:.8}",),
    "finding.dismissed": ("Dismissed {rule} at {path}: {reason}", "Dismissed {rule} at {path}"),
    "finding.restored": ("Restored {rule} at {path}: {reason}", "Restored {rule} at {path}"),
    "command.allowed": ("Ran /locksight {command}: {reason}", "Ran /locksight {command}"),
    "command.refused": ("Refused /locksight {command}: {reason}",),
    "check.refused": ("No check run for {head:.8}. {cause}",),
    "check.shared": ("Pull request {others} has the same head; the check is {conclusion}",),
    "tracker.unavailable": ("Links may be lacking: Jira {cause}",),
    "installation.created": ("Installed by {owner} on {repositories}", "Installed by {owner}"),
    "installation.deleted": ("Uninstalled by {owner}",),
    "installation.suspended": ("Suspended for {owner}",),
    "installation.unsuspended": ("No longer suspended for {owner}",),
    "installation.permissions_accepted": ("{owner} accepted new permissions",),
    "installation.repositories_added": ("Added to {repositories}",),
    "installation.repositories_removed": ("Removed from {repositories}",),
    "installation.ignored": ("Ignored {owner}, who is not among the allowed owners",),
    "job.postponed": ("Trying again in {seconds:.0f} s. {cause}",),
    "job.failed": ("Gave up. {cause}",),
    "viewer.signed_in": ("Signed in with {method}",),
    "viewer.signed_out": ("Signed out",),
}


def wording(action: str, details: Mapping[str, Any]) -> str:
    known = {
        name: ", ".join(map(_item, value)) if isinstance(value, list) else value
        for name, value in details.items()
        if value not in (None, "", [], {})
    }
    for template in WORDINGS.get(action, ()):
        try:
            return template.format_map(known)
        except (KeyError, ValueError, TypeError):
            continue
    return "; ".join(f"{name}: {value}" for name, value in known.items())


def _item(value: object) -> str:
    return str(value.get("path", value) if isinstance(value, dict) else value)

"""Jira."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from bot.deadline import Deadline
from bot.doctor.diagnosis import Diagnosis, broken, doubtful, fine
from bot.jira.tracker import Tracker
from bot.review.links.connection import open_jira

_PATIENCE_SECONDS = 20
_CREDENTIALS = (
    "Jira Cloud takes LOCKSIGHT_JIRA_USER (an email address) with LOCKSIGHT_JIRA_TOKEN; "
    "Data Center takes the token alone."
)


def examine_tracker(tracker: Tracker | None, cache_dir: Path) -> Iterator[Diagnosis]:
    if tracker is None:
        mend = "If you use Jira, set LOCKSIGHT_JIRA_URL and LOCKSIGHT_JIRA_PROJECTS."
        yield doubtful("Jira", "No tracker is set, so comments link no Jira issue.", mend)
        return
    if not tracker.projects:
        mend = "Set LOCKSIGHT_JIRA_PROJECTS, or jira.projects in each repository's config."
        yield doubtful("Jira", "No project is named, so no key is recognised.", mend)
    with open_jira(tracker, cache_dir, Deadline(_PATIENCE_SECONDS), refresh=True) as jira:
        if tracker.token and not jira.accepts_token():
            cause = jira.trouble or "does not accept the token"
            yield broken("Jira", f"{tracker.url} {cause}.", f"Check the address. {_CREDENTIALS}")
            return
        for project in tracker.projects:
            if jira.shows_project(project):
                yield fine("Jira", f"{project} can be read.")
                continue
            mend = (
                "Check the key, and that LOCKSIGHT_JIRA_URL has the site's whole path, such as "
                f"/jira. A private project needs credentials: {_CREDENTIALS}"
            )
            yield broken("Jira", f"Cannot read {project}: {tracker.url} {jira.trouble}.", mend)

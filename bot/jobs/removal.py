"""Deletes what a worker still keeps of repositories from which the App was removed.

The removal's own job reaches only one worker's disk, and may overlap a last review.
"""

from __future__ import annotations

from bot.git.clones import Clones
from bot.store import audit_search, excerpts
from bot.store.audit_search import Filter
from bot.store.database import Database


def forget_removed(database: Database, clones: Clones) -> None:
    deletions = audit_search.stream(database, Filter(action="installation.deleted"))
    uninstalled = {entry["installation"] for entry in deletions}
    removals = audit_search.stream(database, Filter(action="installation.repositories_removed"))
    removed_by_entry = {
        (entry["installation"], repo_id): entry["id"]
        for entry in removals
        for repo_id in entry["details"].get("repository_ids", ())
    }
    if not (uninstalled or removed_by_entry):
        return
    for installation in uninstalled & excerpts.installations(database):
        excerpts.forget(database, installation)
    for repo_id in {*clones.repository_ids(), *excerpts.repository_ids(database)}:
        # By its latest review, since the repository may have been added again.
        reviews = Filter(action="review.started", visible_repo_ids=frozenset({repo_id}))
        for latest in audit_search.newest(database, reviews, 1):
            installation = latest["installation"]
            has_left = removed_by_entry.get((installation, repo_id), 0) > latest["id"]
            if has_left or installation in uninstalled:
                clones.remove(repo_id)
                excerpts.forget(database, installation, [repo_id])

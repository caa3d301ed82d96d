import os
import re
from unittest import mock

import pytest

from bot.demo.github.webhooks import installation_event, pull_request_event
from bot.git.clones import Clones
from bot.github.app import RepositoryName
from bot.github.owners import Owners
from bot.jobs.removal import forget_removed
from bot.jobs.review import ReviewPull
from bot.review.text.audit import sentence
from bot.services import Services
from bot.settings import Settings
from bot.store import excerpts
from bot.store.audit import AuditTrail, Subject
from tests.support import open_pull


@pytest.mark.parametrize(
    ("action", "recorded", "is_kept"),
    [
        ("created", "created", True),
        ("suspend", "suspended", True),
        ("added", "repositories_added", True),
        ("removed", "repositories_removed", False),
    ],
)
def test_a_change_is_audited_and_a_removal_deletes_the_clone(
    server, visitor, repo, action, recorded, is_kept
):
    clone = server.folder / "cache" / "clones" / f"{repo.id}.git"
    clone.mkdir(parents=True)
    delivery = installation_event(repo.installation, action, repo)
    assert delivery.send(server.github.world.app) == 202
    (entry,) = visitor.await_entry(f"installation.{recorded}", delivery=delivery.guid)
    assert (entry["details"]["repositories"], clone.exists()) == ([repo.full_name], is_kept)
    assert re.fullmatch(r"[A-Z][\w /]+", sentence(entry["action"], entry["details"]))


def test_every_worker_forgets_a_removed_repository_until_it_is_reviewed_again(
    server, visitor, repo, tmp_path
):
    def kept_after_housekeeping():
        (tmp_path / f"{repo.id}.git").mkdir(exist_ok=True)
        excerpts.keep(server.database, repo.installation.id, repo.id, 1, {"f": {}})
        forget_removed(server.database, other_workers)
        return other_workers.repository_ids(), repo.id in excerpts.repository_ids(server.database)

    other_workers = Clones(tmp_path)
    pull = open_pull(repo, {"README.md": "1"}, {"README.md": "2"})
    visitor.review(pull)
    assert kept_after_housekeeping() == ([repo.id], True)
    removal = installation_event(repo.installation, "removed", repo)
    assert removal.send(server.github.world.app) == 202
    visitor.await_entry("installation.repositories_removed", delivery=removal.guid)
    assert kept_after_housekeeping() == ([], False)
    visitor.review(pull)
    assert kept_after_housekeeping() == ([repo.id], True)


def test_an_owner_who_is_no_longer_allowed_can_still_have_their_code_deleted(server, visitor):
    repo = server.github.world.create_repo("former/parcel")
    removal = installation_event(repo.installation, "deleted")
    assert removal.send(server.github.world.app) == 200
    served_once = Subject(installation=repo.installation.id, repo_id=repo.id)
    AuditTrail(server.database, served_once).record("review.started")
    clone = server.folder / "cache" / "clones" / f"{repo.id}.git"
    clone.mkdir(parents=True)

    assert removal.send(server.github.world.app) == 202
    visitor.await_entry("installation.deleted", delivery=removal.guid)
    assert not clone.exists()


def test_a_strangers_installation_is_ignored_and_logged_once(server):
    repo = server.github.world.create_repo("stranger/parcel")
    pull = open_pull(repo, {"README.md": "1"}, {"README.md": "2"})
    events = (pull_request_event(pull, "opened"), installation_event(repo.installation, "created"))
    assert [event.send(server.github.world.app) for event in events] == [200, 200]
    entries = server.audit_entries(installation=repo.installation.id)
    assert [entry["action"] for entry in entries] == ["installation.ignored"]
    assert server.log().count('"owner": "stranger"') == 1
    assert server.github.traffic.matching("stranger/parcel") == []


def test_the_setting_replaces_the_apps_owner(github_app):
    for allowed, served in (((), "Example"), (("ACME",), "acme"), (("*",), "Example acme")):
        owners = Owners(allowed, github_app)
        assert [login for login in ("Example", "acme") if owners.includes(login)] == served.split()


def test_a_job_that_got_past_the_webhook_checks_its_owner_again(server):
    repo = server.github.world.create_repo("intruder/parcel")
    with mock.patch.dict(os.environ, server.environment()):
        services = Services.configured_by(Settings())
    name = RepositoryName(id=repo.id, full_name=repo.full_name)
    job = ReviewPull(
        delivery="d", actor="dev", installation=repo.installation.id, repository=name, number=1
    )
    job.run(services, AuditTrail(services.database, job.subject()))
    services.database.close()
    entries = server.audit_entries(installation=repo.installation.id)
    assert [entry["action"] for entry in entries] == ["installation.ignored"]

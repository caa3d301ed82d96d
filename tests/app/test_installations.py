import pytest

from bot.demo.github.webhooks import installation_event, pull_request_event
from bot.github.owners import Owners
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

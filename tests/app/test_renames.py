"""The App and accounts change their names while the server runs."""

import uuid

import pytest

from bot.demo.github.renaming import account_id, rename_app, rename_owner
from bot.demo.github.webhooks import pull_request_event
from bot.github.owners import Owners
from bot.store.owners import StoredOwners
from tests.support import CLEAN_GO, SLEEPY_GO, open_pull, push


@pytest.mark.slow
def test_threads_and_events_outlast_renaming_the_app_and_its_owner(own_stage):
    own_stage.serve()
    world = own_stage.github.world
    pull = open_pull(world.create_repo("example/parcel"), {"a.go": CLEAN_GO}, {"a.go": SLEEPY_GO})
    own_stage.deliver(pull_request_event(pull, "opened"))

    rename_app(world, "guard")
    rename_owner(world, "example", "acme")
    push(pull, {"README.md": ""})
    own_stage.deliver(pull_request_event(pull, "synchronize"))

    assert [comment.author for comment in pull.comments] == ["guard[bot]"]
    assert [run.conclusion for run in pull.repo.check_runs] == ["neutral", "neutral"]


def test_an_allowed_name_stays_with_its_account(github_app, database):
    def serves(login, account):
        return Owners(["Acme", "id:3"], github_app, StoredOwners(database)).includes(login, account)

    assert serves("acme", 1)
    assert (serves("acme-inc", 1), serves("acme", 2), serves("any", 3)) == (True, False, True)
    assert not Owners(["other"], github_app, StoredOwners(database)).includes("acme", 1)


def test_whoever_takes_the_owners_former_name_is_a_stranger(github_app):
    owners = Owners((), github_app)
    assert owners.surely_excludes("example", account_id("someone else"))
    assert not owners.surely_excludes(uuid.uuid4().hex, account_id("example"))

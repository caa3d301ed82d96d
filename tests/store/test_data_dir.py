"""Where the SQLite file is, whatever the data folder is called."""

import json
import os
from contextlib import closing

import pytest

from bot.jobs.queue import prepare_database
from bot.services import Services
from bot.settings import Settings
from bot.store.audit import AuditTrail, Subject
from bot.store.database import Database
from tests.support import run_cli


@pytest.fixture
def configured(stage, monkeypatch):
    """The server's database for a data folder, which `locksight audit` is also given."""

    def database_in(folder):
        monkeypatch.setenv("LOCKSIGHT_DATA_DIR", str(folder))
        given = {k.removeprefix("LOCKSIGHT_").lower(): v for k, v in stage.environment().items()}
        settings = Settings(**given | {"data_dir": folder, "database_url": ""})
        return Services.configured_by(settings).database

    return database_in


def use(database, actor):
    with closing(database):
        prepare_database(database)
        AuditTrail(database, Subject(actor=actor)).record("installation.created")


def actors():
    return sorted(e["actor"] for e in json.loads(run_cli("audit", "list", "--format=json").stdout))


@pytest.mark.parametrize("name", ["what?/x", "q?mode=ro", "a#b", "a%41", "50%", "a b+c", "größe"])
def test_the_log_and_the_queue_are_in_the_data_folder(configured, tmp_path, name):
    use(configured(tmp_path / name), "dev")
    files = {str(file).removesuffix("-wal").removesuffix("-shm") for file in tmp_path.rglob("*")}
    assert {*filter(os.path.isfile, files)} == {f"{tmp_path}/{name}/locksight.sqlite"}
    assert actors() == ["dev"]


@pytest.mark.parametrize(("name", "was"), [("what?/x", "what"), ("a%41", "aA/locksight.sqlite")])
def test_a_database_that_a_release_put_elsewhere_opens_whole(configured, tmp_path, name, was):
    file, former = tmp_path / name / "locksight.sqlite", tmp_path / was
    use(Database(f"sqlite:///{file}"), "before")
    file.parent.mkdir(parents=True)
    file.touch()  # As `sqlite3` leaves it after an attempt at a backup.
    use(configured(file.parent), "in place")
    assert (actors(), file.stat().st_size) == (["before", "in place"], 0)

    for each in filter(os.path.isfile, [*former.parent.glob(f"{former.name}*")]):
        each.replace(f"{file}{each.name.removeprefix(former.name)}")
    use(configured(file.parent), "moved")
    assert actors() == ["before", "in place", "moved"]


def test_another_file_at_the_former_place_is_left_alone(configured, tmp_path):
    (tmp_path / "what").write_text("Notes.")
    use(configured(tmp_path / "what?"), "dev")
    assert (actors(), (tmp_path / "what").read_text()) == (["dev"], "Notes.")


def test_a_path_that_no_url_can_hold_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("LOCKSIGHT_DATA_DIR", str(tmp_path / os.fsdecode(b"caf\xe9")))
    result = run_cli("audit", "list")
    assert (result.exit_code, "must be a path in UTF-8" in result.stderr) == (2, True)


@pytest.mark.parametrize("content", [None, "Not a database." * 99], ids=["missing", "damaged"])
def test_a_message_spells_the_path_as_it_was_typed(tmp_path, monkeypatch, content):
    file = tmp_path / "größe 50%" / "locksight.sqlite"
    file.parent.mkdir()
    if content:
        file.write_text(content)
    monkeypatch.setenv("LOCKSIGHT_DATA_DIR", str(file.parent))
    assert f" at {file}" in run_cli("audit", "list").stderr

import pytest

from bot.store.database import Database


@pytest.fixture(params=["sqlite", "postgresql"])
def empty_database(request, tmp_path):
    if request.param == "sqlite":
        database = Database(f"sqlite:///{tmp_path / 'state' / 'test.sqlite'}")
    else:
        database = Database(request.getfixturevalue("postgres").new_database())
    yield database
    database.close()


@pytest.fixture
def database(empty_database):
    """In this folder, each test runs on both kinds."""
    empty_database.migrate()
    return empty_database

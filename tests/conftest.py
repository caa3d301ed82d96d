"""Fixtures for all tests. They import late, so that the analysis's tests load no server."""

import gc
import os
import uuid

import pytest


def pytest_collection_finish():
    """The modules and the tests live to the end, so the garbage collector need not walk them."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """No test sees the developer's settings, caches or git configuration."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("LOCKSIGHT_")]:
            patch.delenv(name)
        patch.setenv("LOCKSIGHT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("LOCKSIGHT_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        patch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture
def work_tree(tmp_path):
    from tests.support import WorkTree

    return WorkTree(tmp_path / "work")


@pytest.fixture(scope="session")
def stage(tmp_path_factory):
    """The stand-ins, shared: each test works in a repository of its own."""
    from bot.demo.stage import open_stage

    with open_stage(tmp_path_factory.mktemp("stage"), "SHIP") as stage:
        yield stage


@pytest.fixture(scope="session")
def server(stage):
    """The shared stage, with `locksight serve` running on it."""
    from bot.demo.past import file_issues

    file_issues(stage.jira)  # First, or the server would cache searches that find nothing.
    stage.serve()
    return stage


@pytest.fixture
def own_stage(tmp_path):
    """For a test that stops the server or gives it other settings."""
    from bot.demo.stage import open_stage

    with open_stage(tmp_path, "SHIP") as stage:
        yield stage


@pytest.fixture
def repo(stage):
    """An empty repository on the shared GitHub stand-in."""
    return stage.github.world.create_repo(f"example/r{uuid.uuid4().hex[:8]}")


@pytest.fixture(scope="session")
def github_app(stage):
    from bot.github.app import GitHubApp

    app, url = stage.github.world.app, stage.github.url
    return GitHubApp(str(app.id), app.private_key_pem(), api_url=f"{url}/api/v3", web_url=url)


@pytest.fixture
def access(github_app, repo):
    """The App's way into `repo`, in this process."""
    from bot.github.app import RepositoryName

    name = RepositoryName(id=repo.id, full_name=repo.full_name)
    with github_app.access(repo.installation.id, name) as access:
        yield access


@pytest.fixture
def services(stage, database, tmp_path):
    """A worker's, in this process and with a database of its own, for running single attempts."""
    from bot.services import Services
    from bot.settings import Settings

    given = {
        name.removeprefix("LOCKSIGHT_").lower(): to for name, to in stage.environment().items()
    }
    own = {"database_url": database.url, "cache_dir": tmp_path / "cache", "jira_url": ""}
    services = Services.configured_by(Settings(**given | own))
    yield services
    services.database.close()


@pytest.fixture
def database(tmp_path):
    from bot.store.database import Database

    database = Database(f"sqlite:///{tmp_path / 'state' / 'test.sqlite'}")
    database.migrate()
    yield database
    database.close()


@pytest.fixture(scope="session")
def postgres():
    from tests.programs import find_postgres, missing, temporary_postgres

    with temporary_postgres(find_postgres() or missing("PostgreSQL")) as server:
        yield server

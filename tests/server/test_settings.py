import socket

import pytest

from bot.errors import LocksightError
from bot.settings import load_settings
from bot.web.server import listen
from tests.support import run_cli


@pytest.fixture
def environment(stage, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name, value in stage.github.environment().items():
        monkeypatch.setenv(name, value)
    return monkeypatch


def test_missing_settings_are_named(environment):
    environment.delenv("LOCKSIGHT_APP_ID")
    environment.setenv("LOCKSIGHT_WEBHOOK_SECRET", "")
    result = run_cli("worker")
    assert result.exit_code == 2
    assert "LOCKSIGHT_APP_ID is not set; LOCKSIGHT_WEBHOOK_SECRET is not set" in result.stderr


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("PRIVATE_KEY", "hunter2", "LOCKSIGHT_PRIVATE_KEY must hold the .pem"),
        ("PRIVATE_KEY", "", "set LOCKSIGHT_PRIVATE_KEY or LOCKSIGHT_PRIVATE_KEY_FILE"),
        ("JIRA_URL", "jira.example", "LOCKSIGHT_JIRA_URL must start with https://"),
        ("GITHUB_URL", "https://me:hunter2@git.example", "must not hold a user name"),
        ("CONCURRENCY", "0", "LOCKSIGHT_CONCURRENCY should be greater than 0"),
    ],
)
def test_a_bad_setting_is_named_but_not_quoted(environment, name, value, complaint):
    environment.setenv(f"LOCKSIGHT_{name}", value)
    with pytest.raises(LocksightError, match=complaint) as failure:
        load_settings()
    assert "hunter2" not in str(failure.value)


def test_the_key_may_be_a_file_or_one_line_of_a_dotenv(stage, environment, tmp_path):
    pem = stage.github.world.app.private_key_pem().strip()
    environment.delenv("LOCKSIGHT_PRIVATE_KEY")
    (tmp_path / "key.pem").write_text(pem)
    for line in ("PRIVATE_KEY_FILE=key.pem", "PRIVATE_KEY=" + pem.replace("\n", "\\n")):
        (tmp_path / ".env").write_text(f"LOCKSIGHT_{line}\nLOCKSIGHT_JIRA_PROJECTS=A, B\n")
        settings = load_settings()
        assert settings.private_key.get_secret_value() == pem
        assert settings.jira_projects == ("A", "B")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_a_dotenv_as_people_type_it(stage, environment, tmp_path, encoding):
    pem = stage.github.world.app.private_key_pem().strip()
    environment.delenv("LOCKSIGHT_PRIVATE_KEY")
    lines = [
        "export LOCKSIGHT_CONCURRENCY = 3  # caf\xe9",
        "LOCKSIGHT_PRIVATE_KEY='{}'".format(pem.replace("\n", "\\r\\n")),
        "LOCKSIGHT_APP_ID=loses to the environment",
        "LOCKSIGHT_JIRA_URL=",
    ]
    (tmp_path / ".env").write_bytes("\r\n".join(lines).encode(encoding))
    settings = load_settings()
    assert (settings.concurrency, settings.private_key.get_secret_value()) == (3, pem)
    assert settings.app_id == str(stage.github.world.app.id)


@pytest.mark.parametrize(
    ("web", "api"),
    [
        ("https://git.example", "https://git.example/api/v3"),
        ("https://acme.ghe.com", "https://api.acme.ghe.com"),
        ("https://github.com", "https://api.github.com"),
    ],
)
def test_either_github_address_implies_the_other(environment, web, api):
    for given_web, given_api in ((f"{web}/", ""), ("", api)):
        environment.setenv("LOCKSIGHT_GITHUB_URL", given_web)
        environment.setenv("LOCKSIGHT_GITHUB_API_URL", given_api)
        settings = load_settings()
        assert (settings.github_url, settings.github_api_url) == (web, api)


def test_a_taken_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(LocksightError, match=f"Cannot listen on 127.0.0.1:{port}: Address"):
            listen("127.0.0.1", port)

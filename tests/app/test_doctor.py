import pytest

from bot.demo.github.deliveries import Attempt
from bot.demo.github.webhooks import Delivery
from bot.demo.jira import JiraStandIn
from tests.support import run_cli


@pytest.fixture
def setup(own_stage, monkeypatch, tmp_path):
    """A sound one, whose server is not running."""
    monkeypatch.chdir(tmp_path)
    for name, value in own_stage.environment().items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("LOCKSIGHT_PUBLIC_URL", "https://l.example")
    own_stage.github.world.app.webhook_url = "https://l.example/webhook"
    own_stage.github.world.create_repo("example/parcel")
    own_stage.jira.add("SHIP-1", "First")
    return own_stage


def test_a_sound_setup_has_no_error(setup):
    setup.database.migrate()
    result = run_cli("doctor")
    complaints = [line for line in result.stdout.splitlines() if not line.startswith(("ok", " "))]
    assert complaints == ["warning  Workers: None is running, so nothing is reviewed."]
    assert result.exit_code == 0


@pytest.mark.parametrize(
    ("name", "value", "status", "advice"),
    [
        ("APP_ID", "1", 1, "belong to the same App"),
        ("PRIVATE_KEY", "x", 1, "must hold the .pem"),
        ("JIRA_URL", "", 0, "set LOCKSIGHT_JIRA_URL"),
        ("JIRA_PROJECTS", "SHOP", 1, "Cannot read SHOP"),
        ("JIRA_TOKEN", "stale", 1, "takes the token alone"),
        ("ALLOWED_OWNERS", "acme", 1, "These are ignored: example"),
        ("CACHE_DIR", __file__, 1, "point LOCKSIGHT_CACHE_DIR elsewhere"),
    ],
)
def test_a_wrong_setting_is_found(setup, monkeypatch, name, value, status, advice):
    monkeypatch.setenv(f"LOCKSIGHT_{name}", value)
    result = run_cli("doctor")
    assert (result.exit_code, advice in result.stdout) == (status, True), result.output


def test_mistakes_on_github_are_found(setup):
    world = setup.github.world
    del world.app.permissions["checks"], world.installations["example"].permissions["issues"]
    world.app.events.remove("issue_comment")
    world.app.webhook_url = "https://l.example/"
    setup.github.deliveries.attempts.append(Attempt(Delivery.of("ping", {}), 401, False))
    output = run_cli("doctor").stdout
    for finding in (
        "The App lacks Checks: write",
        "does not receive issue_comment",
        "example has not accepted Issues: read",
        "set the webhook to https://l.example/webhook",
        "LOCKSIGHT_WEBHOOK_SECRET the same secret",
    ):
        assert finding in output


def test_no_app_leads_to_setup(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run_cli("doctor")
    assert (result.exit_code, "Run `locksight serve`" in result.stdout) == (1, True)


@pytest.mark.parametrize("command", ["doctor", "serve", "worker"])
def test_an_sqlite_too_old_for_the_queue_is_named(setup, monkeypatch, command):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr("bot.logs.configure_logging", lambda: None)
    result = run_cli(command)
    assert result.exit_code == (1 if command == "doctor" else 2)
    assert "SQLite 3.34.1, and the job queue needs 3.35" in result.output


def test_a_jira_token_needs_only_to_read_work(setup, monkeypatch):
    with JiraStandIn("SHIP", cloud=True) as jira:
        jira.scopes = ("read:jira-work",)
        jira.add("SHIP-1", "First", needs_token=True)
        for name, value in jira.environment(signed_in=True).items():
            monkeypatch.setenv(name, value)
        assert "SHIP can be read" in run_cli("doctor").stdout
        monkeypatch.setenv("LOCKSIGHT_JIRA_TOKEN", "stale")
        assert "refused the token" in run_cli("doctor").stdout

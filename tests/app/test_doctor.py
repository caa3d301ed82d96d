import pytest

from bot.demo.github.deliveries import Attempt
from bot.demo.github.webhooks import Delivery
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

"""From no credentials to a review, as an operator goes through it."""

import html
import json
import re
import stat

import pytest
import requests

from bot.demo.github.interception import failure
from bot.demo.github.webhooks import installation_event, pull_request_event
from bot.github.manifest import CreatedApp
from bot.settings import Preliminaries, load_settings
from bot.web.setup.choices import Choices
from bot.web.setup.pages import setup_app
from tests.support import CLEAN_GO, open_pull

UNSET = ("APP_ID", "PRIVATE_KEY", "WEBHOOK_SECRET", "JIRA_URL", "JIRA_PROJECTS")
FORM = {"name": "L", "public_url": "https://l.example/", "github_url": "https://github.com"}


@pytest.mark.slow
def test_one_link_leads_to_a_working_app_and_then_closes(own_stage):
    stage, world = own_stage, own_stage.github.world
    stage.serve(**{f"LOCKSIGHT_{name}": "" for name in UNSET})
    root = stage.server_url
    link = stage.wait_for(lambda: re.search(r"http\S+/setup\?token=\S+", stage.log()), "a link")[0]
    form = {
        "name": "Locks",
        "organisation": "acme",
        "public_url": root,
        "resolve_threads": "on",
        "jira_url": f"{stage.jira.url}/browse/SHIP-1",
        "jira_projects": "ship, ops",
    }
    with requests.Session() as browser:
        for path in ("/setup", "/setup?token=guess", "/setup/done?code=1&state=guess"):
            assert browser.get(root + path).status_code == 403
        assert browser.post(f"{root}/setup", form).status_code == 403
        assert "Contents" in browser.get(link).text
        assert browser.post(link, form | {"jira_projects": ""}).status_code == 422

        page = browser.post(link, form).text
        action, manifest = map(html.unescape, re.findall(r'(?:action|value)="(.*?)"', page))
        assert action.startswith(f"{stage.github.url}/organizations/acme/settings/apps/new?state=")
        ending = browser.post(action, {"manifest": manifest})
        assert ending.url == f"{stage.github.url}/apps/locksight/installations/new"

    stage.wait_for(lambda: stage.log().count('"listening"') == 2, "the real server")
    assert requests.get(link, timeout=60).status_code == 404
    stored = stage.folder / "data" / "app.env"
    assert stat.S_IMODE(stored.stat().st_mode) == 0o600
    assert f"JIRA_URL={stage.jira.url}\nLOCKSIGHT_JIRA_PROJECTS=SHIP,OPS\n" in stored.read_text()
    assert world.app.permissions["contents"] == "write"

    repo = world.create_repo("acme/parcel")
    pull = open_pull(repo, {"box.go": CLEAN_GO}, {"box.go": f"{CLEAN_GO}\n"})
    stage.deliver(pull_request_event(pull, "opened"))
    (run,) = repo.check_runs
    assert (run.conclusion, run.details_url) == ("success", f"{root}/audit/acme/parcel/pull/1")

    clones = stage.folder / "cache" / "clones"
    assert len([*clones.glob("*.git")]) == 1
    installation_event(repo.installation, "deleted").send(world.app)
    stage.wait_for(lambda: stage.audit_entries(action="installation.deleted"), "the removal")
    assert [*clones.glob("*.git")] == []


@pytest.mark.parametrize("is_refused", [False, True])
def test_an_app_that_comes_without_a_webhook_secret_is_given_one(own_stage, tmp_path, is_refused):
    github = own_stage.github
    github.world.app.webhook_secret = ""
    if is_refused:
        github.traffic.before_next("PATCH .*/app/hook/config", failure(500))
    known = Preliminaries(data_dir=tmp_path, github_url=github.url)
    browser = setup_app(known, "link", lambda: None).test_client()
    page = browser.post("/setup?token=link", data=FORM | {"github_url": github.url}).text
    action, manifest = map(html.unescape, re.findall(r'(?:action|value)="(.*?)"', page))
    back = requests.post(action, {"manifest": manifest}, allow_redirects=False, timeout=60)

    ending = browser.get(back.headers["Location"])

    stored = re.search(r"WEBHOOK_SECRET=(\w{64})\n", known.stored.read_text())[1]
    assert github.world.app.webhook_secret == ("" if is_refused else stored)
    assert ending.status_code == (502 if is_refused else 302)
    assert ("LOCKSIGHT_WEBHOOK_SECRET" in ending.text) == is_refused


def test_a_personal_app_asks_only_to_read_contents():
    choices = Choices.from_form(FORM, Preliminaries())
    assert choices.problems() == {}
    assert choices.registration_url() == "https://github.com/settings/apps/new"
    assert choices.manifest("")["default_permissions"]["contents"] == "read"


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("public_url", "http://localhost:8000"),
        ("public_url", "l.example"),
        ("github_url", "https://[x"),
        ("public_url", "https://l.example/${HOME}"),
        ("public_url", "https://l.example/locksight"),
        ("public_url", "https://l.example:99999"),
        ("public_url", "https://l.example:0"),
        ("github_url", "https://git.example:https"),
        ("github_url", "https://github.com/acme"),
        ("organisation", "acme/parcel"),
        ("jira_projects", "SHIP-42"),
        ("name", ""),
    ],
)
def test_a_mistake_in_the_form_is_put_to_its_field(field, value):
    assert [*Choices.from_form(FORM | {field: value}, Preliminaries()).problems()] == [field]


@pytest.mark.parametrize(
    ("site", "page"),
    [
        ("https://acme.atlassian.net", "/jira/software/c/projects/SHIP/boards/7"),
        ("https://acme.atlassian.net", "/jira"),
        ("https://jira.example", "/jira/software/projects/SHIP/boards/7?selectedIssue=SHIP-1"),
        ("https://issues.example/jira", "/secure/RapidBoard.jspa?rapidView=7"),
        ("https://issues.example/jira", "/issues/?jql=project%3DSHIP"),
        ("https://projects/jira", "/projects/SHIP/summary"),
        ("https://example.org/issues", ""),
    ],
)
def test_any_page_of_jira_names_its_site(site, page):
    form = FORM | {"jira_url": site + page, "jira_projects": "SHIP"}
    choices = Choices.from_form(form, Preliminaries())
    assert (choices.jira_url, choices.problems()) == (site, {})


@pytest.mark.parametrize("is_quoted", [False, True])
@pytest.mark.parametrize("as_a_secret", [False, True])
def test_the_stored_settings_work_as_a_file_and_as_a_secret(
    stage, tmp_path, monkeypatch, as_a_secret, is_quoted
):
    pem, file = stage.github.world.app.private_key_pem(), tmp_path / "app.env"
    app = CreatedApp(
        id=7, slug="l", pem=pem, webhook_secret=None, client_id="Iv1.7", client_secret="c"
    )
    Choices.from_form(FORM, Preliminaries()).store(app, "s3", file)
    pairs = [line.split("=", 1) for line in file.read_text().splitlines()]
    if is_quoted:  # As the first release wrote them.
        pairs = [(name, json.dumps(value.replace(r"\n", "\n"))) for name, value in pairs]
        file.write_text("".join(f"{name}={value}\n" for name, value in pairs))
    else:
        assert '"' not in file.read_text()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOCKSIGHT_DATA_DIR", str(tmp_path))
    if as_a_secret:
        file.unlink()
        for name, value in pairs:
            monkeypatch.setenv(name, value)

    settings = load_settings()

    assert (settings.app_id, settings.public_url) == ("7", "https://l.example")
    assert settings.private_key.get_secret_value() == pem.strip()
    assert settings.webhook_secret.get_secret_value() == "s3"

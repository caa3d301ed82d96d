"""Who sees what, on the pages and in the API."""

import pytest
import requests

from bot.store import audit_search
from bot.store.audit import AuditTrail, Subject
from bot.store.audit_search import Filter


def addresses(repo):
    pull = f"/{repo.full_name}/pull/1"
    pages = ["", "/overview", pull, f"{pull}/finding/sleep", f"{pull}/finding/past-the-cap"]
    return [root + page for root in ("/audit", "/api/audit") for page in pages] + [
        "/api/audit/export"
    ]


def statuses(browser, url, repo):
    return {browser.get(url + address).status_code for address in addresses(repo)}


def newest_entry(site):
    return audit_search.newest(site.database, Filter(), 1)[0]


@pytest.fixture
def browser():
    with requests.Session() as session:
        yield session


@pytest.fixture
def admin(site, browser):
    browser.headers["Authorization"] = f"Bearer {site.token}"
    return browser


def test_with_nothing_configured_all_is_closed(site, browser):
    url = site.serve()
    browser.headers["Authorization"] = "Bearer"
    assert statuses(browser, url, site.shop) == {403}
    assert "LOCKSIGHT_ADMIN_TOKEN" in browser.get(f"{url}/audit").text
    assert browser.post(f"{url}/audit/sign-in", {"token": ""}).status_code == 403


def test_an_empty_token_opens_nothing_where_only_github_signs_in(site, stage, browser):
    url = site.serve(**stage.github.sign_in.environment())
    assert browser.post(f"{url}/audit/sign-in", {"token": ""}).status_code == 401


def test_strangers_see_nothing_and_leave_no_entry(site, stage, browser, monkeypatch):
    before = newest_entry(site)
    assert statuses(browser, site.url, site.shop) == {401}
    assert browser.post(f"{site.url}/audit/sign-in", {"token": "é"}).status_code == 401
    assert browser.get(f"{site.url}/audit/callback?code=1&state=").status_code == 401
    browser.post(f"{site.url}/audit/sign-out")
    monkeypatch.setattr(stage.github.sign_in, "visitor", "stranger")
    assert browser.get(f"{site.url}/audit/sign-in").status_code == 403
    browser.headers["Authorization"] = "Bearer wrong"
    assert statuses(browser, site.url, site.shop) == {401}
    assert newest_entry(site) == before


def test_a_code_counts_only_in_the_browser_that_asked_for_it(site, browser):
    away = browser.get(f"{site.url}/audit/sign-in", allow_redirects=False).headers["Location"]
    back = browser.get(away, allow_redirects=False).headers["Location"]
    with requests.Session() as other:
        other.get(f"{site.url}/audit/sign-in", allow_redirects=False)
        assert other.get(back).status_code == 401
    assert "bad_verification_code" in browser.get(back.replace("code=", "code=0")).text
    assert browser.get(back).url == f"{site.url}/audit"


def test_a_user_sees_only_their_repositories(site, browser):
    browser.get(f"{site.url}/audit/sign-in")
    entry = newest_entry(site)
    assert (entry["action"], entry["actor"]) == ("viewer.signed_in", "dev")

    assert statuses(browser, site.url, site.shop) == {200}
    for address in addresses(site.vault):
        reply = browser.get(site.url + address, params={"limit": 1000})
        assert reply.status_code == (404 if "/pull/" in address else 200)
        assert site.vault.full_name not in reply.text
    for asked in ({"repo": site.vault.full_name}, {"repo_id": site.vault.id}):
        assert browser.get(f"{site.url}/api/audit", params=asked).json()["entries"] == []
        assert browser.get(f"{site.url}/api/audit/overview", params=asked).json()["rules"] == []
    assert browser.get(f"{site.url}/api/audit/overview").json()["rules"] == [
        {"rule": "blocking-under-lock", "posted": 2, "fixed": 1, "dismissed": 1}
        | {"found": 2, "open": 0, "ignored": 0, "withdrawn": 0}
    ]


def test_a_session_ends_at_sign_out_and_with_a_new_token(site, browser):
    form = {"token": site.token, "next": "//127.0.0.1:1/"}
    reply = browser.post(f"{site.url}/audit/sign-in", form, allow_redirects=False)
    assert (reply.headers["Location"], "HttpOnly" in reply.headers["Set-Cookie"]) == (
        "/audit",
        True,
    )
    cookies = dict(browser.cookies)
    assert statuses(browser, site.url, site.vault) == {200}
    assert statuses(browser, site.serve(LOCKSIGHT_ADMIN_TOKEN="rotated"), site.vault) == {401}

    elsewhere = {"Sec-Fetch-Site": "cross-site"}
    assert browser.post(f"{site.url}/audit/sign-out", headers=elsewhere).status_code == 403
    browser.post(f"{site.url}/audit/sign-out")
    assert browser.get(f"{site.url}/audit", cookies=cookies).status_code == 401


def test_pages_follow_on_without_gap_or_overlap(site, admin):
    following, ids = f"/api/audit?repo={site.shop.full_name}&limit=25", []
    while following:
        page = admin.get(site.url + following).json()
        following, ids = page["next"], ids + [entry["id"] for entry in page["entries"]]
    assert ids == list(range(124, 62, -1))


@pytest.mark.parametrize(
    ("query", "cause"),
    [("pull=x", "pull"), ("limit=0", "limit"), ("since=then", "'then'"), ("q=%00", "character")],
)
def test_a_bad_filter_is_named(site, admin, query, cause):
    reply = admin.get(f"{site.url}/api/audit?{query}")
    assert (reply.status_code, cause in reply.json()["error"]) == (400, True)


def test_a_timeline_follows_its_repository_through_a_renaming(site, admin):
    for repo_id, name, action in (
        (7, "example/new", "deleted.since"),
        (8, "example/old", "before"),
        (8, "example/new", "after"),
    ):
        AuditTrail(site.database, Subject(repo_id=repo_id, repo=name, pull=1)).record(action)
    for name in ("old", "new"):
        entries = admin.get(f"{site.url}/api/audit/example/{name}/pull/1").json()["entries"]
        assert [entry["action"] for entry in entries] == ["after", "before"]


def test_a_script_gets_json_where_there_is_no_route(site, admin):
    assert admin.get(f"{site.url}/api/audit/?limit=1").json()["next"]
    for address, status in (("/api/audit/nothing", 404), ("/nothing", 404), ("/webhook", 405)):
        reply = admin.get(site.url + address)
        assert (reply.status_code, "error" in reply.json()) == (status, True)

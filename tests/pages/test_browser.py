"""The pages in real Chromium."""

import pytest


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def tab_to(page, text):
    for _ in range(40):
        page.keyboard.press("Tab")
        if text in page.evaluate("document.activeElement.outerHTML.slice(0, 400)"):
            return
    pytest.fail(f"Tab does not reach {text}")


def style(locator, name):
    return locator.evaluate("(element, name) => getComputedStyle(element)[name]", name)


def test_from_the_check_runs_link_to_the_code_by_keyboard(site, page):
    timeline = f"{site.url}/audit/{site.shop.full_name}/pull/1"
    policy = page.goto(timeline).headers["content-security-policy"]
    assert ("default-src 'none'" in policy, "unsafe" in policy) == (True, False)
    tab_to(page, "Sign in with GitHub")
    press(page, "Enter")
    assert page.url == timeline
    assert page.locator("ul .badge").all_inner_texts() == ["dismissed", "fixed", "open"]
    assert "by owner: <img src=x" in page.locator("main").inner_text()

    tab_to(page, "finding/sleep")
    press(page, "Enter")
    shaded = page.locator(".line.locked")
    assert [line.split()[:2] for line in shaded.all_inner_texts()] == [
        ["21", "b.mu.Lock()"],
        ["22", "defer"],
        ["23", "time.Sleep(30"],
        ["24", "b.n++"],
    ]
    plain = page.locator(".line").first
    assert style(shaded.first, "backgroundColor") != style(plain, "backgroundColor")
    assert "b.mu is locked here" in page.locator(".trace").inner_text()
    assert page.get_by_role("link", name="SHIP-").all_inner_texts() == ["SHIP-1"]
    assert "SHIP-1 Count faster\nOpen; in the title" in page.locator("main").inner_text()
    assert page.locator("main img").count() == 0

    page.goto(f"{timeline}/finding/expired")
    assert page.locator("ol .badge").first.inner_text() == "finding.posted"
    assert "kept for 90 days" in page.locator("main").inner_text()


def test_searching_paging_and_the_chart_on_a_phone_in_the_dark(site, page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{site.url}/audit")
    light = style(page.locator("body"), "backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert style(page.locator("body"), "backgroundColor") != light
    page.get_by_label("Admin token").fill(site.token)
    press(page, "Enter")

    page.get_by_label("Search").fill("vault closed")
    press(page, "Enter")
    assert page.locator("tbody tr").count() == 50
    page.get_by_role("link", name="Older entries").focus()
    press(page, "Enter")
    assert page.locator("tbody tr").count() == 5

    pull = f"/{site.shop.full_name}/pull/1"
    for address in ("", pull, f"{pull}/finding/sleep", "/overview"):
        page.goto(f"{site.url}/audit{address}")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address
    assert page.locator(".bar").all_inner_texts() == ["0 open", "2 fixed", "2 dismissed"]
    whole, fixed = (page.locator(f".bar.fixed {part}").bounding_box() for part in ("svg", "rect"))
    assert whole["width"] == pytest.approx(2 * fixed["width"], abs=1)


def test_an_export_after_the_session_ended_asks_for_the_token_and_goes_on(site, page):
    page.goto(f"{site.url}/audit/sign-in/")
    page.get_by_label("Admin token").fill(site.token)
    press(page, "Enter")
    page.goto(f"{site.url}/audit?action=finding.dismissed&repo={site.shop.full_name}")
    page.context.clear_cookies()
    page.get_by_role("link", name="Export CSV").click()
    page.get_by_label("Admin token").fill(site.token)
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    assert len(download.value.path().read_text().splitlines()) == 2
    assert page.locator("tbody tr").count() == 1


def test_a_mistake_keeps_the_form_and_a_stray_address_gets_a_page(site, page):
    url = site.serve(LOCKSIGHT_AUDIT_OPEN="true")
    for address in ("/", "/audit/overview/?repo=a/b"):
        page.goto(url + address)
        page.get_by_label("Repository").fill("example/typed")
        page.get_by_role("textbox", name="Since").fill("last week")
        press(page, "Enter")
        assert "'last week' is not a time" in page.get_by_role("alert").inner_text()
        assert page.get_by_label("Repository").input_value() == "example/typed"
        assert page.get_by_role("textbox", name="Since").input_value() == "last week"
    page.goto(f"{url}/audit/{site.shop.full_name}/pull/1/")
    assert page.locator(".findings li").count() == 3
    assert page.goto(f"{url}/audit/example").status == 404
    assert page.get_by_role("alert").inner_text() == "There is no page at this address."

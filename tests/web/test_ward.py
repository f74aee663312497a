"""The ward view, which shows many beds."""

from playwright.sync_api import expect

from tests.web.pages import (
    PHONE,
    SPEECH_LABEL_PATTERN,
    add_disconnected_beds,
    click_button,
    open_view,
    suspend_process,
)


def test_tiles_are_sorted_by_priority_and_bed_names_are_escaped(monitor, open_page):
    add_disconnected_beds(monitor, name := "z <img src=x onerror=alert(1)> &view=history")
    page = open_page(monitor.url)
    expect(page.locator(".tile-status")).to_have_text(["Cannot hear", "Listening"])
    page.locator(".tile").first.click()
    expect(page.locator("h1")).to_have_text(name)
    expect(page.locator("#headline")).to_have_text("Cannot hear")
    open_view(page, "history")
    page.goto(f"{monitor.url}/{page.get_attribute('#shift-summary', 'href')}")
    expect(page.locator("h2")).to_have_text(name)


def test_tile_status_has_the_largest_font_and_navigation_resets_scroll(ward_server, open_page):
    page = open_page(ward_server.url, **PHONE)
    font_sizes_and_texts = page.locator(".tile.distress").evaluate(
        "t => [...t.children].map(n => [parseFloat(getComputedStyle(n).fontSize), n.innerText])"
    )
    assert max(font_sizes_and_texts)[1] == "Distress"
    page.locator(".tile").last.scroll_into_view_if_needed()
    assert page.locator("main").evaluate("main => main.scrollTop") > 0
    page.locator(".tile").last.tap()
    expect(page.locator("h1")).to_have_text("6")
    assert page.locator("main").evaluate("main => main.scrollTop") == 0


def test_route_to_a_removed_bed_does_not_fall_back_to_another_bed(monitor, open_page):
    carer = add_disconnected_beds(monitor, "A", "B")
    page = open_page(f"{monitor.url}/#bed=A&view=history")
    expect(page.locator("#log")).to_contain_text("Technical")
    for name in "B", "A":
        carer.send_request("remove_bed", bed=name)
    expect(page.locator("#bed-not-found")).to_have_text("There is no bed named A here now.")
    expect(page.locator("#history")).to_be_hidden()
    expect(page.locator("h1")).to_have_text("Ward")


def test_switching_beds_while_disconnected_clears_the_history(ward_server, open_page):
    page = open_page(f"{ward_server.url}/#bed=local&view=history")
    expect(page.locator("#log")).to_contain_text("Distress")
    with suspend_process(ward_server):
        page.wait_for_selector("#connection-lost")
        page.evaluate("location.hash = 'bed=1&view=history'")
        expect(page.locator("h1")).to_have_text("1")
        assert page.inner_text("#log") == page.inner_text("#timeline") == ""
    expect(page.locator("#log")).to_contain_text("Technical")


def test_station_shows_the_ward_view_and_removes_a_lost_monitor(
    serve, broker, talk_file, open_page
):
    monitor = serve("--input", talk_file, "--bed", "Bay 1", "--mqtt", broker.url)
    page = open_page(serve("--mqtt", broker.url, command="station", subdirectory="station").url)
    expect(page.locator(".tile-note")).to_have_text(SPEECH_LABEL_PATTERN)
    page.click(".tile")
    open_view(page, "history")
    expect(page.locator("#timeline .chart")).to_be_visible()
    monitor.kill()
    expect(page.locator("#state")).to_have_text("Monitor lost")
    open_view(page, "settings")
    page.click("#remove-bed")
    click_button(page, "Remove")
    expect(page.locator("#notice")).to_contain_text("Nobody is being listened to")

"""Every view at both viewport sizes, in both themes and in every language."""

import json
import re
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from streamer.bundled import get_bundled_path
from streamer.protocol.messages import BOUT_KINDS
from tests.web.pages import (
    DESKTOP,
    EXPOSE_SOCKET_SCRIPT,
    PHONE,
    click_button,
    get_axe_violations,
    has_horizontal_overflow,
    inject_message,
)

WEB_DIRECTORY = get_bundled_path("web")
LANGUAGES = [path.stem for path in WEB_DIRECTORY.glob("??.json")]
ENGLISH = json.loads((WEB_DIRECTORY / "en.json").read_bytes())
SELECTOR_BY_ROUTE = {
    "": "#tiles li",
    "bed=local": "#headline",
    "bed=local&view=history": "#log button",
    "bed=local&view=settings": "#rules",
    "bed=local&view=settings&step=microphone": "#step-next",
}


def visit_each_view(page):
    for view, selector in SELECTOR_BY_ROUTE.items():
        page.evaluate("hash => location.hash = hash", view)
        page.wait_for_selector(selector)
        page.evaluate("detail.open = true")
        yield view


def get_violations_in_both_themes(page):
    """Themes differ only in colour, so run just the colour rules on the dark theme."""
    page.evaluate("themes.querySelector('[value=night]').click()")
    dark_violations = get_axe_violations(page, "color-contrast", "link-in-text-block")
    page.evaluate("themes.querySelector('[value=day]').click()")
    return dark_violations + get_axe_violations(page)


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("size", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_each_view_is_accessible_and_has_no_overflow(ward_server, open_page, size, language):
    page = open_page(ward_server.url, locale=language, **size)
    for view in visit_each_view(page):
        assert (view, get_violations_in_both_themes(page), has_horizontal_overflow(page)) == (
            view,
            [],
            False,
        )
        if "history" in view:
            page.click("#log button")
            assert (get_violations_in_both_themes(page), has_horizontal_overflow(page)) == (
                [],
                False,
            )
            page.keyboard.press("Escape")
    assert page.get_attribute("html", "lang") == language


def serve_pseudo_locale(page):
    """Serve a fi.json in which every string is the English one wrapped in guillemets."""
    catalogue = {
        section: {code: f"«{text}»" for code, text in c.items()} for section, c in ENGLISH.items()
    }
    del catalogue["page_frame"]["ward"]
    page.route("**/fi.json", lambda route: route.fulfill(json=catalogue))


def test_one_catalogue_file_translates_every_string(ward_server, open_page):
    page = open_page(ward_server.url, serve_pseudo_locale, locale="fi-FI")
    expect(page.locator("h1")).to_have_text("Ward")  # A missing key falls back to English.
    for _ in visit_each_view(page):
        pass
    texts = page.evaluate(
        """() => [...document.querySelectorAll("body :not(#log *, #timeline *, code)")]
        .flatMap((node) => [
            ...[...node.childNodes].filter((child) => child.nodeType === 3).map((c) => c.data),
            node.ariaLabel ?? "",
        ])"""
    )
    untranslated_words = {
        word for text in texts for word in re.findall(r"[^\W\d]+", re.sub("«.*»", "", text))
    }
    assert untranslated_words == {"local", "min", "t", "pv"}  # A bed name and Intl units.


def test_language_setting_overrides_the_browser_language(serve, open_page):
    server = serve("--no-microphone", settings='language = "fi"')
    expect(open_page(server.url, serve_pseudo_locale).locator("#state")).to_have_text("«Connected»")
    expect(open_page(server.url, locale="sw").locator("#state")).to_have_text(
        "Connected"
    )  # No sw.json.


@pytest.mark.parametrize("language", LANGUAGES)
def test_last_sound_shows_every_bout_kind_except_snores_and_animals(serve, open_page, language):
    labels = json.loads((WEB_DIRECTORY / f"{language}.json").read_bytes())["page_heard"]
    server = serve("--no-microphone")
    page = open_page(
        server.url, lambda page: page.add_init_script(EXPOSE_SOCKET_SCRIPT), locale=language
    )
    expect(page.locator("#notice")).to_be_visible()
    common_fields = {"bed": "A", "time": datetime.now(UTC).isoformat()}
    inject_message(page, "status", state="listening", **common_fields)
    background_kinds = {"snore", "animal"}
    for kind in sorted(set(BOUT_KINDS) - background_kinds):
        for injected_kind in kind, *background_kinds:
            inject_message(page, "heard", what=injected_kind, seconds=1, **common_fields)
        # The notice appears in a render that follows all of those messages.
        inject_message(page, "notice", notice=kind)
        expect(page.locator("#notice")).to_have_text(kind)
        expect(page.locator("#last-sound")).to_have_text(labels[kind])


def test_every_message_key_is_in_the_catalogue():
    source = "".join(
        path.read_text("utf-8")
        for path in [*WEB_DIRECTORY.glob("*.js"), WEB_DIRECTORY / "index.html"]
    )
    keys = re.findall(r'"([a-z]+)\.(?!js"|css"|svg"|json")([a-z_]+)"', source)
    assert len(keys) > 100
    assert [key for key in keys if key[1] not in ENGLISH.get(f"page_{key[0]}", ())] == []


def test_theme_follows_the_clock_unless_a_preference_is_stored(ward_server, open_page):
    def set_clock_to_noon(page):
        page.clock.set_fixed_time("2030-01-01T12:00:00Z")

    page = open_page(f"{ward_server.url}/#view=settings", set_clock_to_noon, timezone_id="UTC")
    expect(root := page.locator("html")).not_to_have_class("dark")
    click_button(page, "Night")
    page.reload()
    expect(root).to_have_class("dark")
    click_button(page, "Automatic")
    expect(root).not_to_have_class("dark")
    page.clock.set_fixed_time("2030-01-01T23:00:00Z")
    page.reload()
    expect(root).to_have_class("dark")


def test_manifest_is_valid_and_its_icons_exist(ward_server, open_page):
    page = open_page(ward_server.url)
    response = page.context.new_cdp_session(page).send("Page.getAppManifest")
    assert response["errors"] == []
    manifest = json.loads(response["data"])
    assert manifest["display"] == "standalone"
    icons = [page.request.get(f"{ward_server.url}/{icon['src']}") for icon in manifest["icons"]]
    assert [icon.headers["content-type"][:9] for icon in icons] == ["image/svg", "image/png"]

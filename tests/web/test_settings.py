"""The setup wizard and the Settings view, on a phone-sized viewport."""

import re

from playwright.sync_api import expect

from streamer.server.tokens import CONTROL, grant_token
from tests.support.ntfy import format_contact_toml, trigger_action
from tests.web.pages import (
    PHONE,
    click_button,
    get_axe_violations,
    has_horizontal_overflow,
    open_view,
)

SHARED_DEVICES = "Devices without a name", "Screens without a name"


def test_setup_wizard_ends_with_a_delivered_test_alert(serve, talk_file, ntfy, open_page):
    server = serve("--input", talk_file)
    page = open_page(server.url, locale="pt-BR", **PHONE)
    page.click("#start-wizard")
    expect(page.locator("#input-status")).to_have_text("O microfone está ouvindo o quarto.")
    click_button(page, "Avançar")
    click_button(page, "Aprender esta voz")
    expect(page.locator("#voice-progress")).to_be_visible()
    click_button(page, "Avançar")
    click_button(page, "Adicionar um contato")
    expect(page.locator("#contact-url")).to_have_value(re.compile(r"/tonewatch-[0-9a-f]{24}$"))
    page.fill("#contact-name", "Zé <b>")
    page.fill("#contact-url", ntfy.get_url("ze"))
    click_button(page, "Salvar")
    expect(page.locator("#phone-code svg")).to_be_visible()
    expect(page.locator("#phone-link")).to_have_attribute(
        "href", f"{ntfy.get_url('ze')}?secure=false"
    )
    expect(page.locator("#phone-steps")).to_contain_text("Continuar a alertar")
    assert (get_axe_violations(page), has_horizontal_overflow(page)) == ([], False)
    click_button(page, "iPhone")
    expect(page.locator("#phone-steps")).to_contain_text(re.compile("upstream-base-url.*Críticos"))
    click_button(page, "Enviar um teste")
    expect(page.locator("#phone-status")).to_contain_text(re.compile("Não verificado.*Enviado"))
    trigger_action(ntfy.get_actionable_messages("ze")[0])
    expect(page.locator("#phone-status")).to_contain_text("Verificado.")
    click_button(page, "Pronto")
    expect(page.locator("#contact-list strong")).to_have_text("Zé <b>")
    click_button(page, "Avançar")
    click_button(page, "Alerta de teste")
    expect(page.locator("#test-results")).to_contain_text("aceitou a notificação para Zé <b>")
    expect(page.locator("#test-results")).to_be_in_viewport()
    assert ntfy.get_actionable_messages("ze")[1]["title"] == "Teste: local"
    click_button(page, "Concluir")
    expect(page.locator("#headline")).to_be_visible()
    expect(page.locator("#wizard-prompt")).to_be_hidden()

    open_view(page, "settings")
    click_button(page, "Adicionar um contato")
    page.fill("#contact-name", "Zé <b>")
    page.fill("#contact-url", ntfy.get_url("other"))
    click_button(page, "Salvar")
    expected_error = "Já existe um contato chamado 'Zé <b>'."
    expect(page.locator("#toast")).to_have_text(expected_error)
    page.click("[data-hours=visitors_hours] > button")
    assert page.inner_text("#toast") == ""  # A toast would cover the buttons.
    page.fill("#hours-to", "07:01")
    assert "no máximo 12 h" in page.evaluate(
        "document.querySelector('#hours-to').validationMessage"
    )
    page.fill("#hours-to", "07:00")
    click_button(page, "Salvar")
    expect(page.locator("#schedule li")).to_contain_text("07:00")
    click_button(page, "Testar: Zé <b>")
    expect(page.locator("#contact-list")).to_contain_text("Enviado")
    click_button(page, "Alterar: Zé <b>")
    page.select_option("#edit-contact-delay", "120")
    click_button(page, "Salvar")
    expect(page.locator("#contact-list")).to_contain_text("Após 2 min")
    click_button(page, "Alterar: Zé <b>")
    click_button(page, "Remover")
    page.click("#confirm")
    expect(page.locator("#no-contacts")).to_be_visible()


def test_rule_device_and_name_changes_propagate_to_all_pages(serve, talk_file, open_page):
    server = serve("--input", talk_file, "--host", "0.0.0.0")
    page = open_page(
        f"{server.url}/pair?token={grant_token(server.directory, 'Ann', CONTROL).token}", **PHONE
    )
    open_view(page, "settings")
    click_button(page, "Pair a device")
    page.fill("#pair-name", "Bob")
    click_button(page, "Show the code")
    token = page.inner_text("#code-help p:last-child").partition("/pair")[2]
    click_button(page, "Done")
    open_view(other_page := open_page(f"{server.url}/pair{token}"), "settings")
    expect(other_page.locator("#device-list strong")).to_have_text([*SHARED_DEVICES, "Ann", "Bob"])

    click_button(page, "High")
    page.get_by_label("A fit of coughing").click()
    page.click("[data-hours=voice_hours] > button")
    click_button(page, "Save")
    expect(other_page.locator("#sensitivity [aria-pressed=true]")).to_have_text("High")
    expect(other_page.get_by_label("A fit of coughing")).to_be_checked()
    click_button(other_page, "Remove 22:00-06:00")
    expect(page.locator("#schedule li")).to_have_count(0)

    click_button(page, "Rename the bed")
    page.fill("#new-name", "Room 4")
    click_button(page, "Save")
    for paired_page in page, other_page:
        expect(paired_page.locator("h1")).to_have_text("Room 4")
        expect(paired_page.locator("#sensitivity [aria-pressed=true]")).to_have_text("High")
    click_button(page, "Revoke: Bob")
    click_button(page, "Revoke")
    expect(other_page.locator("#state")).to_have_text("Signed out")
    unpaired_page = open_page(server.url, locale="pt-PT", **PHONE)
    expect(unpaired_page.locator("h1")).to_have_text("Este aparelho está sem acesso")
    assert (get_axe_violations(unpaired_page), has_horizontal_overflow(unpaired_page)) == (
        [],
        False,
    )


def test_revoking_a_phone_gives_its_contact_a_new_topic_or_removes_it(
    serve, talk_file, ntfy, open_page
):
    settings = "".join(format_contact_toml(name, ntfy.get_url(name)) for name in ("Bob", "Eva"))
    server = serve("--input", talk_file, "--host", "0.0.0.0", settings=settings)
    tokens = [grant_token(server.directory, n, CONTROL) for n in ("Ann", "bob's phone", "Tablet")]
    page = open_page(f"{server.url}/pair?token={tokens[0].token}", **PHONE)
    open_view(page, "settings")
    click_button(page, "Test alert")
    expect(page.locator("#test-results")).to_contain_text("for Bob")
    click_button(page, "Revoke: bob's phone")
    click_button(page, "Revoke")  # A name matches, so nothing happens until a choice is made.
    expect(page.locator("#revoke-contact:invalid")).to_be_visible()
    page.select_option("#revoke-contact", label="New topic for Bob")
    assert (get_axe_violations(page), has_horizontal_overflow(page)) == ([], False)
    click_button(page, "Revoke")
    expect(page.locator("#phone-link")).to_have_attribute("href", re.compile(r"/Bob-\w{24}\?"))
    topic = re.search(r"Bob-\w+", page.get_attribute("#phone-link", "href"))[0]
    (lost_push,) = ntfy.get_actionable_messages("Bob")
    trigger_action(lost_push)
    click_button(page, "Finish later")

    click_button(page, "Revoke: Tablet")
    expect(page.locator("#revoke-contact :checked")).to_have_text("Change no contact")
    page.select_option("#revoke-contact", label="Remove the contact Eva")
    click_button(page, "Revoke")
    expect(page.locator("#contact-list strong, #device-list strong")).to_have_text(
        ["Bob", *SHARED_DEVICES, "Ann"]
    )
    expect(page.locator("#alerts button")).to_have_text("Acknowledge")
    trigger_action(ntfy.get_actionable_messages(topic)[0])
    expect(page.locator("#toast")).to_contain_text("Acknowledged by Bob")
    expect(page.locator("#contact-list")).to_contain_text("Verified.")
    assert len(ntfy.get_events("Bob")) == 1


def test_a_table_matches_its_bed_in_any_case_and_a_misspelt_one_is_shown(
    serve, talk_file, open_page
):
    settings = 'bed = "Room 4"\n[beds."room 4"]\nsensitivity = "high"\n[beds.Rom5]\n'
    server = serve("--input", talk_file, settings=settings)
    page = open_page(f"{server.url}/#view=settings", **PHONE)
    expect(page.locator("#sensitivity [aria-pressed=true]")).to_have_text("High")
    expect(page.locator("#unused-rules")).to_contain_text("rules for Rom5, but no bed")
    click_button(page, "Low")
    expect(page.locator("#sensitivity [aria-pressed=true]")).to_have_text("Low")
    assert (server.directory / "settings.toml").read_text() == settings.replace("high", "low")


def test_alert_can_be_acknowledged_while_a_dialog_is_open(monitor, open_page):
    page = open_page(f"{monitor.url}/#bed=local&view=history", **PHONE)
    page.click("#report-missed-event")
    page.fill("#missed-note", "half writ")
    (alert_id,) = monitor.carer.raise_test_alerts(1)
    click_button(page, "Acknowledge")
    assert monitor.carer.client.wait_for("alert", id=alert_id)["acknowledged"]
    expect(page.locator("#missed-note")).to_have_value("half writ")
    expect(page.locator("#missed-note")).to_be_visible()


def test_summary_accepts_a_custom_period(ward_server, open_page):
    page = open_page(
        f"{ward_server.url}/#bed=local&view=history", timezone_id="Asia/Tokyo", locale="pt"
    )
    page.click("#custom-summary")
    page.fill("#summary-from", "2020-02-01T21:30")
    page.fill("#summary-to", "2020-02-02T07:15")
    with page.expect_popup() as popup:
        click_button(page, "Abrir")
    expect(popup.value.locator("h2 + p")).to_contain_text(
        re.compile("01 fev 21:30.*02 fev 2020 07:15")
    )
    assert popup.value.title().startswith("Resumo do turno")

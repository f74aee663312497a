// The Settings cards for notification contacts and paired devices.

import { beds } from "./beds.js";
import { connection } from "./connection.js";
import { confirmChange, createActionButton, reopenWithError } from "./controls.js";
import { $, createElement, setParagraphs, setText, setVisibility, showToast } from "./dom.js";
import { describeDuty, fillDutyFields, readDutyFields, renderCoverage } from "./duty.js";
import { createRandomHex, formatDuration } from "./format.js";
import { translate } from "./i18n.js";
import { clearTestResult, formatContactStatus, renderPhoneSetup, showPhoneSetup, testContact } from "./phone-setup.js";
import { settings } from "./settings-store.js";
import { renderRows, showDialog } from "./stable-layout.js";

const DELAY_OPTIONS_SECONDS = [0, 60, 120, 300, 600, 900];

const formatDelay = (seconds) =>
  seconds ? translate("contacts.after", { time: formatDuration(seconds, "short") }) : translate("contacts.at_once");

function createDelayOptions(selectedSeconds) {
  const delays = [...new Set([...DELAY_OPTIONS_SECONDS, selectedSeconds])].sort((a, b) => a - b);
  return delays.map((value) =>
    createElement("option", { value, selected: value === selectedSeconds }, formatDelay(value)),
  );
}

export function renderContactsAndDevices() {
  const { contacts = [], devices = [] } = settings;
  renderRows($("contact-list"), contacts, () => contacts.map(createContactRow));
  contacts.forEach((contact, index) =>
    setText($("contact-list").children[index].querySelector("[role=status]"), formatContactStatus(contact)),
  );
  renderCoverage();
  renderPhoneSetup();
  renderRows($("device-list"), devices, () => devices.map(createDeviceRow));
  setVisibility({
    "no-contacts": settings.contacts?.length === 0,
    pair: settings.can_pair,
    "cannot-pair": settings.can_pair === false,
  });
}

function createMoveButton(name, index, direction) {
  const onclick = () => connection.request({ type: "move_contact", name, values: { index } });
  return Object.assign(createActionButton(`duty.${direction}`, name, onclick), {
    className: "move",
    disabled: index < 0 || index >= settings.contacts.length,
    textContent: direction === "up" ? "↑" : "↓",
  });
}

function createContactRow(contact, index) {
  const { name, on_duty: isOnDuty } = contact;
  const toggleDuty = () => connection.request({ type: "set_duty", name, values: { on_duty: !isOnDuty } });
  const moveButtons = [createMoveButton(name, index - 1, "up"), createMoveButton(name, index + 1, "down")];
  return [
    createElement(
      "span",
      {},
      createElement("strong", {}, name),
      createElement("span", { className: "muted" }, formatDelay(contact.after_seconds)),
      createElement("span", { className: "muted duty" }, describeDuty(contact)),
      createElement("span", { className: "muted", role: "status" }),
    ),
    ...(settings.contacts.length > 1 ? moveButtons : []),
    createActionButton(isOnDuty ? "duty.go_off" : "duty.go_on", name, toggleDuty, "duty"),
    createActionButton("contacts.test", name, () => testContact(name)),
    createActionButton("settings.change", name, () => editContact(contact)),
  ];
}

// A `shared` entry stands for every device that used the pairing link without a name.
function getDeviceName({ name, role, shared }) {
  if (!shared) return name;
  return translate(role === "view" ? "devices.shared_view" : "devices.shared");
}

const isOwnDevice = ({ name, role, shared }) =>
  shared ? !beds.hello.name && role === beds.hello.role : name === beds.hello.name;

function createDeviceRow(device) {
  const name = getDeviceName(device);
  const noteKey = device.role === "view" ? "frame.view_only" : device.shared && "devices.shared_help";
  const noteLabel = createElement("span", { className: "muted" }, noteKey ? translate(noteKey) : "");
  return [
    createElement("span", {}, createElement("strong", {}, name), noteLabel),
    createActionButton("devices.revoke", name, () => revokeDevice(device)),
  ];
}

const confirmContactChange = (change, name) => confirmChange(`contacts.${change}`, name);

function editContact(contact) {
  const { name, after_seconds, has_code } = contact;
  clearTestResult(name);
  setText($("edit-contact-title"), name);
  [$("edit-contact-name").value, $("edit-contact-url").value] = [name, ""];
  $("edit-contact-delay").replaceChildren(...createDelayOptions(after_seconds));
  fillDutyFields(contact);
  setVisibility({ "set-up-phone": has_code, "renew-contact": has_code });
  return showContactEditor(name);
}

async function showContactEditor(name) {
  const choice = await showDialog($("edit-contact-dialog"));
  if (choice === "phone") return showPhoneSetup(name);
  if (choice === "ok") {
    const values = {
      name: $("edit-contact-name").value.trim(),
      url: $("edit-contact-url").value.trim() || undefined,
      after_seconds: Number($("edit-contact-delay").value),
      ...readDutyFields(),
    };
    if (await connection.request({ type: "change_contact", name, values })) return;
    return reopenWithError(() => showContactEditor(name));
  }
  if (choice === "remove" && (await confirmContactChange("remove", name))) {
    await connection.request({ type: "remove_contact", name });
  } else if (choice === "renew" && (await confirmContactChange("renew", name))) {
    if (await connection.request({ type: "renew_contact", name })) await showPhoneSetup(name);
  }
}

// The QR code contains a secret, so remove it from the DOM when the dialog closes.
async function showPairingCode(name, { svg, link }) {
  setText($("code-title"), translate("devices.code_title", { name }));
  setParagraphs($("code-help"), [translate("devices.scan"), link]);
  $("code").innerHTML = svg;
  await showDialog($("code-dialog"));
  for (const id of ["code", "code-help"]) $(id).replaceChildren();
}

const splitWords = (name) => name.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [name];

// A revoked phone would still get its contact's notifications, so the same dialog offers to end those.
async function revokeDevice(device) {
  const [name, isOwn] = [getDeviceName(device), isOwnDevice(device)];
  const requests = settings.contacts.flatMap((contact) =>
    ["renew_contact", "remove_contact"].slice(contact.has_code ? 0 : 1).map((type) => ({ type, name: contact.name })),
  );
  const prefix = device.shared ? "revoke_shared" : "revoke";
  setText($("revoke-title"), translate(`devices.${prefix}_title`, { name }));
  setText($("revoke-effect"), translate(`devices.${prefix}_${isOwn ? "own" : "effect"}`));
  setVisibility({ "revoke-contact-label": requests.length });
  const select = $("revoke-contact");
  select.replaceChildren(
    createElement("option", { value: "keep" }, translate("devices.keep_contacts")),
    ...requests.map((request, value) => createElement("option", { value }, translate(`devices.${request.type}`, request))),
  );
  // If a contact has this device's name, require a choice: either default could silence or expose alerts.
  if (requests.some((request) => splitWords(request.name).every((word) => splitWords(name).includes(word)))) {
    select.prepend(createElement("option", { value: "" }, translate("devices.choose")));
    select.value = "";
  }
  if (!(await showDialog($("revoke-dialog")))) return;
  const request = requests[select.value];
  const isChanged = request && (await connection.request(request)); // First, as `revoke` may sign this page out.
  await connection.request({ type: "revoke", ...(device.shared ? { values: { shared: device.role } } : { name }) });
  if (isChanged && request.type === "renew_contact" && !isOwn) await showPhoneSetup(request.name);
}

// On a public ntfy server, the topic name is the only credential.
const generateTopic = () => `tonewatch-${createRandomHex(12)}`;

// The form is reset only on success, so that rejected input can be corrected.
$("add-contact").onclick = async () => {
  $("contact-url").value ||= `ntfys://ntfy.sh/${generateTopic()}`;
  $("contact-delay").replaceChildren(...createDelayOptions(Number($("contact-delay").value)));
  if (!(await showDialog($("contact-dialog")))) return;
  const [name, url] = [$("contact-name").value.trim(), $("contact-url").value.trim()];
  const language = beds.hello.language ? undefined : document.documentElement.lang;
  const values = { url, after_seconds: Number($("contact-delay").value), language };
  if (!(await connection.request({ type: "add_contact", name, values }))) return;
  $("contact-dialog").firstElementChild.reset();
  clearTestResult(name);
  if (/^ntfys?:/i.test(url)) await showPhoneSetup(name);
  else showToast(translate("feedback.saved"));
};

$("pair").onclick = async () => {
  $("pair-dialog").firstElementChild.reset();
  if (!(await showDialog($("pair-dialog")))) return;
  const name = $("pair-name").value.trim();
  // Use this page's origin in the pairing link, unless it is a loopback address.
  const origin = /^(localhost|127\.[\d.]+|\[::1\])$/.test(location.hostname) ? undefined : location.origin;
  const qrCode = (
    await connection.request({
      type: "pair",
      name,
      values: { role: $("pair-view").checked ? "view" : "control", origin },
    })
  )?.values;
  if (qrCode) await showPairingCode(name, qrCode);
};

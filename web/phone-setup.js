// The dialog that sets up a contact's phone: the ntfy app's steps for each platform, and a test.

import { connection } from "./connection.js";
import { $, createElement, setText, setVisibility } from "./dom.js";
import { translate } from "./i18n.js";
import { settings } from "./settings-store.js";
import { showDialog } from "./stable-layout.js";

const PUBLIC_SERVER = "https://ntfy.sh";
const STEPS_BY_PLATFORM = {
  android: ["android_subscribe", "android_instant", "android_insistent", "android_volume", "android_leave"],
  ios: ["ios_subscribe", "ios_upstream", "ios_critical", "ios_button"],
};
const TEST_PASS_DISPLAY_MS = 60e3; // A pass expires, because an old result does not show current reachability.
const testResults = new Map(); // The latest test result from this page, by contact name.
let displayedName = null;

export const clearTestResult = (name) => testResults.delete(name);

export async function testContact(name) {
  if (testResults.get(name)?.key === "contacts.testing") return;
  testResults.set(name, { key: "contacts.testing", expiresAt: Infinity });
  const reply = await connection.request({ type: "test_contact", contact: name });
  testResults.set(name, {
    key: reply ? "contacts.passed" : "contacts.failed",
    expiresAt: reply ? Date.now() + TEST_PASS_DISPLAY_MS : Infinity,
  });
}

// `verified` is null for a contact whose service has no button.
export function formatContactStatus({ name, verified }) {
  const { key, expiresAt } = testResults.get(name) ?? {};
  const result = Date.now() < expiresAt ? translate(key) : "";
  const verification = translate(`contacts.${verified === null ? "no_button" : verified ? "verified" : "unverified"}`);
  return `${verification} ${result}`.trim();
}

export function renderPhoneSetup() {
  const contact = settings.contacts?.find(({ name }) => name === displayedName);
  setText($("phone-status"), contact ? formatContactStatus(contact) : "");
  setText($("close-phone-setup"), translate(contact?.verified ? "settings.done" : "phone.later"));
  $("close-phone-setup").classList.toggle("primary", Boolean(contact?.verified));
  $("test-phone").classList.toggle("primary", !contact?.verified);
}

function renderSteps(platform, subscription) {
  for (const button of $("platforms").children) button.setAttribute("aria-pressed", button.value === platform);
  const steps = STEPS_BY_PLATFORM[platform].filter(
    (step) => step !== "ios_upstream" || subscription.server !== PUBLIC_SERVER,
  );
  $("phone-steps").replaceChildren(
    ...[...steps, "test"].map((step) => createElement("li", {}, translate(`phone.${step}`, subscription))),
  );
  setVisibility({ "phone-code": platform === "android", "phone-link": platform === "android" });
}

export async function showPhoneSetup(name) {
  const subscription = (await connection.request({ type: "show_contact", name }))?.values;
  if (!subscription) return;
  displayedName = name;
  setText($("phone-title"), translate("phone.title", { name }));
  $("phone-code").innerHTML = subscription.svg;
  $("phone-link").href = subscription.link;
  for (const button of $("platforms").children) button.onclick = () => renderSteps(button.value, subscription);
  renderSteps(/iPhone|iPad/.test(navigator.userAgent) ? "ios" : "android", subscription);
  renderPhoneSetup();
  await showDialog($("phone-dialog"));
  // The topic is a secret, so remove it from the DOM.
  for (const id of ["phone-code", "phone-steps"]) $(id).replaceChildren();
  $("phone-link").href = "#";
}

$("test-phone").onclick = () => testContact(displayedName);

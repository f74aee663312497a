// A contact's duty: its description, its form fields, and the gaps in the ward's coverage.

import { beds } from "./beds.js";
import { $, createElement, setParagraphs, setText, setVisibility } from "./dom.js";
import { compareNames } from "./format.js";
import { translate } from "./i18n.js";
import { formatHours, formatScheduleClock, formatZoneTime, toHoursRange } from "./schedule-clock.js";
import { settings } from "./settings-store.js";

const KINDS = ["distress", "technical"];

export function describeDuty({ on_duty, duty_until, hours, beds: bedNames, kinds, unknown_beds }) {
  const state = translate(on_duty ? "duty.on" : "duty.off");
  return [
    duty_until ? translate("duty.until", { state, time: formatZoneTime(Date.parse(duty_until), settings.clock) }) : state,
    formatHours(hours),
    bedNames.join(", "),
    kinds.length === 1 && translate(`duty.${kinds[0]}`),
    unknown_beds.length && translate("duty.unknown_beds", { beds: unknown_beds.join(", ") }),
  ]
    .filter(Boolean)
    .join(" · ");
}

function describeGap({ beds: bedNames, hours, kinds }) {
  const isWholeWard = bedNames.length > 1 && beds.all.every(({ name }) => bedNames.includes(name));
  return translate(kinds.length === 1 ? `duty.${kinds[0]}_gap` : "duty.gap", {
    beds: isWholeWard ? translate("duty.any_bed") : bedNames.join(", "),
    hours: formatHours(hours),
  });
}

export function renderCoverage() {
  const { contacts = [], coverage_gaps: gaps = [] } = settings;
  const lines = gaps.map(describeGap);
  setParagraphs($("coverage-gaps"), lines.length ? [...lines, translate("duty.gap_effect")] : []);
  for (const id of ["duty-clock", "contact-clock"]) setText($(id), formatScheduleClock());
  setVisibility({ "coverage-gaps": gaps.length, "duty-clock": contacts.length });
}

function addHoursRow(range) {
  const inputs = range.split("-").map((time, index) =>
    createElement("input", {
      type: "time",
      required: true,
      value: time.replace("24:00", "00:00"),
      ariaLabel: translate(index ? "export.to" : "export.from"),
    }),
  );
  const properties = { type: "button", ariaLabel: translate("duty.remove_hours"), onclick: () => row.remove() };
  const row = createElement("li", {}, ...inputs, createElement("button", properties, "✕"));
  $("contact-hours").append(row);
}

function createBedCheckbox(value, checked) {
  const input = createElement("input", { type: "checkbox", value, checked });
  return createElement("label", { className: "check" }, input, createElement("span", {}, value));
}

export function fillDutyFields(contact) {
  $("contact-hours").replaceChildren();
  contact.hours.forEach(addHoursRow);
  const names = [...new Set([...beds.all.map(({ name }) => name), ...contact.beds])].sort(compareNames);
  $("contact-beds").replaceChildren(...names.map((name) => createBedCheckbox(name, contact.beds.includes(name))));
  $("contact-kinds").value = contact.kinds.length === 1 ? contact.kinds[0] : "";
}

// Returns the `values` of `change_contact`. Null restores a default.
export function readDutyFields() {
  const hours = [...$("contact-hours").children].map(({ children: [from, to] }) => toHoursRange(from.value, to.value));
  const bedNames = [...$("contact-beds").querySelectorAll(":checked")].map(({ value }) => value);
  const kinds = KINDS.filter((kind) => kind === $("contact-kinds").value);
  return Object.fromEntries(
    Object.entries({ hours, beds: bedNames, kinds }).map(([key, list]) => [key, list.length ? list : null]),
  );
}

$("add-contact-hours").onclick = () => addHoursRow("19:00-07:00");

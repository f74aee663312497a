// A bed's alert rules and schedules. Controls show the monitor's saved values, with no optimistic update.

import { beds } from "./beds.js";
import { connection } from "./connection.js";
import { $, createElement, setParagraphs, setText, setVisibility, showToast } from "./dom.js";
import { translate } from "./i18n.js";
import { getRoute } from "./router.js";
import { formatHours, formatScheduleClock, toHoursRange } from "./schedule-clock.js";
import { getBedRules, getUnusedTables, isSettingLocked } from "./settings-store.js";
import { renderRows, showDialog } from "./stable-layout.js";

const DAY_MS = 86400e3;
const MAX_RANGE_HOURS = { visitors_hours: 12, voice_hours: 24, monitoring_hours: 24 };
const DEFAULT_RANGES = { visitors_hours: "19:00-21:00", voice_hours: "22:00-06:00", monitoring_hours: "20:00-08:00" };
const checkboxes = document.querySelectorAll("#rules input");
const schedules = document.querySelectorAll("[data-hours]");

async function setRule(bed, key, value) {
  if (await connection.request({ type: "set_rules", bed: bed.name, values: { [key]: value } })) {
    showToast(translate("feedback.saved"));
  }
}

export function renderRules(bed) {
  const rules = getBedRules(bed);
  setVisibility({ rules, schedule: rules, "rules-locked": Object.keys(rules ?? {}).some(isSettingLocked) });
  renderRemoteHours(beds.hello.station && bed.status?.monitoring);
  if (!rules) return;
  for (const id of ["schedule-clock", "hours-clock"]) setText($(id), formatScheduleClock());
  const names = getUnusedTables(beds.all.map(({ name }) => name)).join(", ");
  setText($("unused-rules"), names && translate("rules.unused", { names }));
  setVisibility({ "unused-rules": names });
  for (const button of $("sensitivity").children) {
    button.setAttribute("aria-pressed", button.value === rules.sensitivity);
    button.disabled = isSettingLocked("sensitivity");
  }
  for (const checkbox of checkboxes) {
    Object.assign(checkbox, { checked: rules[checkbox.name], disabled: isSettingLocked(checkbox.name) });
  }
  for (const { dataset, children } of schedules) {
    const key = dataset.hours;
    renderRows(children[2], [bed.name, rules[key]], () =>
      rules[key].map((range) => createTimeRangeRow(bed, key, range)),
    );
  }
}

function renderRemoteHours(schedule) {
  setVisibility({ "remote-hours": schedule });
  if (schedule) setParagraphs($("remote-hours-text"), [formatHours(schedule.hours), formatScheduleClock(schedule)]);
}

function createTimeRangeRow(bed, key, range) {
  const onclick = () =>
    setRule(
      bed,
      key,
      getBedRules(bed)[key].filter((other) => other !== range),
    );
  const label = translate("settings.remove");
  return [
    createElement("span", {}, formatHours([range])),
    createElement("button", { onclick, ariaLabel: `${label} ${range}` }, label),
  ];
}

function validateRangeLength(maxHours) {
  const durationMs = ($("hours-to").valueAsNumber - $("hours-from").valueAsNumber + DAY_MS) % DAY_MS;
  $("hours-to").setCustomValidity(
    (durationMs || DAY_MS) > maxHours * 3600e3 ? translate("rules.too_long", { hours: maxHours }) : "",
  );
}

async function promptForTimeRange(key, title) {
  const { bed } = getRoute();
  setText($("hours-title"), title);
  [$("hours-from").value, $("hours-to").value] = DEFAULT_RANGES[key].split("-");
  const validate = () => validateRangeLength(MAX_RANGE_HOURS[key]);
  $("hours-dialog").oninput = validate;
  validate();
  if (!(await showDialog($("hours-dialog")))) return;
  const range = toHoursRange($("hours-from").value, $("hours-to").value);
  await setRule(bed, key, [...new Set([...getBedRules(bed)[key], range])].sort());
}

for (const button of $("sensitivity").children) {
  button.onclick = () => setRule(getRoute().bed, "sensitivity", button.value);
}
for (const checkbox of checkboxes) {
  checkbox.onclick = (event) => {
    setRule(getRoute().bed, checkbox.name, checkbox.checked);
    event.preventDefault();
  };
}
for (const node of schedules) {
  node.lastElementChild.onclick = () => promptForTimeRange(node.dataset.hours, node.firstElementChild.textContent);
}

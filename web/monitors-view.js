// A station's list of monitors, with each one's version, model, uptime, free disk space and clock error.

import { beds } from "./beds.js";
import { connection, fetchText } from "./connection.js";
import { $, createElement, setVisibility } from "./dom.js";
import { compareNames, formatDuration, formatQuantity } from "./format.js";
import { translate } from "./i18n.js";
import { formatRequestError } from "./reasons.js";

const REFRESH_INTERVAL_MS = 10e3;
const CLOCK_TOLERANCE_SECONDS = 2;
let monitors = [];
let nextRefreshAt = 0;
let renderedJson;

function formatClockError(seconds) {
  if (Math.abs(seconds) < CLOCK_TOLERANCE_SECONDS) return translate("monitors.right");
  return translate(seconds > 0 ? "monitors.ahead" : "monitors.behind", {
    time: formatDuration(Math.abs(seconds), "short"),
  });
}

function createMonitorRow(monitor) {
  const heading = createElement("h3", {}, monitor.bed);
  const errorText = formatRequestError({ code: monitor.code, values: { name: monitor.bed } }) ?? monitor.unavailable;
  if (errorText) return createElement("li", {}, heading, createElement("p", { className: "muted" }, errorText));
  const fields = {
    version: monitor.version,
    model: monitor.model,
    uptime: formatDuration(monitor.uptime_seconds, "short"),
    disk: monitor.disk_free_bytes === null ? "–" : formatQuantity(monitor.disk_free_bytes / 1e9, "gigabyte", "short"),
    clock: formatClockError(monitor.clock_error_seconds),
  };
  const fieldNodes = Object.entries(fields).map(([key, value]) =>
    createElement(
      "div",
      {},
      createElement("dt", { className: "muted" }, translate(`monitors.${key}`)),
      createElement("dd", {}, value),
    ),
  );
  return createElement("li", {}, heading, createElement("dl", {}, ...fieldNodes));
}

async function loadMonitors() {
  nextRefreshAt = performance.now() + REFRESH_INTERVAL_MS;
  monitors = await fetchText("monitors").then(
    (body) => JSON.parse(body).monitors,
    () => [],
  );
}

// If `bed` is given, lists only that bed's monitor.
export function renderMonitors(bed) {
  if (connection.state !== "up") [monitors, nextRefreshAt] = [[], 0];
  else if (beds.hello.station && performance.now() >= nextRefreshAt) loadMonitors();
  const visibleMonitors = monitors.filter((monitor) => (bed ? monitor.bed === bed.name : beds.getBed(monitor.bed)));
  setVisibility({ monitors: visibleMonitors.length });
  if (renderedJson === (renderedJson = JSON.stringify(visibleMonitors))) return;
  $("monitor-list").replaceChildren(
    ...visibleMonitors.sort((a, b) => compareNames(a.bed, b.bed)).map(createMonitorRow),
  );
}

// The handover lines and, for one bed, the alert log and the timeline, which the server renders as HTML.

import { beds } from "./beds.js";
import { connection, fetchText } from "./connection.js";
import { $, createElement, setText, setVisibility } from "./dom.js";
import { exportHistory } from "./export.js";
import { formatAlertSummary, promptForMissedEvent, promptForVerdict } from "./feedback.js";
import { formatDuration, getLocaleParameters } from "./format.js";
import { translate } from "./i18n.js";
import { buildRouteHash, getRoute } from "./router.js";
import { renderRows, suppressTaps } from "./stable-layout.js";
import { promptForResponseReport, promptForSummaryPeriod } from "./summary.js";

const RETRY_DELAY_MS = 5000;
const WARD_REFRESH_DELAY_MS = 3000; // A refresh of the ward queries every bed.
const MAX_REFRESH_INTERVAL_MS = 30e3;
let periodSeconds = 12 * 3600;
let viewState = {}; // The displayed bed and period, and the state of their latest request.

// Replacing `viewState` makes loadHistory discard any response that is still in flight.
export function clearHistory() {
  viewState = {};
  renderHandover([]);
  for (const id of ["timeline", "log", "history-error"]) $(id).replaceChildren();
}

export function scheduleHistoryRefresh() {
  const delayMs = viewState.bed ? 300 : WARD_REFRESH_DELAY_MS;
  viewState.nextRefreshAt = Math.min(viewState.nextRefreshAt, performance.now() + delayMs);
}

// Without `bed`, it renders the ward's handover.
export function renderHistory(bed) {
  if (viewState.bed !== bed?.name || viewState.seconds !== periodSeconds) {
    clearHistory();
    viewState = { bed: bed?.name, seconds: periodSeconds, nextRefreshAt: 0 };
  }
  const query = new URLSearchParams({ ...(bed && { bed: bed.name }), seconds: periodSeconds, ...getLocaleParameters() });
  $("shift-summary").href = `${bed ? "report" : "ward-report"}?${query}`;
  for (const button of $("ranges").children) {
    setText(button, formatDuration(Number(button.value), "short"));
    button.setAttribute("aria-pressed", Number(button.value) === periodSeconds);
    button.hidden = button.value > beds.hello.history_seconds;
  }
  const periodText = formatDuration(viewState.partialSeconds ?? periodSeconds, "long");
  setText($("timeline-title"), translate("history.timeline", { period: periodText }));
  setText($("log-title"), translate("history.log", { period: periodText }));
  const errorText = connection.state === "up" ? viewState.errorText : translate("history.no_link");
  setText($("history-error"), errorText ?? "");
  setVisibility({ records: !viewState.partialSeconds, "history-error": errorText });
  setVisibility({ "log-card": bed, "timeline-card": bed });
  if (connection.state === "up" && performance.now() >= viewState.nextRefreshAt) {
    (bed ? loadHistory : loadWardHandover)(viewState);
  }
}

// A line with a `bed` links to that bed's history.
function renderHandover(lines) {
  renderRows($("handover"), lines, () =>
    lines.map(({ bed, text, category }) => {
      const name = bed ? [createElement("b", { className: "name" }, bed), " "] : [];
      const line = createElement(bed ? "a" : "p", { className: "handover" }, ...name, createElement("span", {}, text));
      if (bed) line.href = buildRouteHash(bed, "history");
      line.dataset.category = category;
      return [line];
    }),
  );
}

async function loadWardHandover(requestState) {
  const requestToken = (requestState.requestToken = Symbol());
  requestState.nextRefreshAt = performance.now() + MAX_REFRESH_INTERVAL_MS;
  try {
    const handover = JSON.parse(await fetchText("handover", { seconds: periodSeconds, ...getLocaleParameters() }));
    if (requestState !== viewState || requestToken !== requestState.requestToken) return;
    renderHandover(handover.beds);
    requestState.errorText = null;
  } catch (error) {
    requestState.errorText = translate("history.unavailable", { reason: error.message });
  }
}

async function loadHistory(requestState) {
  const requestToken = (requestState.requestToken = Symbol());
  requestState.nextRefreshAt = performance.now() + Math.min(periodSeconds * 5, MAX_REFRESH_INTERVAL_MS);
  try {
    const timeline = JSON.parse(
      await fetchText("timeline", { bed: requestState.bed, seconds: periodSeconds, ...getLocaleParameters() }),
    );
    const { handover, chart, log, alerts, unavailable } = timeline;
    if (requestState !== viewState || requestToken !== requestState.requestToken) return;
    renderHandover(handover && !unavailable ? [handover] : []);
    $("timeline").innerHTML = chart;
    if (requestState.log !== log) renderLog((requestState.log = log), alerts);
    // If the monitor is unreachable, a station returns only the partial history that it has received.
    requestState.partialSeconds = unavailable && Math.round(timeline.seconds / 60) * 60;
    requestState.errorText = unavailable && translate("history.only_heard", { reason: unavailable });
    if (unavailable) {
      requestState.nextRefreshAt = Math.min(requestState.nextRefreshAt, performance.now() + RETRY_DELAY_MS);
    }
  } catch (error) {
    requestState.errorText = translate("history.unavailable", { reason: error.message });
  }
}

function renderLog(markup, alerts) {
  $("log").innerHTML = markup;
  // The phone layout has no columns, so CSS labels each cell from `data-column`.
  for (const cell of $("log").querySelectorAll("td")) {
    cell.dataset.column = cell.closest("table").rows[0].cells[cell.cellIndex].textContent;
  }
  for (const row of $("log").querySelectorAll("tr[data-kind=distress]")) {
    row.lastElementChild.append(createVerdictButton(alerts.find(({ id }) => id === row.dataset.id)));
  }
  for (const row of $("log").querySelectorAll(".missed-events tr[data-id]")) {
    row.lastElementChild.append(createCorrectionButton(row));
  }
  suppressTaps($("history"));
}

function createCorrectionButton({ dataset, cells }) {
  const event = { id: dataset.id, timeMs: Date.parse(dataset.time), note: cells[1].textContent };
  const label = translate("settings.change");
  const button = createElement(
    "button",
    { ariaLabel: `${label}: ${cells[0].textContent}`, onclick: () => promptForMissedEvent(getRoute().bed, event) },
    label,
  );
  Object.assign(button.dataset, { requiresControl: "", focusKey: `missed ${event.id}` });
  return button;
}

function createVerdictButton(alert) {
  const label = translate(alert.verdict ? "feedback.change" : "feedback.ask");
  const button = createElement(
    "button",
    { ariaLabel: `${label} ${formatAlertSummary(alert)}`, onclick: () => promptForVerdict(alert) },
    label,
  );
  Object.assign(button.dataset, { requiresControl: "", focusKey: `verdict ${alert.id}` });
  return button;
}

for (const button of $("ranges").children) {
  button.onclick = () => {
    periodSeconds = Number(button.value);
    renderHistory(getRoute().bed);
  };
}
$("report-missed-event").onclick = () => promptForMissedEvent(getRoute().bed);
$("export").onclick = () => exportHistory(getRoute().bed?.name, periodSeconds);
$("custom-summary").onclick = () => promptForSummaryPeriod(getRoute().bed?.name, periodSeconds);
$("response-report").onclick = promptForResponseReport;

// The panel of alerts, faults and active modes for all beds. It is visible in every view.

import { formatAcknowledgement, formatAlertTitle, formatSnoozeAuthor, getStateSummary } from "./bed-status.js";
import { beds, getAlertClass, getPriority, identifySounding, isAnswered, isRaised } from "./beds.js";
import { connection } from "./connection.js";
import { $, createElement, setText, setVisibility, showToast } from "./dom.js";
import { formatTime } from "./format.js";
import { translate } from "./i18n.js";
import { explainAlert, explainStatus, getTexts } from "./reasons.js";
import { buildRouteHash } from "./router.js";
import { canSnooze, promptForSnooze } from "./snooze.js";
import { StableList, suppressTaps } from "./stable-layout.js";

const MAX_ROWS = 100;
const MAX_VISIBLE_ROWS = 6;
const MAX_SETTLED_ROWS = 3; // The most visible rows of acknowledged alerts, and of modes.
const REQUEST_TYPE_BY_MODE = { paused: "pause", visitors: "visitors" };
let isExpanded = false; // Whether the panel shows every row, and scrolls.
let tappedReason = null;

// Returns the reason of the row that was tapped since the last call, or null.
export function popTappedReason() {
  const reason = tappedReason;
  tappedReason = null;
  return reason;
}

const joinParts = (...parts) => parts.filter(Boolean).join(" · ");

function createRow() {
  const anchor = createElement(
    "a",
    {},
    createElement("strong"),
    createElement("span", { className: "note" }),
    createElement("span", { className: "reason" }),
  );
  return createElement("li", { className: "banner" }, anchor, createButton());
}

function createButton(className = "") {
  const button = createElement("button", { className });
  button.dataset.requiresControl = "";
  return button;
}

function updateSnoozeButton(row, onSnooze) {
  let button = row.querySelector(".snooze");
  if (!onSnooze) return button?.remove();
  if (!button) row.firstChild.after((button = createButton("snooze")));
  setText(button, translate("snooze.start"));
  button.onclick = onSnooze;
}

// With `showBedName`, the bed name is the first line, because it tells the carer where to go.
function updateRow(row, { bed, showBedName, statusClass, title, note, reason = "", priority, action, onSnooze }) {
  const [anchor, button] = [row.firstChild, row.lastChild];
  if (row.dataset.statusClass !== statusClass) {
    row.classList.remove(...(row.dataset.statusClass?.split(" ") ?? []));
    row.classList.add(...(row.dataset.statusClass = statusClass).split(" "));
  }
  anchor.firstChild.dataset.priorityLabel = priority ? translate(`attention.${priority}`) : "";
  updateSnoozeButton(row, onSnooze);
  anchor.href = buildRouteHash(bed);
  anchor.onclick = () => ([tappedReason, isExpanded] = [reason || note, false]);
  anchor.dataset.endedLabel = translate("attention.over");
  const lines = showBedName ? [bed, joinParts(title, note), reason] : [title, note, reason];
  lines.forEach((line, index) => setText(anchor.children[index], line));
  button.hidden = !action;
  setText(button, action?.label ?? "");
  button.ariaLabel = action?.ariaLabel ?? null;
  button.onclick = action?.onClick;
}

// `group` holds the open alerts of one bed and cause, most urgent first. They share a row.
function buildAlertItem(key, group, showBedName) {
  const [[alert], raisedAlerts] = [group, group.filter(isRaised)];
  const item = {
    key,
    phase: alert.state,
    bed: alert.bed,
    showBedName,
    statusClass: getAlertClass(alert),
    priority: getPriority(alert),
    title: formatAlertTitle(alert) + (raisedAlerts.length > 1 ? ` ×${raisedAlerts.length}` : ""),
    reason: explainAlert(alert, beds.getBed(alert.bed).status).text,
    onSnooze: canSnooze(alert) && (() => promptForSnooze(alert)),
  };
  if (!isRaised(alert)) return { ...item, note: formatAcknowledgement(alert) };
  const time = formatTime(alert.since);
  const soundings = raisedAlerts.map(identifySounding); // As rendered, not as at the click.
  const onClick = () => soundings.map((sounding) => connection.request({ type: "acknowledge", ...sounding }));
  const note = showBedName ? time : translate(alert.reminder ? "attention.again" : "attention.since", { time });
  return { ...item, note, action: { label: translate("attention.acknowledge"), onClick } };
}

// A bed's input can be down without an alert, as at the end of an input file.
// Beds with the `cut_off` problem are skipped, because the server notice covers them.
function buildFaultItems(showBedName) {
  const isAlreadyReported = (bed) =>
    bed.hasProblem("cut_off") ||
    bed.alerts.some((alert) => alert.kind !== "distress" && !alert.test && alert.deaf !== false);
  return beds.all
    .filter((bed) => bed.isInputDown && !isAlreadyReported(bed))
    .map((bed) => ({
      ...getStateSummary(bed),
      key: bed.name,
      bed: bed.name,
      showBedName,
      note: getTexts(explainStatus(bed.status)).join(" "),
    }));
}

function buildModeItems({ name, status }, showBedName) {
  return Object.keys(REQUEST_TYPE_BY_MODE)
    .filter((mode) => status?.[`${mode}_until`])
    .map((mode) => ({
      key: `${name}\n${mode}`,
      phase: mode,
      bed: name,
      showBedName,
      statusClass: "mode",
      title: translate(`attention.${mode}`, { time: formatTime(status[`${mode}_until`]) }),
      note: showBedName ? "" : translate(`attention.${mode}_effect`),
      action: {
        label: translate("attention.end"), // The full label does not fit beside the time on a phone.
        ariaLabel: translate(`attention.end_${mode}`),
        onClick: () => connection.request({ type: REQUEST_TYPE_BY_MODE[mode], bed: name, seconds: 0 }),
      },
    }));
}

function buildSnoozeItems({ name, snoozes }, showBedName) {
  return snoozes.map(({ cause, until, by }) => ({
    key: `${name}\nsnooze\n${cause}`,
    phase: "snoozed",
    bed: name,
    showBedName,
    statusClass: "mode",
    title: translate("snooze.strip", { cause: formatAlertTitle({ kind: "distress", cause }) }),
    note: joinParts(translate("snooze.until_time", { time: formatTime(until) }), formatSnoozeAuthor({ by })),
    action: {
      label: translate("attention.end"),
      ariaLabel: translate("snooze.end"),
      onClick: () => connection.request({ type: "snooze", bed: name, cause, seconds: 0 }),
    },
  }));
}

const alertList = new StableList($("alerts"), createRow, updateRow);
const modeList = new StableList($("modes"), createRow, updateRow);

// Acknowledging an ended alert removes its row, so show who acknowledged it in a toast.
export function announceAcknowledgement(alert) {
  const wasRaised = beds.getBed(alert.bed)?.alerts.some((known) => known.id === alert.id && isRaised(known));
  const text = `${alert.bed} · ${formatAcknowledgement(alert)}`;
  if (wasRaised && isAnswered(alert)) showToast(text);
  else if (isRaised(alert) && !wasRaised && $("toast").textContent === text) showToast(""); // It sounds again.
}

// Returns how many rows fit beside the page's other parts, with `main` at its minimum height.
function countFittingRows(row) {
  const [main, notices] = [document.querySelector("main"), $("notices")];
  const mainSlack = main.offsetHeight - parseFloat(getComputedStyle(main).minHeight);
  const height = $("alert-panel").offsetHeight + mainSlack - notices.offsetHeight;
  return Math.floor(height / (row.offsetHeight + parseFloat(getComputedStyle(row).marginBottom)));
}

// Waiting alerts have precedence. Acknowledged alerts and modes alternate, so that neither hides all of the other.
function sortRowsByPrecedence() {
  const { true: acknowledgedRows = [], false: waitingRows = [] } = Object.groupBy(
    $("alerts").children,
    (row) => row.dataset.phase === "acknowledged",
  );
  const modeRows = $("modes").children;
  const pairs = Array.from({ length: MAX_SETTLED_ROWS }, (_, index) => [acknowledgedRows[index], modeRows[index]]);
  return [...waitingRows, ...pairs.flat().filter(Boolean)];
}

// Hides the rows that do not fit, so that no row is clipped. Returns how many rows are shown.
function limitVisibleRows() {
  const rows = [...$("alert-rows").querySelectorAll("li")];
  if (!rows.length) return 0;
  const [previousRows, candidates] = [rows.filter((row) => !row.hidden), sortRowsByPrecedence()];
  candidates[0].hidden = false;
  const fittingRows = candidates.slice(0, Math.min(Math.max(countFittingRows(candidates[0]), 1), MAX_VISIBLE_ROWS));
  if (fittingRows.length === rows.length) isExpanded = false;
  const visibleRows = rows.filter((row) => isExpanded || fittingRows.includes(row));
  for (const row of rows) row.toggleAttribute("hidden", !visibleRows.includes(row));
  visibleRows.filter((row, index) => row !== previousRows[index]).forEach(suppressTaps);
  return visibleRows.length;
}

// Call this after the panel's notices are rendered, because the rows get the height that they leave.
export function renderAlertPanel({ bed, isWard }, alerts) {
  const groups = Map.groupBy(alerts, (alert) => `${alert.bed}\n${alert.cause ?? alert.id}`);
  const items = [
    ...[...groups].slice(0, MAX_ROWS).map(([key, group]) => buildAlertItem(key, group, isWard)),
    ...buildFaultItems(isWard),
  ];
  const orderedBeds = beds.all.sort((a, b) => (b === bed) - (a === bed));
  const modes = orderedBeds.flatMap((other) => [...buildModeItems(other, isWard), ...buildSnoozeItems(other, isWard)]);
  alertList.render(items.slice(0, MAX_ROWS));
  modeList.render(modes.slice(0, MAX_ROWS));
  const itemCount = items.length + Math.max(0, groups.size - MAX_ROWS);
  const waitingCount = [...groups.values()].filter(([alert]) => isRaised(alert)).length;
  const counts = { waiting: waitingCount, count: itemCount };
  setText($("alert-count"), waitingCount && itemCount > 1 ? translate("attention.count", counts) : "");
  const hiddenCount = itemCount + modes.length - limitVisibleRows();
  setText($("more-rows"), translate(isExpanded ? "attention.fewer" : "attention.more", { count: hiddenCount }));
  $("more-rows").ariaExpanded = isExpanded;
  setVisibility({ "more-rows": isExpanded || hiddenCount > 0 });
}

$("more-rows").onclick = () => (isExpanded = !isExpanded);
addEventListener("hashchange", () => (isExpanded = false));

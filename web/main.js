// The entry point. Wires together the connection, the bed store, the alarm and the views.

import { Alarm } from "./alarm.js";
import { announceAcknowledgement, popTappedReason, renderAlertPanel } from "./alert-panel.js";
import { formatAlertTitle, getHeaderSummary } from "./bed-status.js";
import { beds, getAlertCategory, getPriority, isRaised } from "./beds.js";
import { connection } from "./connection.js";
import { $, setText, setVisibility, showToast } from "./dom.js";
import { dropDrafts } from "./feedback.js";
import { restoreLostFocus } from "./focus.js";
import { formatQuantity } from "./format.js";
import { clearHistory, renderHistory, scheduleHistoryRefresh } from "./history-view.js";
import { selectLanguage, translate } from "./i18n.js";
import { reconnectCapture, renameCaptureBed, renderMicrophone, stopCapture, suppressOwnBurst } from "./microphone-view.js";
import { renderNow, scrollToReason } from "./now-view.js";
import { explainStatus, getTexts, renderTechnicalDetail } from "./reasons.js";
import { buildRouteHash, getRoute, redirectRenamedBed } from "./router.js";
import { clearSettings, loadSettings, refreshStaleSettings, settings } from "./settings-store.js";
import { renderSettings } from "./settings-view.js";
import { renderSetupWizard } from "./setup-wizard.js";
import { suppressTaps } from "./stable-layout.js";
import { clearTestResults, handleRouteResult } from "./test-alert.js";
import { canScreenLock } from "./wake-lock.js";
import { renderWard } from "./ward-view.js";

const RENDER_INTERVAL_MS = 200;
const main = document.querySelector("main");
const alarm = new Alarm(updatePage, suppressOwnBurst);
const recordsByBed = new Map();
let renderedRoute = {};
let updatedAt = 0;
let updateTimer = null;

const explainNotice = () => explainStatus({ problems: beds.hello.problems, reason: beds.hello.notice });
const formatNotice = () => getTexts(explainNotice()).join(" ");

function handleMessage(message) {
  if (message.type === "alert") announceAcknowledgement(message);
  beds.handleMessage(message);
  if (message.type === "status" && message.record) handleRecordKey(message.bed, message.record);
  if (message.type === "hello") {
    selectLanguage(message.language);
    clearHistory(); // The patient may have changed while the page was disconnected.
    updatedAt = performance.now(); // Delay the render until the statuses arrive, to avoid a flash of an empty ward.
  }
  if (message.bed === renderedRoute.bed && message.event === "new_patient") clearHistory();
  if (message.bed === renderedRoute.bed && ["alert", "event", "heard", "delivery", "reply"].includes(message.type)) {
    scheduleHistoryRefresh();
  } else if (!renderedRoute.bed && (message.type === "alert" || ["new_patient", "removed"].includes(message.event))) {
    scheduleHistoryRefresh();
  }
  if (["hello", "settings_changed"].includes(message.type)) loadSettings(handleSettingsLoaded);
  if (message.type === "route") handleRouteResult(message);
  // Browsers throttle a hidden tab's timers to once a minute, but do not delay its messages.
  if (performance.now() - updatedAt > RENDER_INTERVAL_MS) updatePage();
  else updateTimer ??= setTimeout(updatePage, RENDER_INTERVAL_MS);
}

// The key also reveals a change of patient that happened while this page was disconnected.
function handleRecordKey(bed, record) {
  const previousRecord = recordsByBed.get(bed) ?? record;
  recordsByBed.set(bed, record);
  if (record === previousRecord) return;
  dropDrafts(previousRecord);
  const dialog = document.querySelector("dialog[open][data-of-record]");
  if (!dialog || bed !== renderedRoute.bed) return;
  dialog.close("");
  showToast(translate("records.form_closed"));
}

function handleSettingsLoaded(previousSettings) {
  redirectRenamedBed(previousSettings.bed, settings.bed);
  renameCaptureBed(previousSettings.bed, settings.bed);
  updatePage();
}

function handleDisconnect() {
  if (connection.state === "signed_out") {
    // A signed-out client must not retain patient data.
    beds.clear();
    clearSettings();
    stopCapture();
    document.querySelector("dialog[open]")?.close();
  }
  reconnectCapture();
  updatePage();
}

function updatePage() {
  clearTimeout(updateTimer);
  [updateTimer, updatedAt] = [null, performance.now()];
  const alerts = beds.alerts;
  const raisedAlerts = alerts.filter(isRaised);
  const causes = raisedAlerts.map((alert) => ({
    kind: getAlertCategory(alert),
    priority: getPriority(alert),
    key: alert.id + alert.time + alert.priority,
  }));
  // A notice can report a broker outage that disconnects all beds, or a lesser fault such as a failing contact.
  const notice = formatNotice();
  const isDisconnected =
    connection.isDown || (notice && (!beds.all.length || beds.all.some((bed) => bed.hasProblem("cut_off"))));
  if (isDisconnected) causes.push({ kind: "lost", priority: "low", key: "connection" });
  else if (notice) causes.push({ kind: "technical", priority: "low", key: "notice" });
  alarm.update(causes);
  const icon = raisedAlerts[0]?.kind === "distress" ? "▲" : "◆";
  const headline = raisedAlerts.length
    ? formatAlertTitle(raisedAlerts[0])
    : connection.isDown
      ? translate(`frame.${connection.state}`)
      : notice;
  document.title = headline ? `${icon} ${headline} · Tonewatch` : "Tonewatch";
  if (!document.hidden) renderPage(getRoute(), alerts, causes.length > 0);
}

function renderPage(route, alerts, isAlarmActive) {
  const { bed, view, step } = route;
  const hasRouteChanged = bed?.name !== renderedRoute.bed || view !== renderedRoute.view || step !== renderedRoute.step;
  if (hasRouteChanged) clearHistory();
  if (bed?.name !== renderedRoute.bed) clearTestResults();
  renderedRoute = { bed: bed?.name, view, step };

  renderNavigation(route);
  renderNotices(isAlarmActive);
  renderMicrophone(route);
  renderAlertPanel(route, alerts);
  renderSetupWizard(route);
  const visibleViewId = connection.state === "signed_out" ? "signed-out" : view === "now" && !bed ? "ward" : view;
  for (const node of main.querySelectorAll(".view")) node.hidden = node.id !== visibleViewId;
  if (view === "settings" && connection.state === "up") refreshStaleSettings(handleSettingsLoaded);
  if (view === "settings") renderSettings(bed);
  else if (view === "history") renderHistory(bed);
  else if (bed) renderNow(bed, beds.hello.labels);
  else renderWard(route.missingBedName);

  if (hasRouteChanged) main.scrollTop = 0;
  const tappedReason = popTappedReason();
  if (tappedReason !== null) scrollToReason(tappedReason);
  if (hasRouteChanged || tappedReason !== null) suppressTaps(main);
  restoreLostFocus();
}

function renderNavigation({ bed, view, isWard }) {
  document.body.classList.toggle("lost", connection.state === "lost");
  document.body.classList.toggle("viewer", beds.hello.role === "view");
  setText($("title"), bed?.name ?? (beds.all.length ? translate("frame.ward") : "Tonewatch"));
  const connectionSummary = {
    title: translate(`frame.${connection.state}`),
    statusClass: connection.isDown ? "technical" : "",
  };
  const { title, statusClass } = bed && connection.state === "up" ? getHeaderSummary(bed) : connectionSummary;
  setText($("state"), title);
  $("state").className = `pill ${statusClass}`;
  setVisibility({ "back-to-ward": isWard && bed, "view-only": beds.hello.role === "view" });
  $("back-to-ward").href = buildRouteHash(null, view === "history" ? view : "now"); // Back to the handover.
  setText($("first-tab"), translate(bed ? "frame.now" : "frame.beds"));
  for (const tab of document.querySelectorAll("nav a")) {
    tab.href = buildRouteHash(bed?.name, tab.dataset.view);
    tab.hidden = connection.state === "signed_out" || (!beds.all.length && tab.dataset.view === "history");
    tab.setAttribute("aria-current", tab.dataset.view === view && "page");
  }
}

function renderNotices(isAlarmActive) {
  const hasNoBeds = beds.hello.type && !beds.all.length;
  const notice =
    formatNotice() || (hasNoBeds ? translate(beds.hello.station ? "ward.no_monitor" : "ward.no_sender") : "");
  setText($("notice"), notice);
  renderTechnicalDetail($("notice-detail"), explainNotice());
  const time = formatQuantity(alarm.silenceRemainingSeconds, "second", "short");
  setText(
    $("silence"),
    alarm.silenceRemainingSeconds ? translate("attention.silenced", { time }) : translate("attention.silence"),
  );
  setVisibility({
    notice,
    "connection-lost": connection.state === "lost",
    "enable-sound": !alarm.enabled,
    silence: alarm.enabled && isAlarmActive,
    "screen-lock": canScreenLock(),
  });
}

$("silence").onclick = () => alarm.toggleSilence();
// The delay lets a tapped link change the route first.
$("alert-panel").addEventListener("click", () => setTimeout(updatePage));
addEventListener("resize", updatePage);
addEventListener("hashchange", () => {
  document.querySelector("dialog[open]")?.close(); // The dialog belongs to the previous route.
  updatePage();
});
document.addEventListener("visibilitychange", updatePage);
connection.open(handleMessage, handleDisconnect);
setInterval(() => updateTimer ?? updatePage(), 500);
updatePage();

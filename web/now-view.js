// The Now view: one bed's status, its current sound and its latest sound.

import {
  formatAcknowledgement,
  formatAlertTitle,
  formatCurrentSound,
  formatSnooze,
  formatSnoozeAuthor,
  getBedSummary,
} from "./bed-status.js";
import { identifySounding, isRaised } from "./beds.js";
import { connection } from "./connection.js";
import { $, createElement, setParagraphs, setText, setVisibility } from "./dom.js";
import { formatAlertSummary, promptForVerdict } from "./feedback.js";
import { formatDuration, formatInteger, formatPercent, formatTime, formatTimeAgo } from "./format.js";
import { getMessage, translate } from "./i18n.js";
import { explainAlert, explainStatus, getTexts, renderTechnicalDetail } from "./reasons.js";
import { getRoute } from "./router.js";
import { formatHours, formatResumeTime, formatScheduleClock } from "./schedule-clock.js";
import { canSnooze, promptForSnooze } from "./snooze.js";
import { showDialog } from "./stable-layout.js";
import { renderTrace } from "./trace.js";

let wasDistressShown = false;

// Scrolls to the paragraph that starts with `reason`, or to the top if there is none.
export function scrollToReason(reason) {
  const paragraph = [...$("reasons").children].find(({ textContent }) => textContent.startsWith(reason));
  $("summary").scrollIntoView();
  paragraph?.scrollIntoView({ block: "nearest" });
}

export function renderNow(bed, labels) {
  const isConnected = connection.state === "up";
  const summary = isConnected ? getBedSummary(bed) : { title: translate("needs.unknown"), statusClass: "" };
  $("summary").className = `card ${summary.statusClass}`;
  setText($("headline"), summary.title);
  setParagraphs($("reasons"), isConnected ? buildReasonLines(bed) : [translate("now.stale")]);
  const explanations = [...bed.alerts.map((alert) => explainAlert(alert, bed.status)), ...explainStatus(bed.status)];
  renderTechnicalDetail($("reason-detail"), isConnected ? explanations : []);
  const snoozableAlert = bed.alerts.find(canSnooze);
  if (snoozableAlert) setText($("snooze"), formatSnoozeLabel(snoozableAlert, summary.title));
  $("snooze").onclick = () => promptForSnooze(snoozableAlert);
  setVisibility({
    snooze: snoozableAlert,
    "accept-microphone": bed.hasProblem("microphone_changed"),
    "acknowledge-all": bed.alerts.filter(isRaised).length > 1,
  });

  const soundings = bed.alerts.filter(isRaised).map(identifySounding); // As rendered, not as at the click.
  $("acknowledge-all").onclick = () => soundings.map((item) => connection.request({ type: "acknowledge", ...item }));

  renderVerdictPrompt(bed);

  const currentEstimate = isConnected ? bed.currentEstimate : null;
  const isPaused = isConnected && bed.status?.state === "paused";
  setText($("emotion"), isPaused ? translate("needs.paused") : formatCurrentSound(currentEstimate ? bed : {}));
  renderTrace(bed, bed.getMonitorTimeMs());
  renderLastHeard(bed);
  // The scores of the latest seconds can disagree with an alert, so they are folded when it appears.
  if (bed.distressAlert && !wasDistressShown) $("detail").open = false;
  wasDistressShown = Boolean(bed.distressAlert);
  renderDetail(currentEstimate, labels);
}

// The label names the cause unless `headline` does, so that it cannot be taken for a snooze of a scream.
function formatSnoozeLabel(alert, headline) {
  const [label, cause] = [translate(isRaised(alert) ? "snooze.acknowledge" : "snooze.start"), formatAlertTitle(alert)];
  return cause === headline ? label : `${label}: ${cause}`;
}

function renderVerdictPrompt({ name, status }) {
  setVisibility({ "verdict-prompt": status?.awaiting_verdict });
  if (!status?.awaiting_verdict) return;
  const alert = { ...status.awaiting_verdict, bed: name, kind: "distress" };
  setParagraphs($("verdict-prompt-alert"), [formatAlertSummary(alert), formatAcknowledgement(alert)]);
  $("open-verdict").onclick = () => promptForVerdict(alert);
}

function buildReasonLines(bed) {
  const alertLines = bed.alerts.map(
    (alert) => explainAlert(alert, bed.status).text + (isRaised(alert) ? "" : ` ${formatAcknowledgement(alert)}.`),
  );
  const statusLines = getTexts(explainStatus(bed.status)).filter(
    (sentence) => !alertLines.some((line) => line.startsWith(sentence)),
  );
  const mode = ["paused", "visitors"].find((candidate) => bed.status?.[`${candidate}_until`]);
  const lines = [
    bed.isInputDown && translate("now.deaf"),
    ...new Set(alertLines),
    ...statusLines,
    ...bed.snoozes.map((snooze) => `${[formatSnooze(snooze), formatSnoozeAuthor(snooze)].filter(Boolean).join(". ")}.`),
    ...describeOffHours(bed.status?.monitoring),
    mode && `${translate(`attention.${mode}_effect`)}.`,
    describeHeldBack(bed.status?.held_back),
  ];
  const isListeningNormally = !bed.isInputDown && !mode && !bed.status?.monitoring?.resumes;
  return [!alertLines.length && isListeningNormally && translate("now.no_alerts"), ...lines].filter(Boolean);
}

function describeHeldBack(episode) {
  if (!episode) return undefined;
  const values = { time: formatTime(episode.since), what: formatAlertTitle({ kind: "distress", cause: episode.cause }) };
  return translate(episode.ongoing ? "now.holding_back" : "now.held_back", values);
}

function describeOffHours(schedule) {
  if (!schedule?.resumes) return [];
  const values = { hours: formatHours(schedule.hours), time: formatResumeTime(schedule) };
  return [translate("now.off_hours", values), formatScheduleClock(schedule)];
}

function renderLastHeard({ lastHeard }) {
  if (!lastHeard) {
    setText($("last-sound"), translate("now.nothing_heard"));
    return setText($("last-sound-time"), "");
  }
  const ageSeconds = (Date.now() - lastHeard.timeMs) / 1000;
  setText($("last-sound"), getMessage("page_heard", lastHeard.what) ?? translate("heard.voice"));
  setText(
    $("last-sound-time"),
    ageSeconds < 60
      ? translate("now.just_now")
      : translate("now.heard_when", { ago: formatTimeAgo(ageSeconds), time: formatTime(lastHeard.timeMs) }),
  );
}

function renderDetail(currentEstimate, labels) {
  if ($("probabilities").childElementCount !== 3 * labels.length) {
    const createRow = (name) => [
      createElement("label", { htmlFor: `p-${name}` }),
      createElement("meter", { id: `p-${name}`, className: name }),
      createElement("span"),
    ];
    $("probabilities").replaceChildren(...labels.flatMap(createRow));
  }
  for (const meter of $("probabilities").querySelectorAll("meter")) {
    setText(meter.previousElementSibling, getMessage("tones", meter.className) ?? meter.className);
    renderMeter(meter, currentEstimate?.probabilities?.[meter.className]);
  }
  renderMeter($("distress"), currentEstimate?.distress);
  if (!currentEstimate) return setText($("explanation"), translate("sounds.none"));
  const description =
    getMessage("page_meanings", currentEstimate.tone) ??
    translate("meanings.speech", { confidence: formatPercent(currentEstimate.confidence) });
  setText(
    $("explanation"),
    `${description} ${translate("meanings.level", { level: formatInteger(currentEstimate.level_db) })}`,
  );
}

function renderMeter(meter, value) {
  meter.value = value ?? 0;
  setText(meter.nextElementSibling, formatPercent(value));
}

async function promptAndStartMode(type) {
  const bed = getRoute().bed.name;
  setText($("mode-title"), translate(`now.${type}`));
  setText($("mode-effect"), translate(`now.${type}_effect`));
  for (const button of $("mode-durations").children) {
    if (button.value) setText(button, formatDuration(Number(button.value), "short"));
  }
  const seconds = Number(await showDialog($("mode-dialog")));
  if (seconds) connection.request({ type, bed, seconds });
}

$("pause").onclick = () => promptAndStartMode("pause");
$("visitors").onclick = () => promptAndStartMode("visitors");
$("accept-microphone").onclick = () => connection.request({ type: "accept_microphone", bed: getRoute().bed.name });
$("detail").open = matchMedia("(min-width: 48rem)").matches;

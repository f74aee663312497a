// Short status labels, shared by the ward tiles, the Now view and the alert panel.

import { ALERT_RANK_COUNT, getAlertClass, getAlertRank, isRaised } from "./beds.js";
import { formatTime } from "./format.js";
import { getMessage, translate } from "./i18n.js";

// These rank after the alert ranks of getAlertRank.
const STATES_BY_RANK = ["lost", "fault", "ended", "paused", "visitors", "off_hours", "starting", "listening"];
const STATUS_CLASSES = {
  lost: "technical",
  fault: "technical",
  ended: "technical",
  paused: "mode",
  visitors: "mode",
  off_hours: "mode",
  listening: "ok",
};

const CALM_TONES = ["neutral", "calm", "happy", "surprised", "unsure"];

export function formatAlertTitle(alert) {
  if (alert.kind === "distress") return getMessage("page_needs", alert.cause) ?? translate("needs.distress");
  if (alert.test) return translate("needs.test");
  if (alert.cause?.startsWith("monitor_")) return translate("needs.lost");
  return translate(alert.deaf === false ? "needs.technical" : "needs.fault");
}

// Names the device that acknowledged `alert`. For an unnamed device, `by` is a fixed English phrase.
export function formatAcknowledgement(alert) {
  const deviceName = alert.last_by ?? alert.by;
  if (!deviceName) return translate("attention.acknowledged");
  return getMessage("page_unnamed", deviceName) ?? translate("attention.acknowledged_by", { name: deviceName });
}

export const formatSnooze = ({ cause, until }) =>
  translate("snooze.until", { cause: formatAlertTitle({ kind: "distress", cause }), time: formatTime(until) });

export const formatSnoozeAuthor = ({ by }) =>
  by ? translate("snooze.by", { name: getMessage("actors", by) ?? by }) : "";

function getStateCode({ status }) {
  if (status?.lost) return "lost";
  if (status?.state === "listening" && status.visitors_until) return "visitors";
  return STATES_BY_RANK.includes(status?.state) ? status.state : "starting";
}

// Summarizes the listening state of `bed`. A lower `rank` has a higher priority.
export function getStateSummary(bed) {
  const code = getStateCode(bed);
  return {
    title: translate(`needs.${code}`),
    statusClass: STATUS_CLASSES[code] ?? "",
    rank: ALERT_RANK_COUNT + STATES_BY_RANK.indexOf(code),
  };
}

// Summarizes the highest-priority alert of `bed`, or its state if it has no alert.
// An input that is down takes precedence over a test alert or an acknowledged alert.
export function getBedSummary(bed) {
  const [alert] = bed.alerts;
  if (!alert) return getStateSummary(bed);
  if (bed.isInputDown && (alert.test || !isRaised(alert))) {
    return { ...getStateSummary(bed), rank: getAlertRank(alert) };
  }
  return { title: formatAlertTitle(alert), statusClass: getAlertClass(alert), rank: getAlertRank(alert), alert };
}

// The header's summary of `bed`. A fault has its alert's colour, and it is never the green "Listening" while a distress alert is open.
export function getHeaderSummary(bed) {
  const [summary, alert] = [getStateSummary(bed), bed.distressAlert];
  if (alert && summary.statusClass === "ok") {
    return { title: formatAlertTitle(alert), statusClass: getAlertClass(alert) };
  }
  const fault = bed.isInputDown && bed.alerts.find(({ kind, test }) => kind !== "distress" && !test);
  return fault ? { ...summary, statusClass: getAlertClass(fault) } : summary;
}

// Emotion labels stay in lower case, as in the protocol, for programs that read #emotion.
// An alert rests on more sound than one estimate does, so beside an alert no label suggests that all is well.
export function formatCurrentSound({ currentEstimate, distressAlert }) {
  if (!currentEstimate) return translate("sounds.none");
  if (distressAlert && CALM_TONES.includes(currentEstimate.tone)) return translate("sounds.speech");
  if (distressAlert && currentEstimate.tone === "quiet") return translate("sounds.no_voice");
  const label =
    getMessage("page_sounds", currentEstimate.tone) ??
    getMessage("tones", currentEstimate.tone) ??
    currentEstimate.tone;
  return currentEstimate.tone === currentEstimate.emotion ? label.toLowerCase() : label;
}

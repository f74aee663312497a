// The Settings view.

import { beds, isRaised } from "./beds.js";
import { renderBedsideSettings } from "./bedside-view.js";
import { renderCameras } from "./cameras-view.js";
import { connection } from "./connection.js";
import { promptForConsent, renderConsent } from "./consent.js";
import { renderContactsAndDevices } from "./contacts-devices-view.js";
import { $, setText, setVisibility, showToast } from "./dom.js";
import { formatTime } from "./format.js";
import { getMessage, translate } from "./i18n.js";
import { renderMonitors } from "./monitors-view.js";
import { explainAlert } from "./reasons.js";
import { getRoute } from "./router.js";
import { renderRules } from "./rules-view.js";
import { settings } from "./settings-store.js";
import { showDialog, suppressTaps } from "./stable-layout.js";
import { runTestAlert } from "./test-alert.js";

export function renderSettings(bed) {
  setVisibility({ "bed-settings": bed, sender: beds.hello.ingest, "view-only-note": beds.hello.role === "view" });
  const { name, version } = beds.hello;
  setText($("version"), version ? translate("settings.version", { version }) : "");
  renderMonitors(bed);
  setText($("signed-in"), name ? translate("settings.signed_in", { name }) : translate("settings.unnamed"));
  renderContactsAndDevices();
  renderCameras();
  setVisibility({ "station-settings-note": beds.hello.station, "restart-wizard": bed && !beds.hello.station });
  if (!bed) return;
  renderBedsideSettings(bed);
  renderRules(bed);
  renderConsent(bed);
  const { lost, source, voice } = bed.status ?? {};
  const hasNoSender =
    source === "network" && bed.name !== settings.bed && (bed.isInputDown || bed.hasProblem("source"));
  setVisibility({
    voice,
    "erase-earlier": bed.status && !lost,
    "remove-bed": lost || hasNoSender || source === "none",
  });
  if (voice) renderVoiceCalibration(voice);
}

function renderVoiceCalibration({ progress, refused, learnt }) {
  const isLearning = progress !== null;
  const statusText = getMessage("voice", isLearning ? "learning" : (refused ?? (learnt ? "learnt" : "unknown"))) ?? "";
  if ($("voice-text").textContent !== statusText) suppressTaps($("settings")); // The buttons move when the status changes.
  setText($("voice-text"), statusText);
  $("voice-progress").value = progress ?? 0;
  setVisibility({
    "voice-progress": isLearning,
    "cancel-learning": isLearning,
    "learn-voice": !isLearning,
    "forget-voice": !isLearning && learnt,
  });
}

// Capture `bed` and its raised alerts before the dialog opens, because both can change while it is open.
async function confirmAndEndRecord(bed, type, dialog) {
  const raisedAlerts = bed.alerts.filter((alert) => alert.kind === "distress" && isRaised(alert));
  const [warning, eraseCheckbox] = [dialog.querySelector(".banner"), dialog.querySelector("input")];
  const alertLines = raisedAlerts.slice(-3).map((alert) => `${formatTime(alert.since)}: ${explainAlert(alert).text}`);
  warning.textContent = translate("records.unanswered", { alerts: alertLines.join(" ") });
  warning.hidden = !raisedAlerts.length;
  eraseCheckbox.checked = false;
  eraseCheckbox.parentElement.hidden = Boolean(bed.status?.lost);
  const { record } = bed;
  if (!(await showDialog(dialog))) return false;
  return connection.request({
    type,
    bed: bed.name,
    record,
    erase: eraseCheckbox.checked,
    seen: raisedAlerts.map((alert) => alert.id),
  });
}

const clickHandlers = {
  "test-alert": runTestAlert,
  "edit-consent": promptForConsent,
  "learn-voice": (bed) => connection.request({ type: "learn_voice", bed: bed.name }),
  "cancel-learning": (bed) => connection.request({ type: "cancel_learning", bed: bed.name }),
  "forget-voice": (bed) => connection.request({ type: "forget_voice", bed: bed.name }),
  async "new-patient"(bed) {
    if (await confirmAndEndRecord(bed, "new_patient", $("patient-dialog"))) showToast(translate("records.new_done"));
  },
  async "remove-bed"(bed) {
    if (await confirmAndEndRecord(bed, "remove_bed", $("remove-dialog"))) location.hash = "";
  },
  async "erase-earlier"(bed) {
    if (!(await showDialog($("earlier-dialog")))) return;
    if (await connection.request({ type: "erase_earlier", bed: bed.name })) {
      showToast(translate("records.earlier_done"));
    }
  },
};
for (const [id, handler] of Object.entries(clickHandlers)) $(id).onclick = () => handler(getRoute().bed);

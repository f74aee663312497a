// The name and microphone settings of the monitor's local bed, and the input level meter of any bed.

import { connection } from "./connection.js";
import { $, createElement, setParagraphs, setVisibility, showToast } from "./dom.js";
import { translate } from "./i18n.js";
import { explainProblem, explainStatus } from "./reasons.js";
import { isSettingLocked, settings } from "./settings-store.js";
import { showDialog } from "./stable-layout.js";

const RECENT_SOUND_MS = 10e3;

export function renderBedsideSettings(bed) {
  const isLocalBed = bed.name === settings.bed;
  const isNetworkSource = bed.status?.source === "network";
  const isCameraSource = bed.status?.source === "stream";
  const hasMicrophone = isLocalBed && settings.has_microphone && !isCameraSource;
  setVisibility({
    "use-camera": settings.inputs && !isCameraSource && !(isLocalBed && isSettingLocked("input")),
    rename: isLocalBed && !isSettingLocked("bed"),
    "choose-microphone": hasMicrophone && !isSettingLocked("device"),
  });
  setParagraphs(
    $("bedside-info"),
    [
      hasMicrophone &&
        !isNetworkSource &&
        translate("bedside.microphone", { name: settings.device ?? translate("bedside.default") }),
      isCameraSource && translate("cameras.in_use"),
      isNetworkSource && settings.rules && translate(isLocalBed ? "bedside.stand_in" : "bedside.sender"),
      isLocalBed && isSettingLocked("bed") && translate("bedside.name_fixed"),
      hasMicrophone && isSettingLocked("device") && translate("bedside.microphone_fixed"),
    ].filter(Boolean),
  );
  $("input-level").value = bed.currentEstimate?.level_db ?? $("input-level").min;
  const hasRecentSound = bed.currentEstimate && Date.now() - bed.lastHeard?.timeMs < RECENT_SOUND_MS;
  // The first problem is the most serious. Later ones, such as a failing contact, are not about the input.
  const clipping = bed.hasProblem("clipping") && explainProblem({ code: "clipping" });
  const inputProblem = bed.isInputDown ? explainStatus(bed.status)[0] : clipping;
  const isSuspended = ["paused", "off_hours"].includes(bed.status?.state);
  const messageKey = isSuspended ? `needs.${bed.status.state}` : hasRecentSound ? "bedside.heard" : "bedside.speak";
  setParagraphs($("input-status"), [inputProblem ? inputProblem.text : translate(messageKey)]);
}

async function saveMonitorSettings(values) {
  if (await connection.request({ type: "set_monitor", values })) showToast(translate("feedback.saved"));
}

$("rename").onclick = async () => {
  $("new-name").value = settings.bed;
  if ((await showDialog($("rename-dialog"))) && $("new-name").value !== settings.bed) {
    await saveMonitorSettings({ bed: $("new-name").value });
  }
};

$("choose-microphone").onclick = async () => {
  showToast(translate("bedside.looking"));
  const deviceNames = (await connection.request({ type: "list_microphones" }))?.values.microphones;
  if (!deviceNames) return;
  showToast(deviceNames.length ? "" : translate("bedside.none"));
  if (!deviceNames.length) return;
  const options = [...new Set([...deviceNames, settings.device].filter(Boolean))].map((name) =>
    createElement("option", { value: name }, name),
  );
  $("new-microphone").replaceChildren(createElement("option", { value: "" }, translate("bedside.default")), ...options);
  $("new-microphone").value = settings.device ?? "";
  if (!(await showDialog($("device-dialog")))) return;
  const device = $("new-microphone").value || null;
  if (device !== settings.device) await saveMonitorSettings({ device });
};

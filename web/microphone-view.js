// The controls and status of this device's microphone capture.

import { beds } from "./beds.js";
import { MicrophoneCapture } from "./capture.js";
import { $, setText, setVisibility, showToast } from "./dom.js";
import { getMessage, translate } from "./i18n.js";
import { formatRequestError } from "./reasons.js";
import { buildRouteHash, getRoute } from "./router.js";
import { showDialog } from "./stable-layout.js";

const STORAGE_KEY = "microphone-bed"; // Set while this browser is a bed's microphone, so that it outlasts a reload.
let capture = null;

export const reconnectCapture = () => capture?.reconnect();
export const suppressOwnBurst = (cause) => capture?.suppressBurst(cause);

export function stopCapture() {
  capture?.stop();
  localStorage.removeItem(STORAGE_KEY);
}

export function renameCaptureBed(oldName, newName) {
  if (!capture || !newName || capture.bed !== oldName) return;
  capture.bed = newName;
  if (capture.isRunning) localStorage.setItem(STORAGE_KEY, newName);
}

// Returns the bed whose capture ended when this page was reloaded or closed, unless it has another input by now.
function findInterruptedBed() {
  const bed = capture ? undefined : beds.getBed(localStorage.getItem(STORAGE_KEY));
  return bed?.hasProblem("source") ? bed : undefined;
}

export function renderMicrophone({ bed, view, step }) {
  const captureBed = beds.getBed(capture?.bed);
  // The monitor's local microphone recovered while this device was disconnected.
  if (
    capture?.state === "reconnecting" &&
    capture.error &&
    captureBed?.currentEstimate &&
    captureBed.status.source === "microphone"
  ) {
    capture.stop("refused");
  }
  const interruptedBed = findInterruptedBed();
  const state = interruptedBed ? "interrupted" : (capture?.state ?? "off");
  const reason = capture?.error && (formatRequestError(capture.error) ?? capture.error.reason);
  const statusText = translate(`microphone.${state}`, { bed: capture?.bed ?? interruptedBed?.name, reason });
  const hasFailed = ["unplugged", "refused", "interrupted"].includes(state);
  setText($("retry-microphone"), translate(interruptedBed ? "microphone.restart" : "microphone.again"));
  setText($("capture-note"), `${statusText} ${translate("microphone.keep_open")}`);
  setText($("capture-status"), statusText);
  setText($("microphone-error-text"), statusText);
  setText($("microphone"), translate(capture?.isRunning ? "microphone.stop" : "microphone.use"));
  for (const id of ["microphone", "start-microphone"]) $(id).ariaDisabled = state === "asking"; // It keeps the focus.
  const isRemoteSource = ["network", "stream"].includes(bed?.status?.source);
  const hasNoInput = bed ? bed.hasProblem("source") && !isRemoteSource : !beds.all.length;
  const canOffer = beds.hello.ingest && !capture?.isRunning && !interruptedBed && (step || !bed?.distressAlert);
  setVisibility({
    "microphone-error": hasFailed || state === "reconnecting",
    "retry-microphone": hasFailed,
    "capture-note": state === "sending",
    "microphone-prompt": canOffer && hasNoInput && (view === "now" || step === "microphone"),
  });
}

// A pause applies to one bed name, and this device may be in the paused bed's room under another name.
function renderPauseWarning() {
  const name = $("microphone-bed").value.trim();
  const pausedBed = beds.getBed(name)?.status?.paused_until ? null : beds.all.find((bed) => bed.status?.paused_until);
  const [checkbox, label] = $("pause-override").children;
  setVisibility({ "pause-override": pausedBed });
  checkbox.disabled = !pausedBed;
  setText(label, translate("microphone.past_pause", { bed: pausedBed?.name }));
}

function suggestBedName() {
  const { bed } = getRoute();
  const source = bed?.status?.source;
  const canReplaceSource = ["network", "none"].includes(source) || (source !== "stream" && bed?.isInputDown);
  return canReplaceSource ? bed.name : (capture?.bed ?? translate("microphone.default_bed"));
}

async function promptAndStartCapture(bedName) {
  if (!isSecureContext) return showToast(translate("microphone.needs_https"));
  if (capture?.state === "asking") return;
  const { step } = getRoute();
  $("microphone-bed").value = bedName;
  $("pause-override").firstElementChild.checked = false;
  renderPauseWarning();
  const isConfirmed = await showDialog($("microphone-dialog"));
  if (capture?.isRunning || capture?.state === "asking") return;
  localStorage.removeItem(STORAGE_KEY);
  capture = isConfirmed ? new MicrophoneCapture($("microphone-bed").value.trim()) : null;
  if (!capture) return;
  try {
    await capture.start();
    if (capture.state === "asking") localStorage.setItem(STORAGE_KEY, capture.bed);
    location.hash = step ? buildRouteHash(capture.bed, "settings", step) : buildRouteHash(capture.bed);
  } catch (error) {
    capture.stop();
    showToast(getMessage("page_microphone_errors", error.name) ?? translate("microphone.unusable"));
  }
}

$("microphone").onclick = () => (capture?.isRunning ? stopCapture() : promptAndStartCapture(suggestBedName()));
$("start-microphone").onclick = () => promptAndStartCapture(suggestBedName());
$("retry-microphone").onclick = () => promptAndStartCapture(capture?.bed ?? localStorage.getItem(STORAGE_KEY));
addEventListener("beforeunload", (event) => capture?.isRunning && event.preventDefault());
$("microphone-bed").oninput = renderPauseWarning;

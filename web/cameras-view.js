// The Settings card for the cameras that are beds' inputs. The monitor returns only their scheme, host and port.

import { connection } from "./connection.js";
import { confirmChange, createActionButton, reopenWithError } from "./controls.js";
import { $, createElement, setText, setVisibility, showToast } from "./dom.js";
import { compareNames } from "./format.js";
import { translate } from "./i18n.js";
import { getRoute } from "./router.js";
import { settings } from "./settings-store.js";
import { renderRows, showDialog } from "./stable-layout.js";

export function renderCameras() {
  const cameras = Object.entries(settings.inputs ?? {}).sort(([a], [b]) => compareNames(a, b));
  renderRows($("camera-list"), cameras, () => cameras.map(createCameraRow));
  setVisibility({ cameras: settings.inputs });
}

function createCameraRow([name, origin]) {
  return [
    createElement("span", {}, createElement("strong", {}, name), createElement("span", { className: "muted" }, origin)),
    createActionButton("settings.change", name, () => promptForCamera(name), "change-camera"),
    createActionButton("cameras.remove", name, () => removeCamera(name)),
  ];
}

const setInput = (name, input) => connection.request({ type: "set_input", name, values: { input } });

async function removeCamera(name) {
  if (await confirmChange("cameras.remove", name)) await setInput(name, null);
}

// The user name and password are percent-encoded into the address, and replace any that it has.
function readCameraUrl() {
  const [url, user, password] = [$("camera-url").value.trim(), $("camera-user").value.trim(), $("camera-password").value];
  if (!user && !password) return url;
  return url.replace(/:\/\/([^/]*@)?/, () => `://${encodeURIComponent(user)}:${encodeURIComponent(password)}@`);
}

async function showCameraForm() {
  if (await showDialog($("camera-dialog"))) {
    if (!(await setInput($("camera-bed").value.trim(), readCameraUrl()))) return reopenWithError(showCameraForm);
    showToast(translate("feedback.saved"));
  }
  $("camera-dialog").firstElementChild.reset(); // No password stays in the DOM.
}

// Without `bedName`, the carer names the bed, and a new name adds one.
function promptForCamera(bedName) {
  setText($("camera-title"), translate(bedName ? "cameras.use" : "cameras.add"));
  Object.assign($("camera-bed"), { value: bedName ?? "", readOnly: Boolean(bedName) });
  return showCameraForm();
}

$("add-camera").onclick = () => promptForCamera();
$("use-camera").onclick = () => promptForCamera(getRoute().bed.name);

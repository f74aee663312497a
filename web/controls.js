// Buttons and dialogs that several cards of the Settings view share.

import { $, createElement, setText, showToast } from "./dom.js";
import { translate } from "./i18n.js";
import { showDialog } from "./stable-layout.js";

// A rebuilt button with the same `action` and `name` inherits the focus.
export function createActionButton(key, name, onclick, action = key) {
  const button = createElement("button", { onclick, ariaLabel: `${translate(key)}: ${name}` }, translate(key));
  button.dataset.focusKey = `${action} ${name}`;
  return button;
}

// `key` is the confirming button's label. The keys of the other texts add `_title` and `_effect` to it.
export function confirmChange(key, name) {
  setText($("confirm-title"), translate(`${key}_title`, { name }));
  setText($("confirm-effect"), translate(`${key}_effect`));
  setText($("confirm"), translate(key));
  return showDialog($("confirm-dialog"));
}

// Reopens a rejected form through `showForm()`. Opening a dialog clears the toast, so the error is restored.
export function reopenWithError(showForm) {
  const errorText = $("toast").textContent;
  const result = showForm();
  showToast(errorText);
  return result;
}

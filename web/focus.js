// Keeps the keyboard focus near a control that has been hidden, disabled or rebuilt.

import { $ } from "./dom.js";

let lastFocused = null;
let ancestors = []; // Those of `lastFocused`, innermost first. A removed node no longer has them.

const isAvailable = (node) => node.getClientRects().length > 0 && !node.disabled;

document.addEventListener("focusin", (event) => {
  if (event.target.closest("dialog")) return; // After a dialog, the focus belongs near its opener.
  lastFocused = event.target;
  ancestors = event.composedPath().filter((node) => node instanceof Element);
});

// Call this after each render. The focus moves to a rebuilt control with the same `data-focus-key`, or else to the
// nearest heading. It never moves to another control, which a repeated key press would activate.
export function restoreLostFocus() {
  if (!lastFocused || document.querySelector("dialog[open]") || isAvailable(lastFocused)) return;
  const { focusKey } = lastFocused.dataset;
  const containers = ancestors.filter((node) => node.matches("section, .view"));
  const rebuilt = focusKey ? document.querySelectorAll(`[data-focus-key="${CSS.escape(focusKey)}"]`) : [];
  const headings = containers.flatMap((container) => [...container.querySelectorAll("h2")]);
  const target = [...rebuilt, ...headings, $("title")].find(isAvailable);
  if (target.matches("h2")) target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

// Prevents mistaken taps after layout shifts. Rows keep their order during a touch, and an element that
// has just moved ignores pointer events, because the tap was aimed at what was there before.

import { $, createElement, showToast } from "./dom.js";

const TAP_SUPPRESSION_MS = 700;
const REORDER_DELAY_MS = 1500;
const suppressionTimers = new WeakMap();

const getOpenDialog = () => document.querySelector("dialog[open]");

export function suppressTaps(node) {
  node.classList.add("taps-suppressed");
  clearTimeout(suppressionTimers.get(node));
  suppressionTimers.set(
    node,
    setTimeout(() => node.classList.remove("taps-suppressed"), TAP_SUPPRESSION_MS),
  );
}

// Resolves to the value of the button that closed `dialog`, or to "" for Cancel and Escape.
// The dialog is not modal, so that alerts can be acknowledged while it is open.
export async function showDialog(dialog) {
  if (dialog.open) return "";
  const opener = document.activeElement;
  getOpenDialog()?.close();
  showToast(""); // A toast would cover the dialog's buttons.
  dialog.returnValue = "";
  dialog.show();
  updateInertViews();
  suppressTaps(dialog);
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  updateInertViews();
  if (!getOpenDialog()) opener.focus({ preventScroll: true });
  suppressTaps(document.body);
  return dialog.returnValue;
}

function updateInertViews() {
  for (const node of document.querySelectorAll("main, nav")) node.inert = Boolean(getOpenDialog());
}

addEventListener("keydown", ({ key }) => key === "Escape" && getOpenDialog()?.close());

// Rebuilds `list` only if `source` or the language has changed. `createRows()` returns each row's child nodes.
export function renderRows(list, source, createRows) {
  const key = JSON.stringify([document.documentElement.lang, source]);
  if (list.renderedKey === key) return;
  list.renderedKey = key;
  list.replaceChildren(...createRows().map((nodes) => createElement("li", {}, ...nodes)));
  suppressTaps(list.closest(".view"));
}

// A keyed list that reuses row nodes, and defers reordering for REORDER_DELAY_MS after a touch or a phase change.
export class StableList {
  #rows = new Map();
  #frozenUntil = 0;
  #hasNewRows = false;

  // `createRow()` returns an empty row, and `updateRow(row, item)` renders an item into it.
  constructor(list, createRow, updateRow) {
    Object.assign(this, { list, createRow, updateRow });
    list.addEventListener("pointerdown", () => (this.#frozenUntil = performance.now() + REORDER_DELAY_MS));
  }

  // Each item has a `key`. An item with a button also has a `phase`, which changes when the button does.
  render(items) {
    const focused = this.list.contains(document.activeElement) ? document.activeElement : null;
    const itemsByKey = new Map(items.map((item) => [item.key, item]));
    for (const [key, row] of this.#rows) {
      if (itemsByKey.has(key)) this.#setPhase(row, itemsByKey.get(key).phase);
      else if (row.dataset.phase) this.#setPhase(row, "removed");
    }
    for (const item of items) this.updateRow(this.#rows.get(item.key) ?? this.#addRow(item), item);
    if (performance.now() >= this.#frozenUntil) this.#reorderRows(itemsByKey);
    if (focused) restoreFocus(focused);
  }

  #setPhase(row, phase = "") {
    if (row.dataset.phase === phase) return;
    row.dataset.phase = phase;
    suppressTaps(row);
    // Never extend `frozenUntil` here, or frequent changes would block reordering indefinitely.
    if (performance.now() >= this.#frozenUntil) this.#frozenUntil = performance.now() + REORDER_DELAY_MS;
  }

  #addRow({ key, phase = "" }) {
    const row = this.list.appendChild(this.createRow());
    row.dataset.phase = phase;
    this.#rows.set(key, row);
    this.#hasNewRows = true;
    suppressTaps(row);
    return row;
  }

  #reorderRows(itemsByKey) {
    const previousRows = [...this.list.children];
    for (const [key, row] of this.#rows) {
      if (!itemsByKey.has(key) && this.#rows.delete(key)) row.remove();
    }
    let cursor = this.list.firstChild;
    [...itemsByKey.keys()].forEach((key, index) => {
      const row = this.#rows.get(key);
      if (row === cursor) cursor = cursor.nextSibling;
      else this.list.insertBefore(row, cursor);
      if (row !== previousRows[index]) suppressTaps(row);
    });
    // Scroll to the top, so that a new row is not hidden above the scroll position.
    const scroller = this.list.parentElement;
    if ((this.#hasNewRows || this.list.firstChild !== previousRows[0]) && scroller.scrollTop) {
      scroller.scrollTop = 0;
      suppressTaps(scroller);
    }
    this.#hasNewRows = false;
  }
}

// Never move the focus to another row's button, which a repeated key press would activate.
function restoreFocus(node) {
  const candidates = [node, node.closest("li")?.querySelector("a"), $("title")];
  candidates.find((candidate) => candidate?.getClientRects().length).focus({ preventScroll: true });
}

// Maps each observed element to the elements that shift when its height changes.
const shiftedElements = new Map([
  [$("alerts"), [$("modes"), $("notices")]],
  [$("modes"), [$("notices")]],
  [$("notices"), [$("notices")]],
  [$("alert-panel"), [...document.querySelectorAll("main, dialog")]],
  [$("microphone-prompt"), [document.querySelector("main")]],
  [$("screen-lock"), [...document.querySelectorAll(".view")]],
  [$("wizard-prompt"), [$("now")]],
  [$("input-status"), [$("settings")]],
  [$("summary"), [$("now")]],
  [$("verdict-prompt"), [$("now")]],
]);
const observer = new ResizeObserver((entries) =>
  entries.flatMap(({ target }) => shiftedElements.get(target)).forEach(suppressTaps),
);
for (const node of shiftedElements.keys()) observer.observe(node);

// CSS limits a dialog's height to the space below the alert panel.
new ResizeObserver(() =>
  document.body.style.setProperty("--alert-panel-bottom", `${$("alert-panel").getBoundingClientRect().bottom}px`),
).observe($("alert-panel"));

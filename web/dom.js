// DOM helpers. Text from the monitor is inserted only as text nodes, never as HTML.

let toastTimer;

export const $ = (id) => document.getElementById(id);

export function createElement(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Skip an unchanged `text`, so that screen readers do not announce it again.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function setParagraphs(node, lines) {
  if (node.textContent !== lines.join("")) node.replaceChildren(...lines.map((line) => createElement("p", {}, line)));
}

// `visibilityById` maps element ids to values. An element is hidden if its value is falsy.
export function setVisibility(visibilityById) {
  for (const [id, isVisible] of Object.entries(visibilityById)) $(id).toggleAttribute("hidden", !isVisible);
}

// The display time grows with the length of `text`, to allow for slow readers.
export function showToast(text) {
  $("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").textContent = ""), 2000 + 100 * text.length);
}

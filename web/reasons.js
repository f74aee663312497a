// Explains alerts and faults. An explanation has a carer's `text`, and may have an installer's `detail`.

import { createElement } from "./dom.js";
import { getMessage, translate } from "./i18n.js";

function formatExactDuration(seconds) {
  const [minutes, remainingSeconds] = [Math.floor(Math.round(seconds) / 60), Math.round(seconds) % 60];
  const parts = Object.entries({
    hours: Math.floor(minutes / 60),
    minutes: minutes % 60,
    seconds: minutes < 60 ? remainingSeconds : 0,
  });
  return (
    parts
      .filter(([, count]) => count)
      .map(([unit, count]) => getMessage("units", unit, { count }))
      .join(" ") || getMessage("units", "seconds", { count: 0 })
  );
}

// Returns undefined if `cause` has no account, or if `values` has no `seconds`.
function explainEpisode(cause, values) {
  if (typeof values?.seconds !== "number") return undefined;
  const placeholders = { ...values, duration: formatExactDuration(values.seconds) };
  const text =
    (values.count === 1 ? getMessage("accounts", `${cause}_one`, placeholders) : undefined) ??
    getMessage("accounts", cause, placeholders);
  return text && { text, detail: getMessage("units", "above_room", { ...values, account: text.replace(/\.$/, "") }) };
}

const formatDetailCode = (code) => getMessage("details", code) ?? getMessage("details", "unknown");

// The advice for some faults depends on the bed's kind of input, which `status` gives.
function formatAdvice(code, values, status) {
  const isSilentCamera = status?.source === "stream" && ["dead_input", "faint_input"].includes(code);
  const isPageClosed = status?.sender === "page" && status.source === "network" && code === "source";
  const why = formatDetailCode(isPageClosed ? "page_closed" : values?.detail_code);
  return getMessage("advice", isSilentCamera ? "silent_camera" : code, { ...values, why });
}

// The English `reason` is the fallback for a `code` that only a newer monitor knows.
export function explainProblem({ code, values, reason }, status) {
  const [advice, sentence] = [formatAdvice(code, values, status), getMessage("reasons", code, values) ?? reason];
  return advice ? { text: advice, detail: sentence } : { text: sentence };
}

export const explainAlert = ({ cause, values, reason }, status) =>
  explainEpisode(cause, values) ?? explainProblem({ code: cause, values, reason }, status);

// Returns one explanation per problem, or the English `reason` if `problems` is absent or has an unknown code.
export function explainStatus(status) {
  const explanations = status?.problems?.map((problem) => explainProblem(problem, status));
  if (explanations?.every(({ text }) => text)) return explanations;
  return status?.reason ? [{ text: status.reason }] : [];
}

export const getTexts = (explanations) => explanations.map(({ text }) => text);

// Renders the `detail` of each explanation into the <details> element `node`, which is hidden if there is none.
export function renderTechnicalDetail(node, explanations) {
  const lines = [...new Set(explanations.map(({ detail }) => detail).filter(Boolean))];
  const label = translate("frame.technical_detail");
  node.hidden = !lines.length;
  if (node.textContent === label + lines.join("")) return node;
  if (!node.firstChild) node.append(createElement("summary"), createElement("div")); // Kept, as it may have the focus.
  node.firstChild.textContent = label;
  node.lastChild.replaceChildren(...lines.map((line) => createElement("p", {}, line)));
  return node;
}

// Returns undefined if `code` is not in the catalogue: a newer monitor's error, or one that the page should not cause.
export function formatRequestError({ code, values }) {
  const translatedError = formatDetailCode(values?.detail_code).replace(/^./, (letter) => letter.toLowerCase());
  const error = document.documentElement.lang === "en" ? values?.error : translatedError.replace(/\.$/, "");
  return getMessage("refusals", code, { ...values, error })
    ?.replace(/^./, (letter) => letter.toUpperCase())
    .replace(/[^.?]$/, "$&.");
}

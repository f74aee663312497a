// The resident's reference and consent, which belong to the current record.

import { $, setParagraphs } from "./dom.js";
import { getDraft, getDraftKey, submitForm } from "./feedback.js";
import { formatDate, formatDatetimeLocal } from "./format.js";
import { translate } from "./i18n.js";
import { showDialog } from "./stable-layout.js";

const form = $("consent-dialog").firstElementChild;
const inputs = [...form.querySelectorAll("input")];

export function renderConsent({ status }) {
  const { reference, given_by: name, given_on: date } = status?.consent ?? {};
  const lines = [
    reference && translate("consent.reference_is", { reference }),
    name ? translate("consent.given", { name, date: formatDate(date) }) : translate("consent.missing"),
  ];
  setParagraphs($("consent-status"), lines.filter(Boolean));
}

function requireNameAndDateTogether() {
  const { given_by: name, given_on: date } = form.elements;
  name.required = date.required = Boolean(name.value.trim() || date.value);
}

export async function promptForConsent(bed) {
  if ($("consent-dialog").open) return;
  const [key, target] = [getDraftKey(bed, "consent"), { bed: bed.name, record: bed.record }];
  const values = getDraft(key) ?? bed.status?.consent ?? {};
  for (const input of inputs) input.value = values[input.name] ?? "";
  form.elements.given_on.max = formatDatetimeLocal(bed.getMonitorTimeMs()).slice(0, 10);
  requireNameAndDateTogether();
  const isSubmitted = await showDialog($("consent-dialog"));
  const draft = Object.fromEntries(inputs.map(({ name, value }) => [name, value.trim() || undefined]));
  form.reset(); // No resident's details stay in the DOM.
  if (isSubmitted) await submitForm(key, draft, { type: "set_consent", ...target, ...draft });
}

form.oninput = requireNameAndDateTogether;

// Carer feedback: verdicts on alerts, and reports of missed events. Each belongs to one patient's record.

import { formatAlertTitle } from "./bed-status.js";
import { beds, identifySounding } from "./beds.js";
import { connection } from "./connection.js";
import { $, setText, setVisibility, showToast } from "./dom.js";
import { createRandomHex, formatDatetimeLocal, formatTime } from "./format.js";
import { getMessage, translate } from "./i18n.js";
import { showDialog } from "./stable-layout.js";

const WEEK_MS = 7 * 86400e3;
const drafts = new Map(); // The forms of failed requests, by record and subject, to prefill their dialogs.

export const getDraft = (key) => drafts.get(key);

export const getDraftKey = (bed, subject) => JSON.stringify([bed.record ?? bed.name, subject]);

export function dropDrafts(record) {
  for (const key of drafts.keys()) {
    if (JSON.parse(key)[0] === record) drafts.delete(key);
  }
}

export async function submitForm(key, draft, request) {
  drafts.set(key, draft);
  if (!(await connection.request(request))) return;
  drafts.delete(key);
  showToast(translate("feedback.saved"));
}

// Returns the note in `field`, which is emptied so that no patient's text stays in the DOM.
function popNote(field) {
  const note = field.value.trim() || undefined;
  field.value = "";
  return note;
}

export const formatAlertSummary = (alert) => `${formatAlertTitle(alert)} · ${formatTime(alert.since)}`;

export async function promptForVerdict(alert) {
  if ($("verdict-dialog").open) return;
  const bed = beds.getBed(alert.bed);
  const [key, target] = [getDraftKey(bed, alert.id), { ...identifySounding(alert), record: bed.record }];
  setText($("verdict-alert"), `${alert.bed} · ${formatAlertSummary(alert)}`);
  $("verdict-note").value = (drafts.get(key) ?? alert).note ?? "";
  for (const button of $("verdicts").children) {
    setText(button, getMessage("verdicts", button.value));
    button.setAttribute("aria-current", button.value === alert.verdict);
  }
  const verdict = await showDialog($("verdict-dialog"));
  const note = popNote($("verdict-note"));
  if (verdict) await submitForm(key, { note }, { type: "verdict", ...target, verdict, note });
}

// With `savedEvent`, as { id, timeMs, note }, the dialog corrects or removes that event.
// An event keeps its `id` across retries, so a request whose reply was lost is not logged twice.
export async function promptForMissedEvent(bed, savedEvent) {
  if ($("missed-dialog").open) return;
  const [key, target] = [getDraftKey(bed, savedEvent?.id ?? "missed"), { bed: bed.name, record: bed.record }];
  const nowMs = bed.getMonitorTimeMs();
  const earlier = drafts.get(key) ?? savedEvent;
  const { id = createRandomHex(8), timeMs = nowMs, note = "" } = earlier ?? {};
  const shownTime = formatDatetimeLocal(timeMs);
  Object.assign($("missed-time"), {
    value: shownTime,
    min: formatDatetimeLocal(nowMs - WEEK_MS + 60e3),
    max: formatDatetimeLocal(Math.max(nowMs, timeMs)),
  });
  $("missed-note").value = note;
  setText($("missed-title"), translate(savedEvent ? "feedback.correct_missed" : "feedback.missed"));
  setVisibility({ "remove-missed-event": savedEvent });
  const choice = await showDialog($("missed-dialog"));
  const isTimeEdited = $("missed-time").value !== shownTime;
  const draft = { id, timeMs: isTimeEdited ? Date.parse($("missed-time").value) : timeMs, note: popNote($("missed-note")) };
  const request = { type: "missed_event", ...target, id };
  if (choice === "remove") await submitForm(key, savedEvent, { ...request, remove: true });
  else if (choice) {
    // A first, unedited attempt has no `time`, so it does not depend on this device's clock.
    const time = earlier || isTimeEdited ? new Date(draft.timeMs).toISOString() : undefined;
    await submitForm(key, draft, { ...request, time, note: draft.note });
  } else if (!savedEvent) drafts.delete(key); // Otherwise a later event would inherit its time and id.
}

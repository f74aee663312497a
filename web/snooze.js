// Snoozes one cause on one bed. The same request acknowledges its alert.

import { formatAlertTitle } from "./bed-status.js";
import { beds, identifySounding, isRaised } from "./beds.js";
import { connection } from "./connection.js";
import { $, setText } from "./dom.js";
import { formatDuration } from "./format.js";
import { translate } from "./i18n.js";
import { showDialog } from "./stable-layout.js";

// A monitor of release 0.2, which has no `waits`, cannot snooze. Nor can one that is unreachable.
export function canSnooze(alert) {
  const bed = beds.getBed(alert.bed);
  const isReachable = !bed.status?.lost && !bed.hasProblem("cut_off");
  const isSnoozed = bed.snoozes.some(({ cause }) => cause === alert.cause);
  const isSnoozable = alert.kind === "distress" && !["scream", "smoke_alarm"].includes(alert.cause);
  return isSnoozable && Boolean(alert.waits) && isReachable && !isSnoozed;
}

export async function promptForSnooze(alert) {
  if ($("snooze-dialog").open) return;
  const { bed, cause } = alert;
  const { record } = beds.getBed(bed);
  // The monitor refuses the snooze if the alert sounds again while the dialog is open.
  const sounding = identifySounding(alert);
  setText($("snooze-title"), translate(isRaised(alert) ? "snooze.acknowledge" : "snooze.start"));
  setText($("snooze-alert"), `${bed} · ${formatAlertTitle(alert)}`);
  for (const button of $("snooze-durations").children) {
    if (button.value) setText(button, formatDuration(Number(button.value), "short"));
  }
  const seconds = Number(await showDialog($("snooze-dialog")));
  if (!seconds) return;
  await connection.request({ type: "snooze", bed, cause, seconds, record, ...sounding });
}

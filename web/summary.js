// Opens a printable report on a period that the carer chooses.

import { $, setText, showToast } from "./dom.js";
import { formatDatetimeLocal, getLocaleParameters } from "./format.js";
import { translate } from "./i18n.js";
import { showDialog } from "./stable-layout.js";

export const MAX_REPORT_PERIOD_MS = 31 * 86400e3;
const MAX_RESPONSE_PERIOD_MS = 366 * 86400e3;
const WEEK_SECONDS = 7 * 86400;

// The shift summary of `bed`, or of the ward if `bed` is null.
export const promptForSummaryPeriod = (bed, seconds) =>
  promptAndOpenReport({ path: bed ? "report" : "ward-report", bed, seconds, titleKey: "history.summary" });

export const promptForResponseReport = () =>
  promptAndOpenReport({
    path: "response-report",
    seconds: WEEK_SECONDS,
    titleKey: "history.responses",
    maxPeriodMs: MAX_RESPONSE_PERIOD_MS,
  });

async function promptAndOpenReport({ path, bed, seconds, titleKey, maxPeriodMs = MAX_REPORT_PERIOD_MS }) {
  setText($("summary-title"), translate(titleKey));
  $("summary-from").value = formatDatetimeLocal(Date.now() - seconds * 1000);
  $("summary-from").max = formatDatetimeLocal(Date.now() - 60e3);
  $("summary-to").value = formatDatetimeLocal(Date.now() + 60e3);
  if (!(await showDialog($("summary-dialog")))) return;
  const [from, to] = [new Date($("summary-from").value), new Date($("summary-to").value)];
  if (from >= to) return showToast(translate("export.backwards"));
  if (to - from > maxPeriodMs) return showToast(translate("history.too_long", { days: maxPeriodMs / 86400e3 }));
  const query = new URLSearchParams({
    ...(bed && { bed }),
    from: from.toISOString(),
    to: to.toISOString(),
    ...getLocaleParameters(),
  });
  open(`${path}?${query}`);
}

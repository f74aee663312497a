// Downloads the history of one bed or of the whole ward as a file, in one request per time chunk.

import { beds } from "./beds.js";
import { fetchOk } from "./connection.js";
import { $, createElement, setText, showToast } from "./dom.js";
import { formatDatetimeLocal, getLocaleParameters } from "./format.js";
import { translate } from "./i18n.js";
import { showDialog } from "./stable-layout.js";
import { MAX_REPORT_PERIOD_MS } from "./summary.js";

const DAY_MS = 86400e3;
const BYTE_ORDER_MARK = "\ufeff"; // Without it, Excel does not decode the file as UTF-8.

// Adds the names of unreachable beds to `omittedBeds`.
async function fetchChunks(bed, format, start, end, omittedBeds) {
  const [path, query] = bed ? ["export", { bed }] : ["ward-export", { partial: true }];
  const isSpreadsheet = format === "spreadsheet"; // This format has a row per minute and cannot be concatenated.
  const chunkMs = isSpreadsheet ? Infinity : Math.ceil(DAY_MS / (bed ? 1 : Math.ceil(beds.all.length / 2)));
  const chunks = [];
  let header = "";
  for (let chunkStart = start; chunkStart < end; chunkStart += chunkMs) {
    showToast(translate("export.working"));
    const [from, to] = [chunkStart, Math.min(chunkStart + chunkMs, end)].map((ms) => new Date(ms).toISOString());
    const response = await fetchOk(path, {
      ...query,
      ...getLocaleParameters(),
      format,
      from,
      to,
      continued: chunkStart > start,
    });
    for (const name of JSON.parse(response.headers.get("Tonewatch-Left-Out") ?? "[]")) omittedBeds.add(name);
    const body = await response.text();
    if (format !== "jsonl") header = body.slice(0, body.indexOf("\n") + 1);
    if (body.length > header.length) chunks.push(new Blob([body.slice(header.length)]));
  }
  return header && chunks.length ? [BYTE_ORDER_MARK, header, ...chunks] : chunks;
}

function createFileName(bed, format, period, isIncomplete) {
  const times = period.map((date) => formatDatetimeLocal(date.getTime()).replace("T", "_").replace(":", ""));
  const name = `${bed ?? "ward"}${isIncomplete ? "-incomplete" : ""}-${format === "spreadsheet" ? format : "data"}`;
  return `tonewatch-${name}-${times.join("-to-")}.${format === "jsonl" ? format : "csv"}`;
}

// Exports the whole ward if `bed` is null.
export async function exportHistory(bed, seconds) {
  setText($("export-title"), translate(bed ? "export.title" : "export.ward_title"));
  $("export-from").value = formatDatetimeLocal(Date.now() - seconds * 1000);
  $("export-to").value = formatDatetimeLocal(Date.now() + 60e3);
  const format = await showDialog($("export-dialog"));
  if (!format) return;
  const [from, to] = [new Date($("export-from").value), new Date($("export-to").value)];
  if (from >= to) return showToast(translate("export.backwards"));
  // A station does not know its monitors' retention periods.
  const retentionMs = beds.hello.station ? 366 * DAY_MS : beds.hello.history_seconds * 1000;
  const [start, end] = [Math.max(from, Date.now() - retentionMs - DAY_MS), Math.min(to, Date.now() + DAY_MS)];
  if (format === "spreadsheet" && end - start > MAX_REPORT_PERIOD_MS) return showToast(translate("export.too_long"));
  const omittedBeds = new Set();
  try {
    const chunks = await fetchChunks(bed, format, start, end, omittedBeds);
    const resultText = translate(chunks.length ? "export.done" : "export.empty");
    showToast(omittedBeds.size ? translate("export.left_out", { beds: [...omittedBeds].join(", ") }) : resultText);
    if (!chunks.length) return;
    const href = URL.createObjectURL(new Blob(chunks));
    createElement("a", { href, download: createFileName(bed, format, [from, to], omittedBeds.size > 0) }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60e3);
  } catch (error) {
    showToast(translate("export.failed", { reason: error.message }));
  }
}

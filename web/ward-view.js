// The ward view: one tile per bed, sorted by rank. It serves both a multi-bed monitor and a station.

import { formatAcknowledgement, formatCurrentSound, formatSnooze, getBedSummary } from "./bed-status.js";
import { beds, isRaised } from "./beds.js";
import { connection } from "./connection.js";
import { $, createElement, setText, setVisibility } from "./dom.js";
import { exportHistory } from "./export.js";
import { compareNames, formatInteger, formatTime, getLocaleParameters } from "./format.js";
import { translate } from "./i18n.js";
import { buildRouteHash } from "./router.js";
import { formatResumeTime } from "./schedule-clock.js";
import { StableList } from "./stable-layout.js";
import { promptForResponseReport, promptForSummaryPeriod } from "./summary.js";

const SHIFT_SECONDS = 12 * 3600;

function createTile() {
  const parts = ["name", "status", "note"].map((part) => createElement("span", { className: `tile-${part}` }));
  return createElement("li", {}, createElement("a", {}, ...parts));
}

function formatTileNote(bed, alert) {
  if (alert) {
    return isRaised(alert)
      ? translate("attention.since", { time: formatTime(alert.since) })
      : formatAcknowledgement(alert);
  }
  if (bed.status?.state === "off_hours") {
    return translate("ward.off_hours", { time: formatResumeTime(bed.status.monitoring) });
  }
  if (bed.snoozes.length) return formatSnooze(bed.snoozes[0]);
  return bed.status?.state === "listening" ? formatCurrentSound(bed) : "";
}

function updateTile({ firstChild: tile }, { bed, title, statusClass, alert }) {
  const isConnected = connection.state === "up";
  const className = isConnected ? `tile ${statusClass} ${alert?.state ?? ""}` : "tile";
  if (tile.className !== className) Object.assign(tile, { className, href: buildRouteHash(bed.name) });
  const lines = isConnected
    ? [bed.name, title, formatTileNote(bed, alert)]
    : [bed.name, translate("needs.unknown"), ""];
  lines.forEach((line, index) => setText(tile.children[index], line));
}

const tiles = new StableList($("tiles"), createTile, updateTile);

export function renderWard(missingBedName) {
  const summaries = beds.all.map((bed) => ({ key: bed.name, bed, ...getBedSummary(bed) }));
  tiles.render(summaries.sort((a, b) => a.rank - b.rank || compareNames(a.key, b.key)));
  const affectedBedCount = summaries.filter(({ alert, bed }) => alert || bed.isInputDown).length;
  setText(
    $("ward-count"),
    summaries.length
      ? translate("ward.count", { count: formatInteger(summaries.length), needy: formatInteger(affectedBedCount) })
      : "",
  );
  setText($("bed-not-found"), missingBedName ? translate("ward.gone", { bed: missingBedName }) : "");
  $("ward-summary").href = `ward-report?${new URLSearchParams({ seconds: SHIFT_SECONDS, ...getLocaleParameters() })}`;
  setVisibility({ "bed-not-found": missingBedName && beds.hello.type, "ward-records": summaries.length });
}

$("custom-ward-summary").onclick = () => promptForSummaryPeriod(null, SHIFT_SECONDS);
$("ward-response-report").onclick = promptForResponseReport;
$("ward-export").onclick = () => exportHistory(null, SHIFT_SECONDS);

// The trace of the last minute's sound level: one bar for each second in which the bed was listening.

import { $ } from "./dom.js";

export const TRACE_SECONDS = 60;
const RANGE_DB = 40;
const MAX_FLOOR_DB = -50; // Otherwise a minute of loud sound would be drawn as a quiet one.

// The viewBox is TRACE_SECONDS wide, and runs from -1 to 1 vertically.
export function renderTrace({ levelsBySecond }, nowMs) {
  const firstSecond = Math.floor(nowMs / 1000) - TRACE_SECONDS; // The current second is incomplete.
  const bars = [...levelsBySecond]
    .map(([second, level]) => ({ x: second - firstSecond, ...level }))
    .filter(({ x }) => x >= 0 && x < TRACE_SECONDS);
  const floorDb = Math.min(MAX_FLOOR_DB, ...bars.map(({ levelDb }) => levelDb));
  const formatBar = ({ x, levelDb }) => {
    // The exponent enlarges a quiet room's small changes, so that the trace visibly moves.
    const halfHeight = 0.02 + 0.88 * Math.min(1, (levelDb - floorDb) / RANGE_DB) ** 0.75;
    return `M${x + 0.5} ${-halfHeight.toFixed(2)}V${halfHeight.toFixed(2)}`;
  };
  for (const [id, isVoice] of Object.entries({ "trace-room": false, "trace-voice": true })) {
    const path = bars.filter((bar) => bar.isVoice === isVoice).map(formatBar).join("");
    if ($(id).getAttribute("d") !== path) $(id).setAttribute("d", path);
  }
}

// The time zone and the clock by which a schedule runs. They may differ from this device's.

import { translate } from "./i18n.js";
import { getSettingsAgeMs, settings } from "./settings-store.js";

export const formatHours = (ranges) => ranges.map((range) => range.replace("-", " – ")).join(", ");

// Equal times mean the whole day.
export const toHoursRange = (from, to) => (from === to ? "00:00-24:00" : `${from}-${to}`);

export const formatZoneTime = (timeMs, { utc_offset_seconds: offset }) =>
  new Date(timeMs + 1000 * offset).toISOString().slice(11, 16);

export const formatResumeTime = (schedule) => formatZoneTime(Date.parse(schedule.resumes), schedule);

// `schedule` has the `zone` and `utc_offset_seconds` of a remote bed. By default they are this server's.
export function formatScheduleClock(schedule = settings.clock) {
  if (!settings.clock) return "";
  const timeMs = Date.parse(settings.clock.time) + getSettingsAgeMs();
  const sentence = translate("rules.clock", { time: formatZoneTime(timeMs, schedule), zone: schedule.zone });
  return schedule.is_set === false ? `${sentence} ${translate("rules.clock_unset")}` : sentence;
}

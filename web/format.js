// Time and number formatting in the current locale.

import { locale } from "./i18n.js";

const TIME_OPTIONS = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const TIME_ONLY_RANGE_MS = 18 * 3600e3;
const formatterCache = new Map();

// Intl formatters are cached, because they are slow to construct and the page renders five times a second.
function getFormatter(Formatter, options) {
  const key = JSON.stringify([Formatter.name, locale, options]);
  if (!formatterCache.has(key)) formatterCache.set(key, new Formatter(locale, options));
  return formatterCache.get(key);
}

function toLargestUnit(seconds) {
  if (seconds > 86400) return [seconds / 86400, "day"];
  if (seconds >= 3600) return [seconds / 3600, "hour"];
  return seconds >= 60 ? [seconds / 60, "minute"] : [seconds, "second"];
}

// The query parameters with which the server localizes a report: `zone` and `language`.
export const getLocaleParameters = () => ({
  zone: getFormatter(Intl.DateTimeFormat, {}).resolvedOptions().timeZone,
  language: locale,
});

export const compareNames = new Intl.Collator(undefined, { numeric: true }).compare;

// Includes the date if `time` is at least TIME_ONLY_RANGE_MS from now.
export function formatTime(time) {
  const canOmitDate = Math.abs(new Date(time) - Date.now()) < TIME_ONLY_RANGE_MS;
  return getFormatter(
    Intl.DateTimeFormat,
    canOmitDate ? TIME_OPTIONS : { ...TIME_OPTIONS, day: "numeric", month: "short" },
  ).format(new Date(time));
}

// `date` is an ISO 8601 date without a time.
export const formatDate = (date) =>
  getFormatter(Intl.DateTimeFormat, { dateStyle: "medium" }).format(new Date(`${date}T12:00`));

export const formatInteger = (value) => getFormatter(Intl.NumberFormat, { maximumFractionDigits: 0 }).format(value);

export const formatPercent = (value) =>
  value == null ? "–" : getFormatter(Intl.NumberFormat, { style: "percent" }).format(value);

export const formatQuantity = (value, unit, unitDisplay) =>
  getFormatter(Intl.NumberFormat, { style: "unit", unit, unitDisplay, maximumFractionDigits: 1 }).format(value);

export const formatDuration = (seconds, unitDisplay) => formatQuantity(...toLargestUnit(seconds), unitDisplay);

export function formatTimeAgo(seconds) {
  const [value, unit] = toLargestUnit(seconds);
  return getFormatter(Intl.RelativeTimeFormat, { style: "short" }).format(-Math.floor(value), unit);
}

// Converts the timestamp `ms` to the value of a datetime-local input.
export const formatDatetimeLocal = (ms) =>
  new Date(ms - new Date(ms).getTimezoneOffset() * 60e3).toISOString().slice(0, 16);

export const createRandomHex = (byteCount) =>
  [...crypto.getRandomValues(new Uint8Array(byteCount))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

// A cache of the monitor's settings. It is reloaded on `settings_changed`, whichever client made the change.

import { fetchText } from "./connection.js";

const RETRY_DELAY_MS = 2000;
const MAX_AGE_MS = 10e3;
let latestRequestToken;
let [requestedAt, loadedAt] = [0, 0];

export let settings = {};

export function clearSettings() {
  [settings, latestRequestToken] = [{}, null];
}

// Retries until it succeeds or is superseded. On success, calls `onLoaded(previousSettings)`.
export async function loadSettings(onLoaded) {
  const requestToken = (latestRequestToken = Symbol());
  while (requestToken === latestRequestToken) {
    requestedAt = performance.now();
    const body = await fetchText("settings").catch(() => null);
    if (body && requestToken === latestRequestToken) {
      const previousSettings = settings;
      [settings, loadedAt] = [JSON.parse(body), performance.now()];
      return onLoaded(previousSettings);
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
  }
}

// Duty and coverage change with the time and the beds, without a `settings_changed` message.
export function refreshStaleSettings(onLoaded) {
  if (performance.now() - requestedAt > MAX_AGE_MS) loadSettings(onLoaded);
}

export const getSettingsAgeMs = () => performance.now() - loadedAt;

export const isSettingLocked = (key) => Boolean(settings.fixed?.includes(key));

// As on the monitor, a table whose name differs only in case applies if none matches exactly.
function findName(names, name) {
  return names.find((other) => other === name) ?? names.find((other) => other.toLowerCase() === name.toLowerCase());
}

export function getBedRules(bed) {
  const name = findName(Object.keys(settings.beds ?? {}), bed.name);
  return name === undefined ? settings.rules : settings.beds[name];
}

// A sender may have brought a table's bed since the settings were loaded.
export const getUnusedTables = (bedNames) =>
  (settings.unused_tables ?? []).filter((table) => findName(bedNames, table) === undefined);

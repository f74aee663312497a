// The current state of each bed. Memory use does not grow with the time that the page is open.

import { TRACE_SECONDS } from "./trace.js";

const ESTIMATE_MAX_AGE_MS = 3000;
const BOUT_GAP_MS = 10e3;
// These kinds appear in the History view but not as the last sound, as in the monitor's `status.last_heard`.
const BACKGROUND_BOUT_KINDS = ["snore", "animal"];

// What Last heard shows for the sound that raised an alert, by the alert's cause.
const SOUND_BY_CAUSE = {
  scream: "scream",
  speech: "distressed_speech",
  crying: "cry",
  calling: "call",
  coughing: "cough",
  noise: "noise",
  voice: "voice",
  smoke_alarm: "smoke_alarm",
};

const PRIORITIES = ["high", "medium", "low"];
export const ALERT_RANK_COUNT = 4 * PRIORITIES.length;

// Selects an alert's icon and the pitch of its tone. An unknown `kind` maps to "technical", so that it still sounds.
export const getAlertCategory = (alert) => (alert.kind === "distress" ? "distress" : "technical");

// Selects an alert's colour and the rhythm of its tone.
export const getPriority = (alert) => (PRIORITIES.includes(alert.priority) ? alert.priority : "medium");

export const getAlertClass = (alert) => `${getAlertCategory(alert)} priority-${getPriority(alert)}`;

export const isRaised = (alert) => alert.state === "raised";

// Whether the latest sounding was answered. `alert.acknowledged` is only of the first.
export const isAnswered = (alert) => !isRaised(alert) && Boolean((alert.waits?.at(-1) ?? alert).acknowledged);

// The fields with which a request answers only the sounding that the carer has seen.
export const identifySounding = ({ bed, id, waits, sounding = waits?.length }) => ({ bed, id, sounding });

// A lower rank is more urgent: raised before acknowledged, then by priority, then distress before technical.
export const getAlertRank = (alert) =>
  (isRaised(alert) ? 0 : ALERT_RANK_COUNT / 2) +
  2 * PRIORITIES.indexOf(getPriority(alert)) +
  (alert.kind === "distress" ? 0 : 1);

const compareAlerts = (a, b) => getAlertRank(a) - getAlertRank(b) || Date.parse(a.since) - Date.parse(b.since);

class Bed {
  status = null;
  record; // The key of the patient's record. It is kept while the monitor is lost.
  levelsBySecond = new Map(); // { levelDb, isVoice } for each of the last TRACE_SECONDS on the monitor's clock.
  #lastSound = null; // As { what, timeMs }.
  #lastAlertSound = null; // The same, for the latest sound of a distress alert.
  #alerts = new Map();
  #estimate = null;
  #estimateReceivedAt = 0;
  #boutKindCounts = {};
  #clockOffsetMs = 0;

  constructor(name) {
    this.name = name;
  }

  handleMessage(message) {
    if (message.type === "status") this.#handleStatus(message);
    else if (message.type === "heard") {
      this.#handleBoutEnd(message.what, Date.parse(message.time) + 1000 * message.seconds);
    } else if (message.type === "event") this.#handleEpisodeUpdate(message);
    else if (message.type === "estimate") this.#handleEstimate(message);
    else this.#handleAlert(message);
  }

  clearPatientData() {
    this.#lastSound = this.#lastAlertSound = null;
    this.levelsBySecond.clear();
  }

  // The latest sound, as { what, timeMs }. An alert's cause names the bout that raised it.
  get lastHeard() {
    const [sound, alertSound] = [this.#lastSound, this.#lastAlertSound];
    if (!alertSound || sound?.timeMs > alertSound.timeMs + BOUT_GAP_MS) return sound;
    return { what: alertSound.what, timeMs: Math.max(alertSound.timeMs, sound?.timeMs ?? 0) };
  }

  // The latest estimate, or null if it is stale or the bed is not listening.
  get currentEstimate() {
    return this.status?.state === "listening" && performance.now() - this.#estimateReceivedAt < ESTIMATE_MAX_AGE_MS
      ? this.#estimate
      : null;
  }

  get alerts() {
    return [...this.#alerts.values()].sort(compareAlerts);
  }

  get distressAlert() {
    return this.alerts.find((alert) => alert.kind === "distress");
  }

  get snoozes() {
    return this.status?.snoozes ?? [];
  }

  get isInputDown() {
    return ["fault", "ended"].includes(this.status?.state);
  }

  getMonitorTimeMs() {
    return Date.now() + this.#clockOffsetMs;
  }

  hasProblem(code) {
    return Boolean(this.status?.problems?.some((problem) => problem.code === code));
  }

  #handleStatus(status) {
    const lastHeard = status.last_heard;
    if (lastHeard && lastHeard.time !== this.status?.last_heard?.time) {
      this.#handleBoutEnd(lastHeard.what, Date.parse(lastHeard.time));
    }
    this.status = status;
    this.record = status.record ?? this.record;
  }

  // The monitor's classification of a bout replaces the provisional one from #handleEstimate.
  #handleBoutEnd(what, timeMs) {
    if (BACKGROUND_BOUT_KINDS.includes(what)) return;
    if (!this.currentEstimate || this.currentEstimate.sound === "none" || !this.#lastSound) {
      this.#lastSound = { what, timeMs };
    }
  }

  #handleEpisodeUpdate({ id, values, reason, last_heard }) {
    if (this.#alerts.has(id) && reason) this.#handleAlert({ ...this.#alerts.get(id), values, reason, last_heard });
  }

  #handleAlert(alert) {
    if (alert.state === "cleared") return void this.#alerts.delete(alert.id);
    this.#alerts.set(alert.id, alert);
    const timeMs = Date.parse(alert.last_heard ?? alert.since);
    if (alert.kind === "distress" && timeMs >= (this.#lastAlertSound?.timeMs ?? 0)) {
      this.#lastAlertSound = { what: SOUND_BY_CAUSE[alert.cause], timeMs };
    }
  }

  #recordLevel({ time, level_db, sound }) {
    const second = Math.floor(Date.parse(time) / 1000);
    const { levelDb = -Infinity, isVoice = false } = this.levelsBySecond.get(second) ?? {};
    this.levelsBySecond.set(second, { levelDb: Math.max(levelDb, level_db), isVoice: isVoice || sound !== "none" });
    if (this.levelsBySecond.size > TRACE_SECONDS + 1) this.levelsBySecond.delete(this.levelsBySecond.keys().next().value);
  }

  // Classify a bout by its most frequent kind, so that one outlying estimate does not change the label.
  #handleEstimate(estimate) {
    [this.#estimate, this.#estimateReceivedAt] = [estimate, performance.now()];
    this.#clockOffsetMs = Date.parse(estimate.time) - Date.now();
    if (this.status?.state === "listening") this.#recordLevel(estimate);
    if (estimate.sound === "none") return;
    const what = estimate.sound === "speech" ? "talk" : estimate.tone === "wordless_distress" ? "cry" : "voice";
    if (!this.#lastSound || Date.now() - this.#lastSound.timeMs > BOUT_GAP_MS) this.#boutKindCounts = {};
    this.#boutKindCounts[what] = (this.#boutKindCounts[what] ?? 0) + 1;
    const [[mostFrequent]] = Object.entries(this.#boutKindCounts).sort((a, b) => b[1] - a[1]);
    this.#lastSound = { what: mostFrequent, timeMs: Date.now() };
  }
}

class BedStore {
  hello = {};
  #beds = new Map();

  handleMessage(message) {
    if (message.type === "hello") {
      this.hello = message;
      this.#beds.clear(); // The server sends the full current state after `hello`.
    } else if (message.type === "notice") {
      Object.assign(this.hello, { notice: message.notice, problems: message.problems });
    } else if (message.event === "removed") {
      this.#beds.delete(message.bed);
    } else if (message.event === "new_patient") {
      this.getBed(message.bed)?.clearPatientData();
    } else if (message.type === "heard" || ["episode_grew", "episode_ended"].includes(message.event)) {
      this.getBed(message.bed)?.handleMessage(message);
    } else if (["status", "estimate", "alert"].includes(message.type)) {
      if (!this.#beds.has(message.bed)) this.#beds.set(message.bed, new Bed(message.bed));
      this.getBed(message.bed).handleMessage(message);
    }
  }

  clear() {
    this.hello = {};
    this.#beds.clear();
  }

  getBed(name) {
    return this.#beds.get(name);
  }

  get all() {
    return [...this.#beds.values()];
  }

  // Sorted by rank, and then oldest first.
  get alerts() {
    return this.all.flatMap((bed) => bed.alerts).sort(compareAlerts);
  }
}

export const beds = new BedStore();

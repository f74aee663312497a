// Schedules the alarm's bursts, and their timed silencing.

import { getBurstSeconds, playBurst, TONES } from "./tones.js";

const SILENCE_DURATION_MS = 120e3;
const MIN_BURST_GAP_MS = 600;
const BURST_DELAY_SECONDS = 0.05;

// iOS mutes a page with the silent switch unless its audio session has one of these two types.
export function setAudioSession(isRecording) {
  if (navigator.audioSession) navigator.audioSession.type = isRecording ? "play-and-record" : "playback";
}

export class Alarm {
  #audioContext = new AudioContext();
  #onBurst;
  #activeCauseKeys = new Set();
  #burstEndsAt = -Infinity;
  #nextBurstAt = {};
  #silencedUntil = 0;

  // `onBurst(cause)` is called just before each burst.
  constructor(onChange, onBurst) {
    setAudioSession(false);
    this.#audioContext.onstatechange = onChange;
    this.#onBurst = onBurst;
    // Browsers allow audio only after a user gesture.
    for (const type of ["click", "keydown", "visibilitychange"]) {
      document.addEventListener(type, () => this.#audioContext.resume());
    }
  }

  get enabled() {
    return this.#audioContext.state === "running";
  }

  get silenceRemainingSeconds() {
    return Math.max(0, Math.ceil((this.#silencedUntil - performance.now()) / 1000));
  }

  toggleSilence() {
    this.#silencedUntil = this.silenceRemainingSeconds ? 0 : performance.now() + SILENCE_DURATION_MS;
  }

  // `causes` is a list of { kind, priority, key }, most urgent first. A new key cancels the silence.
  update(causes) {
    const now = performance.now();
    const getToneId = ({ kind, priority }) => `${kind} ${priority}`;
    for (const cause of causes.filter(({ key }) => !this.#activeCauseKeys.has(key))) {
      this.#silencedUntil = 0;
      this.#nextBurstAt[getToneId(cause)] = 0;
    }
    this.#activeCauseKeys = new Set(causes.map(({ key }) => key));
    if (!this.enabled || now < Math.max(this.#burstEndsAt + MIN_BURST_GAP_MS, this.#silencedUntil)) return;
    // Play only the first cause. The "lost" tone (no connection) plays between its bursts.
    const cause = causes
      .filter(({ kind }, index) => index === 0 || kind === "lost")
      .find((candidate) => now >= (this.#nextBurstAt[getToneId(candidate)] ?? 0));
    if (!cause) return;
    this.#burstEndsAt = now + 1000 * getBurstSeconds(cause);
    this.#nextBurstAt[getToneId(cause)] = now + TONES[cause.kind].intervalsMs[cause.priority];
    this.#onBurst(cause);
    playBurst(this.#audioContext, cause, this.#audioContext.currentTime + BURST_DELAY_SECONDS);
  }
}

// Streams this device's microphone to the monitor's /ingest endpoint as a bed, until stop() is called.

import { setAudioSession } from "./alarm.js";
import { getSocketUrl } from "./connection.js";
import { ToneFilter } from "./tones.js";

const MAX_BUFFERED_BYTES = 400e3; // The monitor would treat a longer backlog as live audio.
const CONNECT_TIMEOUT_MS = 8000;
const RETRY_DELAY_MS = 2000;
// Voice-call processing removes the features that the model uses, so disable it.
const AUDIO_CONSTRAINTS = {
  noiseSuppression: false,
  autoGainControl: false,
  echoCancellation: false,
  channelCount: { ideal: 2 },
};

export class MicrophoneCapture {
  state = "asking"; // Then "sending" or "reconnecting". The final states are "unplugged", "refused" and "off".
  error = null; // The monitor's error message, if it rejected the stream.
  #stream;
  #audioContext;
  #toneFilter;
  #socket;
  #timer;
  #attemptCount = 0;

  constructor(bed) {
    this.bed = bed;
  }

  get isRunning() {
    return ["sending", "reconnecting"].includes(this.state);
  }

  async start() {
    setAudioSession(true);
    this.#stream = await navigator.mediaDevices.getUserMedia({ audio: AUDIO_CONSTRAINTS });
    this.#audioContext = new AudioContext();
    await this.#audioContext.audioWorklet.addModule("capture-worklet.js");
    // The monitor downmixes the channels. The browser's averaging would cancel a phase-inverted pair.
    const workletNode = new AudioWorkletNode(this.#audioContext, "capture", {
      channelCount: 2,
      channelCountMode: "explicit",
    });
    this.#toneFilter = new ToneFilter(this.#audioContext.createMediaStreamSource(this.#stream));
    this.#toneFilter.output.connect(workletNode).connect(this.#audioContext.destination);
    workletNode.port.onmessage = ({ data }) => this.#sendBlock(data);
    this.#stream.getTracks()[0].onended = () => this.stop("unplugged");
    if (this.state !== "asking") this.stop(); // A sign-out called stop() during the awaits above.
    else if (this.#stream.active) this.#connect();
    else this.stop("unplugged");
  }

  stop(state = "off") {
    this.#closeSocket();
    this.#stream?.getTracks().forEach((track) => track.stop());
    this.#audioContext?.close();
    [this.#audioContext, this.state] = [null, state];
    setAudioSession(false);
  }

  // Unfiltered, this device's own alarm would mask a scream and count as a loud noise.
  suppressBurst(cause) {
    if (this.isRunning) this.#toneFilter.suppressBurst(cause, this.#audioContext.currentTime);
  }

  // A half-open socket may never fire `close`, so replace it whenever the main connection is lost.
  reconnect() {
    if (this.state !== "sending") return;
    this.#scheduleReconnect();
  }

  #scheduleReconnect() {
    this.#closeSocket();
    this.state = "reconnecting";
    this.#timer = setTimeout(() => this.#connect(), RETRY_DELAY_MS);
  }

  #connect() {
    const query = new URLSearchParams({ bed: this.bed, rate: this.#audioContext.sampleRate, channels: 2, sender: "page" });
    const isFirstAttempt = this.#attemptCount++ === 0;
    this.#socket = new WebSocket(getSocketUrl(`ingest?${query}`));
    this.#timer = setTimeout(() => this.#scheduleReconnect(), CONNECT_TIMEOUT_MS);
    this.#socket.onopen = () => {
      clearTimeout(this.#timer);
      this.state = "sending";
    };
    this.#socket.onclose = () => this.#scheduleReconnect();
    // After the first attempt, a rejection is probably caused by this client's own stale socket, so keep retrying.
    this.#socket.onmessage = (event) => {
      this.error = JSON.parse(event.data);
      if (isFirstAttempt) this.stop("refused");
    };
  }

  #sendBlock(block) {
    if (this.state !== "sending") return;
    if (this.#socket.bufferedAmount > MAX_BUFFERED_BYTES) this.#scheduleReconnect();
    else this.#socket.send(block);
  }

  #closeSocket() {
    clearTimeout(this.#timer);
    if (!this.#socket) return;
    this.#socket.onopen = this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close();
  }
}

// The alarm's tones, and the filter that removes them from this device's own microphone.

const PULSE_SECONDS = 0.2;
// The start of each pulse in seconds, by priority. After IEC 60601-1-8, a burst has ten, three or two pulses.
const RHYTHMS = {
  high: [0, 0.25, 0.5, 1, 1.25, 2, 2.25, 2.5, 3, 3.25],
  medium: [0, 0.32, 0.64],
  low: [0, 0.32],
};
// The pitches, which repeat over a burst, and the interval between bursts by priority.
// No filtered harmonic is at 520 Hz or between 2.8 and 3.6 kHz, where smoke alarms sound.
export const TONES = {
  distress: { frequenciesHz: [660], intervalsMs: { high: 6000, medium: 6000, low: 15000 } },
  lost: { frequenciesHz: [440, 220], intervalsMs: { low: 8000 } },
  technical: { frequenciesHz: [440], intervalsMs: { high: 6000, medium: 15000, low: 15000 } },
};
const HARMONIC_AMPLITUDES = [0, 1, 0, -1 / 9]; // The first terms of a triangle wave.
// Raised-cosine edges keep a pulse's spectrum within the filter's notches.
const ENVELOPE = Array.from({ length: 41 }, (_, index) => {
  const edge = Math.min(index, 40 - index, 10) / 10;
  return 0.3 * (1 - Math.cos(Math.PI * edge));
});

// The harmonics that are played are filtered twice. The even ones come from a loudspeaker's distortion.
const FILTERED_HARMONICS = [1, 1, 2, 3, 3, 4];
const NOTCH_GAIN_DB = -60;
const NOTCH_WIDTH_HZ = 200;
const FILTER_HOLD_SECONDS = 1; // Covers the audio devices' latency and the room's echo.

export const getBurstSeconds = ({ priority }) => RHYTHMS[priority].at(-1) + PULSE_SECONDS;

export function playBurst(context, { kind, priority }, startTime) {
  const { frequenciesHz } = TONES[kind];
  const periodicWave = new PeriodicWave(context, { imag: HARMONIC_AMPLITUDES });
  RHYTHMS[priority].forEach((offset, index) => {
    const frequency = frequenciesHz[index % frequenciesHz.length];
    const oscillator = new OscillatorNode(context, { periodicWave, frequency });
    const envelope = new GainNode(context, { gain: 0 });
    envelope.gain.setValueCurveAtTime(ENVELOPE, startTime + offset, PULSE_SECONDS);
    oscillator.connect(envelope).connect(context.destination);
    oscillator.onended = () => envelope.disconnect();
    oscillator.start(startTime + offset);
    oscillator.stop(startTime + offset + PULSE_SECONDS);
  });
}

// A chain of notches between `input` and `output`. Each is a peaking filter, which is transparent at 0 dB.
export class ToneFilter {
  #notchesByKind = {};

  constructor(input) {
    this.output = input;
    for (const [kind, { frequenciesHz }] of Object.entries(TONES)) {
      this.#notchesByKind[kind] = frequenciesHz.flatMap((fundamental) =>
        FILTERED_HARMONICS.map((harmonic) => this.#appendNotch(harmonic * fundamental)),
      );
    }
  }

  // Call this before each burst. `startTime` is on the clock of the filter's context.
  suppressBurst(cause, startTime) {
    for (const { gain } of this.#notchesByKind[cause.kind]) {
      gain.cancelScheduledValues(startTime).setValueAtTime(NOTCH_GAIN_DB, startTime);
      gain.setValueAtTime(0, startTime + getBurstSeconds(cause) + FILTER_HOLD_SECONDS);
    }
  }

  #appendNotch(frequency) {
    // A peaking filter's `Q` sets its width at half of its gain in dB, so convert from the width at -3 dB.
    const Q = frequency / NOTCH_WIDTH_HZ / 10 ** (NOTCH_GAIN_DB / 40);
    const notch = new BiquadFilterNode(this.output.context, { type: "peaking", frequency, Q });
    return (this.output = this.output.connect(notch));
  }
}

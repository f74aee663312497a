// Buffers microphone samples into 80 ms blocks of 16-bit stereo PCM.

const toInt16 = (sample) => Math.round(32767 * Math.max(-1, Math.min(1, sample)));

registerProcessor(
  "capture",
  class extends AudioWorkletProcessor {
    block = new Int16Array(2 * Math.round(sampleRate * 0.08));
    writeIndex = 0;

    process([[left = [], right = left]]) {
      for (let frame = 0; frame < left.length; frame++) {
        this.block[this.writeIndex++] = toInt16(left[frame]);
        this.block[this.writeIndex++] = toInt16(right[frame]);
        if (this.writeIndex === this.block.length) {
          this.port.postMessage(this.block.buffer);
          this.writeIndex = 0;
        }
      }
      return true;
    }
  },
);

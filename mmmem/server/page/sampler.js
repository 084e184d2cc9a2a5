// An audio worklet that hands on half a second of 16-bit samples at a time, at the wanted rate.

class Sampler extends AudioWorkletProcessor {
  constructor({ processorOptions: { rate } }) {
    super();
    Object.assign(this, { step: sampleRate / rate, piece: new Int16Array(rate / 2), filled: 0, place: 0 });
  }

  process([[samples = []]]) {
    for (; this.place < samples.length; this.place += this.step) {
      this.piece[this.filled++] = 32767 * Math.max(-1, Math.min(1, samples[Math.floor(this.place)]));
      if (this.filled < this.piece.length) continue;
      this.port.postMessage(this.piece.slice());
      this.filled = 0;
    }
    this.place -= samples.length;
    return true;
  }
}

registerProcessor("sampler", Sampler);

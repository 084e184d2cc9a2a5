"""Sounds for calibration, drawn from a seed. They stand for any sound, and none is shipped."""

import numpy as np

from mmmem.types import SAMPLE_RATE, Floats


def drawn_sound(seed: int, seconds: float) -> Floats:
    """Noise, or a voice-like tone, with a random spectrum and rhythm, over a faint hiss."""
    random, count = np.random.default_rng(seed), round(seconds * SAMPLE_RATE)

    def curve(knots: int, length: int = count) -> Floats:
        values = random.normal(size=knots)
        return np.interp(np.linspace(0, knots - 1, length), range(knots), values).astype("f4")

    def coloured(samples: Floats) -> Floats:
        spectrum = np.fft.rfft(samples)
        slope = np.arange(20, 20 + len(spectrum)) ** -random.uniform(0, 1.2)
        shaped = np.fft.irfft(spectrum * slope * np.exp(curve(12, len(spectrum))), count)
        return np.asarray(shaped / shaped.std(), np.float32)

    source = random.normal(size=count)
    if seed % 2:
        hertz = np.exp(random.uniform(4.4, 7) + random.uniform(0, 0.3) * curve(12))
        source = np.cumsum(hertz / SAMPLE_RATE) % 1 - 0.5 + 0.05 * source
    loudness = np.exp(random.uniform(0, 3) * curve(int(random.integers(2, 20) * seconds)))
    sound = coloured(source.astype(np.float32)) * loudness
    mixed = sound / sound.std() + 10 ** random.uniform(-3, -0.5) * coloured(curve(count))
    return np.asarray(mixed * 10 ** random.uniform(-2.3, -0.9), np.float32)

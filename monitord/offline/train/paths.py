"""What the way through the sea does to a sound."""

import numpy as np
from numpy.random import Generator
from scipy.fft import irfft, next_fast_len, rfft, rfftfreq

from monitord.detect.voices import between
from monitord.offline.train.confusers import Stage

LATEST_MODE_S = 1.2


def reverberated(wave: np.ndarray, stage: Stage, rng: Generator) -> np.ndarray:
    """A first arrival, a few echoes and a diffuse tail. From afar, the tail is most of it."""
    far = rng.random() < 0.3
    decay = stage.seconds(rng, 1, 7 if far else 14) * stage.rate_hz
    frames = round(4 * decay)
    tail = rng.standard_normal(frames, np.float32) * np.exp(np.arange(frames, dtype=np.float32) / -decay)
    tail *= (between(rng, 1.5, 6) if far else between(rng, 0.03, 1.5)) * (2 / decay) ** 0.5
    tail[0] += 1
    for _ in range(rng.integers(0, 5)):
        tail[int(between(rng, 0.003, 0.5) * frames)] += rng.uniform(-0.9, 0.9)
    length = next_fast_len(len(wave) + frames, real=True)
    return irfft(rfft(wave, length) * rfft(tail, length), length)[: len(wave) + frames]


def dispersed(wave: np.ndarray, rate_hz: float, rng: Generator) -> np.ndarray:
    """Shallow water splits a low sound into modes. Each lags by the square of its order over frequency."""
    frames = len(wave) + round(LATEST_MODE_S * rate_hz)
    length = next_fast_len(frames + round(rate_hz), real=True)
    frequencies_hz = np.maximum(rfftfreq(length, 1 / rate_hz), 1)
    orders = np.arange(1, rng.integers(2, 8))[:, None] - rng.uniform(0, 0.5)
    lags_s = between(rng, 0.005, 0.12) * (orders * 100 / frequencies_hz) ** 2
    # The depths of animal and hydrophone set each mode's level, and the bottom soaks up the slow ones.
    levels = np.sin(orders * rng.uniform(0, np.pi)) * np.sin(orders * rng.uniform(0, np.pi))
    levels = (levels + rng.normal(0, 0.1, orders.shape)) * np.exp(-((lags_s / between(rng, 0.25, 0.7)) ** 2))
    response = (levels * np.exp(2j * np.pi * (frequencies_hz * lags_s + rng.random(orders.shape)))).sum(
        axis=0
    )
    response += 0.05 * np.abs(response).max()
    return irfft(rfft(wave, length) * response, length)[:frames].astype(np.float32)

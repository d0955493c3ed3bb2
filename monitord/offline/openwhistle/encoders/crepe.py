"""CREPE (Kim et al., 2018) for whistles: sound is slowed until they fall in the range of a voice."""

from pathlib import Path

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from monitord.errors import require
from monitord.offline.openwhistle.encoders.weights import explained, read

COMPRESS = 20
RATE_HZ = 16_000 * COMPRESS
HOP_FRAMES = 1600
WINDOW_FRAMES = 1024
BATCH = 32

CENTS = 1997.3794084376191 + 20 * np.arange(360)
"""Of each output, above 10 Hz."""
NEARBY = 4


class Crepe:
    """Takes a state dictionary in torchcrepe's names, of any width: `full` is the dolphin model's."""

    def __init__(self, weights: Path | str) -> None:
        self._torch = require("torch", "encoders")
        self._device = self._torch.accelerator.current_accelerator(check_available=True) or "cpu"
        with explained(f"{weights} does not hold CREPE's weights"):
            state = read(Path(weights).expanduser())
            self._state = {key: value.to(self._device, self._torch.float32) for key, value in state.items()}
            if self._activations(np.zeros((1, WINDOW_FRAMES), np.float32)).shape != (1, len(CENTS)):
                raise ValueError(f"it does not give {len(CENTS)} pitches")

    def track(self, samples: np.ndarray, rate_hz: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Times in seconds, F0 in hertz and confidence, every 5 ms from the first sample."""
        samples = np.nan_to_num(np.asarray(samples, np.float32), posinf=0, neginf=0)
        slowed = soxr.resample(samples, rate_hz, RATE_HZ)
        padded = np.pad(slowed, WINDOW_FRAMES // 2)
        windows = sliding_window_view(padded, WINDOW_FRAMES)[: len(slowed) : HOP_FRAMES]
        f0_hz, confidence = np.empty((2, len(windows)))
        for first in range(0, len(windows), BATCH):
            batch = slice(first, first + BATCH)
            activations = self._activations(windows[batch])
            f0_hz[batch], confidence[batch] = weighted_argmax(activations), activations.max(axis=1)
        return np.arange(len(windows)) * HOP_FRAMES / RATE_HZ, f0_hz, confidence

    def _activations(self, windows: np.ndarray) -> np.ndarray:
        functional, state = self._torch.nn.functional, self._state
        windows = windows - windows.mean(axis=1, keepdims=True)
        windows /= np.maximum(windows.std(axis=1, ddof=1, keepdims=True), 1e-10)
        x = self._torch.from_numpy(windows).to(self._device)[:, None]
        for layer in range(1, 7):
            padding, stride = ((254, 254), 4) if layer == 1 else ((31, 32), 1)
            kernel, bias = state[f"conv{layer}.weight"][..., 0], state[f"conv{layer}.bias"]
            x = functional.conv1d(functional.pad(x, padding), kernel, bias, stride).relu()
            norm = [
                state[f"conv{layer}_BN.{key}"] for key in ("running_mean", "running_var", "weight", "bias")
            ]
            x = functional.max_pool1d(functional.batch_norm(x, *norm, eps=1e-3), 2)
        x = functional.linear(
            x.transpose(1, 2).flatten(1), state["classifier.weight"], state["classifier.bias"]
        )
        return x.sigmoid().detach().cpu().numpy()


def weighted_argmax(activations: np.ndarray) -> np.ndarray:
    """F0 from the outputs around each frame's strongest, as torchcrepe decodes it, but with no dither.

    torchcrepe weighs each by the sigmoid of its activation, though that is a sigmoid already.
    """
    near = np.abs(np.arange(len(CENTS)) - activations.argmax(axis=1, keepdims=True)) <= NEARBY
    shares = near / (1 + np.exp(-activations.astype(float)))
    return COMPRESS * 10 * 2 ** (shares @ CENTS / shares.sum(axis=1) / 1200)

"""An encoder in ONNX, which needs no PyTorch."""

from pathlib import Path

import numpy as np
import onnxruntime

from monitord.offline.openwhistle.encoders.base import LONGEST_S, RATE_HZ, Encoder
from monitord.offline.openwhistle.encoders.weights import explained

# Convolutions need some samples to work on, and a graph does not say how many.
LEAST_S = 0.1


class Graph(Encoder):
    """Takes float32 (1, samples). Its first output is (1, values), or (1, time, values) to be averaged."""

    def __init__(self, path: Path, rate_hz: int | None) -> None:
        self._fault = f"{path} is not an ONNX encoder of float32 (1, samples)"
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        with explained(self._fault):
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
            if len(inputs := self._session.get_inputs()) != 1 or len(inputs[0].shape) != 2:
                raise ValueError("it takes " + ", ".join(f"{each.name} {each.shape}" for each in inputs))
            rate_hz = rate_hz or int(
                self._session.get_modelmeta().custom_metadata_map.get("rate_hz", RATE_HZ)
            )
            self._input, frames = inputs[0].name, inputs[0].shape[1]
            self._fixed_frames = frames if isinstance(frames, int) else 0
            longest_s = self._fixed_frames / rate_hz or LONGEST_S
            # A graph over 2 GiB keeps its weights in a file beside it.
            files = [file for file in (path, Path(f"{path}.data"), Path(f"{path}_data")) if file.is_file()]
            super().__init__(files, rate_hz, round(LEAST_S * rate_hz), longest_s)

    def _embed(self, samples: np.ndarray) -> np.ndarray:
        samples = np.pad(samples, (0, max(0, self._fixed_frames - len(samples))))
        with explained(self._fault):
            output = self._session.run(None, {self._input: samples[None]})[0]
            if output.ndim not in (2, 3):
                raise ValueError(f"its first output has the shape {output.shape}")
        return output.reshape(-1, output.shape[-1]).mean(axis=0)

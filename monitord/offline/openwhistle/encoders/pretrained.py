"""Any audio model that Transformers has the code for, such as Wav2Vec2, HuBERT, Whisper and CLAP."""

import json
import math
from pathlib import Path

import numpy as np
import torch
import transformers

from monitord.errors import InputError
from monitord.offline.openwhistle.encoders.base import LONGEST_S, RATE_HZ, Encoder, receptive_frames
from monitord.offline.openwhistle.encoders.weights import explained

RUN_FILE = "pretraining.json"


class Pretrained(Encoder):
    """CLAP's projected audio embedding, or else the mean over time of the last hidden state."""

    def __init__(self, folder: Path, rate_hz: int | None) -> None:
        if not (folder / "config.json").is_file():
            raise InputError(f"{folder} has no config.json, so it is not a Transformers model")
        # It would list each head that an encoder has no use for, and draw a bar for each file.
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        with explained(f"{folder} is not an audio encoder that Transformers can load"):
            options = {"local_files_only": True, "trust_remote_code": False}
            self._extractor = transformers.AutoFeatureExtractor.from_pretrained(folder, **options)
            model, report = transformers.AutoModel.from_pretrained(
                folder, weights_only=True, dtype=torch.float32, output_loading_info=True, **options
            )
            # Transformers fills what is missing at random. Only pretraining uses the mask's embedding.
            if missing := sorted(key for key in report["missing_keys"] if "masked_spec_embed" not in key):
                raise ValueError(f"{len(missing)} weights are missing, such as {missing[0]}")
            if (folder / RUN_FILE).is_file():
                self.sessions = frozenset(json.loads((folder / RUN_FILE).read_bytes())["sessions"]["train"])
            config = model.config
            self._device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
            self._model = (
                (model.get_encoder() if config.is_encoder_decoder else model).to(self._device).eval()
            )

            rate_hz = rate_hz or max(self._extractor.sampling_rate, RATE_HZ)
            # Whisper pads every clip to one length, and CLAP repeats it.
            self._padded_frames = getattr(self._extractor, "n_samples", 0)
            most_frames = self._padded_frames or getattr(self._extractor, "nb_max_samples", 0)
            least_frames = 1 if most_frames else rate_hz // 20
            if hasattr(config, "conv_kernel"):
                least_frames = receptive_frames(config.conv_kernel, config.conv_stride)
            stored = sorted(folder.glob("*.safetensors")) or sorted(folder.glob("*.bin"))
            files = [*sorted(folder.glob("*config.json")), *stored]
            super().__init__(files, rate_hz, least_frames, most_frames / rate_hz or LONGEST_S)

    @torch.inference_mode()
    def _embed(self, samples: np.ndarray) -> np.ndarray:
        inputs = self._extractor(samples, sampling_rate=self._extractor.sampling_rate, return_tensors="pt")
        inputs = inputs.to(self._device)
        if self._model.config.model_type == "clap":
            return self._model.get_audio_features(**inputs).pooler_output[0].cpu().numpy()
        states = self._model(**inputs).last_hidden_state[0]
        if self._padded_frames:
            states = states[: math.ceil(len(states) * len(samples) / self._padded_frames)]
        return states.mean(dim=0).cpu().numpy()

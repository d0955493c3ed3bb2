"""AVES, which is published for torchaudio. Transformers has the same network under other names."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import Wav2Vec2Config, Wav2Vec2Model

from monitord.offline.openwhistle.encoders import weights
from monitord.offline.openwhistle.encoders.base import RATE_HZ, Encoder, receptive_frames

_PREFIXES = {"encoder.feature_projection.": "feature_projection.", "encoder.transformer.": "encoder."}
_NORMED = {"weight_g": "parametrizations.weight.original0", "weight_v": "parametrizations.weight.original1"}


class Aves(Encoder):
    """The mean over time of the last layer. Samples go in unnormalised."""

    def __init__(self, path: Path, rate_hz: int | None) -> None:
        described = path.with_suffix(weights.AVES_CONFIG_SUFFIX)
        with weights.explained(f"{path} is not AVES with its {described.name} beside it"):
            config = _config(json.loads(described.read_bytes()))
            with torch.device("meta"):
                model = Wav2Vec2Model(config)
            state = {_renamed(key): value for key, value in weights.read(path).items()}
            model.load_state_dict(state, assign=True)
            if config.do_stable_layer_norm:
                # A layer's output, as torchaudio gives it, has not been through the closing norm.
                model.encoder.layer_norm = torch.nn.Identity()
            self._device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
            self._model = model.to(self._device, torch.float32).eval()
            least_frames = receptive_frames(config.conv_kernel, config.conv_stride)
            super().__init__([described, path], rate_hz or RATE_HZ, least_frames)

    @torch.inference_mode()
    def _embed(self, samples: np.ndarray) -> np.ndarray:
        states = self._model(torch.tensor(samples[None], device=self._device)).last_hidden_state
        return states[0].mean(dim=0).cpu().numpy()


def _config(table: dict[str, Any]) -> Wav2Vec2Config:
    widths, kernels, strides = zip(*table["extractor_conv_layer_config"], strict=True)
    return Wav2Vec2Config(
        conv_dim=widths,
        conv_kernel=kernels,
        conv_stride=strides,
        conv_bias=table["extractor_conv_bias"],
        feat_extract_norm=table["extractor_mode"].removesuffix("_norm"),
        hidden_size=table["encoder_embed_dim"],
        num_conv_pos_embeddings=table["encoder_pos_conv_kernel"],
        num_conv_pos_embedding_groups=table["encoder_pos_conv_groups"],
        num_hidden_layers=table["encoder_num_layers"],
        num_attention_heads=table["encoder_num_heads"],
        intermediate_size=table["encoder_ff_interm_features"],
        do_stable_layer_norm=table["encoder_layer_norm_first"],
        mask_time_prob=0.0,
    )


def _renamed(key: str) -> str:
    for old, new in (_PREFIXES | _NORMED).items():
        key = key.replace(old, new)
    return key

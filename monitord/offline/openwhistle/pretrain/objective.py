"""Wav2Vec2's task: to tell each masked frame's quantised target from the others of its crop."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional
from transformers import Wav2Vec2Config, Wav2Vec2ForPreTraining

from monitord.offline.openwhistle.pretrain.presets import RATE_HZ, Preset

BAND_HZ = (2000, 21_000)
LEAST_SPANS = 2

# Two targets whose cosine is above this come from the same entries of the codebooks.
_SAME = 1 - 1e-5
# Makes up for what GELU takes from small values.
_GAIN = 1.5


class Task(NamedTuple):
    samples: Tensor
    """As (crops, samples), each with a mean of 0 and a variance of 1."""
    masked: Tensor
    """Booleans, as (crops, frames)."""
    negatives: Tensor
    """For each frame, other frames of its crop that are masked, as (crops, frames, negatives)."""


class Scores(NamedTuple):
    """Means over the masked frames."""

    loss: Tensor
    accuracy: Tensor
    """How often a frame's own target is the best of all that are masked in its crop. Equal targets share
    the credit, so a codebook that has collapsed scores no more than chance."""
    chance: Tensor
    perplexity: Tensor
    """About how many entries of the codebooks are in use."""


class Objective(nn.Module):
    """Transformers' network and loss, with the feature penalty and gradient scale that the authors add.

    Transformers copies a hundred targets for each frame. One product of frames and targets is far smaller.
    """

    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self._preset = preset
        self.config = Wav2Vec2Config(**preset.network, architectures=["Wav2Vec2ForPreTraining"])
        self.model = Wav2Vec2ForPreTraining(self.config)
        convolutions = self.model.wav2vec2.feature_extractor
        # Else it takes the gradient of the samples too, which only gradient checkpointing needs.
        convolutions._requires_grad = False
        convolutions.register_forward_hook(self._on_features)
        if preset.spectrogram_start:
            _start_as_spectrogram([layer.conv.weight.data for layer in convolutions.conv_layers])

    def _on_features(self, module: nn.Module, inputs: object, features: Tensor) -> Tensor:
        features = torch.lerp(features.detach(), features, self._preset.encoder_gradient)
        self._penalty = features.float().square().mean()
        return features

    def task(self, crops: np.ndarray, rng: Generator) -> Task:
        config, frames = self.config, crops.shape[1]
        for kernel, stride in zip(config.conv_kernel, config.conv_stride, strict=True):
            frames = (frames - kernel) // stride + 1
        masked = np.zeros((len(crops), frames), bool)
        negatives = np.empty((*masked.shape, config.num_negatives), np.int64)
        span = config.mask_time_length
        for row in range(len(crops)):
            count = max(LEAST_SPANS, int(config.mask_time_prob * frames / span + rng.random()))
            masked[row, rng.choice(frames - span + 1, count, replace=False)[:, None] + np.arange(span)] = True
            places, own = np.flatnonzero(masked[row]), np.cumsum(masked[row]) - 1
            ahead = rng.integers(1, len(places), negatives.shape[1:])
            negatives[row] = places[(own[:, None] + ahead) % len(places)]
        return Task(*(torch.from_numpy(part).to(self.model.device) for part in (crops, masked, negatives)))

    def forward(self, task: Task) -> Scores:
        config, masked = self.config, task.masked
        output = self.model(task.samples, mask_time_indices=masked)
        with torch.autocast(masked.device.type, enabled=False):
            guesses = functional.normalize(output.projected_states.float(), dim=-1)
            targets = functional.normalize(output.projected_quantized_states.float(), dim=-1)
            logits = guesses @ targets.mT / config.contrastive_logits_temperature
            same = targets.detach() @ targets.detach().mT > _SAME
        wrong = logits.masked_fill(same, -torch.inf).gather(2, task.negatives)
        choices = torch.cat([logits.diagonal(dim1=1, dim2=2)[..., None], wrong], dim=2)[masked]
        contrast = -choices.log_softmax(dim=1)[:, 0].mean()
        entries = config.num_codevector_groups * config.num_codevectors_per_group
        loss = contrast + config.diversity_loss_weight * (1 - output.codevector_perplexity / entries)

        best = logits.detach().masked_fill(~masked[:, None], -torch.inf).argmax(dim=2, keepdim=True)
        credit = same.gather(2, best)[..., 0] / (same & masked[:, None]).sum(dim=2)
        return Scores(
            loss + self._preset.feature_penalty * self._penalty,
            credit[masked].mean(),
            len(masked) / masked.sum(),
            output.codevector_perplexity.detach(),
        )


def _start_as_spectrogram(kernels: list[Tensor]) -> None:
    """Band-pass filters, whose rectified outputs the later layers then average over time.

    Random layers pass on a tone's phase, which no context predicts, and a short run never gets past that.
    """
    first, *later = kernels
    first[:, 0] = torch.from_numpy(_filter_bank(len(first), first.shape[-1]))
    for kernel in later:
        width, before, taps = kernel.shape
        kernel *= 0.02
        kernel[torch.arange(width), torch.arange(width) % before] += _GAIN / taps


def _filter_bank(count: int, taps: int) -> np.ndarray:
    """Tapered tones across the band of whistles. None passes the rumble that holds most of a sea's power."""
    at = np.arange(taps) - (taps - 1) / 2
    taper = np.hanning(taps + 2)[1:-1]
    filters = taper * np.cos(2 * np.pi * np.linspace(*BAND_HZ, count)[:, None] / RATE_HZ * at)
    filters -= taper * filters.sum(axis=1, keepdims=True) / taper.sum()
    return filters / np.linalg.norm(filters, axis=1, keepdims=True)

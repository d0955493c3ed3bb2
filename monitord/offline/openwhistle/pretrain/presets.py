"""The sizes and schedules of a run."""

from dataclasses import dataclass, replace
from typing import Any

RATE_HZ = 44_100
WARM_UP_SHARE = 0.08
GUMBEL_RANGE = (2.0, 0.5)


@dataclass(frozen=True)
class Preset:
    network: dict[str, Any]
    """Arguments of Transformers' `Wav2Vec2Config`."""
    steps: int
    learning_rate: float
    batches: int
    """In one step, shared among the processes, so that their number does not change what is learnt."""
    batch_s: float
    crop_s: tuple[float, float]
    """Shorter audio is left out, and longer audio is cropped."""
    gumbel_decay: float
    feature_penalty: float
    encoder_gradient: float
    """The gradient is scaled by this on its way into the convolutions."""
    spectrogram_start: bool
    """Whether the convolutions start as a smoothed filter bank, which a short run has no time to find."""
    report_steps: int
    validation_batches: int
    seed: int = 42

    def rate_at(self, step: int) -> float:
        """Up in a line, and down to zero in another. Steps count from 0."""
        rise = (step + 1) / (WARM_UP_SHARE * self.steps)
        return self.learning_rate * min(rise, (1 - step / self.steps) / (1 - WARM_UP_SHARE))

    def temperature_at(self, step: int) -> float:
        return max(GUMBEL_RANGE[0] * self.gumbel_decay**step, GUMBEL_RANGE[1])


_DROPOUTS = ("hidden_dropout", "attention_dropout", "feat_proj_dropout", "feat_quantizer_dropout")

PAPER = Preset(
    network={
        "conv_dim": [512] * 7,
        "conv_kernel": [30, 3, 3, 3, 3, 2, 2],
        "conv_stride": [15, 2, 2, 2, 2, 2, 2],
        "conv_bias": False,
        "feat_extract_norm": "group",
        "do_stable_layer_norm": True,
        "num_hidden_layers": 12,
        "hidden_size": 768,
        "intermediate_size": 3072,
        "num_attention_heads": 8,
        "num_conv_pos_embeddings": 128,
        "num_conv_pos_embedding_groups": 16,
        **dict.fromkeys(_DROPOUTS, 0.1),
        "activation_dropout": 0.0,
        "layerdrop": 0.05,
        "mask_time_prob": 0.65,
        "mask_time_length": 10,
        "num_negatives": 100,
        "contrastive_logits_temperature": 0.1,
        "diversity_loss_weight": 0.1,
        "num_codevector_groups": 2,
        "num_codevectors_per_group": 320,
        "codevector_dim": 256,
        "proj_codevector_dim": 256,
    },
    steps=400_000,
    learning_rate=5e-4,
    batches=16,
    batch_s=20.0,
    crop_s=(5.0, 20.0),
    gumbel_decay=0.999995,
    feature_penalty=10.0,
    encoder_gradient=0.1,
    spectrogram_start=False,
    report_steps=1000,
    validation_batches=200,
)

SMALL = replace(
    PAPER,
    network=PAPER.network
    | dict.fromkeys((*_DROPOUTS, "layerdrop"), 0.0)
    | {
        "conv_dim": [32] * 7,
        "num_hidden_layers": 2,
        "hidden_size": 96,
        "intermediate_size": 192,
        "num_attention_heads": 4,
        "num_conv_pos_embeddings": 16,
        "num_conv_pos_embedding_groups": 4,
        "mask_time_length": 4,
        "num_codevectors_per_group": 32,
        "codevector_dim": 32,
        "proj_codevector_dim": 32,
    },
    steps=1000,
    learning_rate=2e-3,
    batches=2,
    batch_s=4.0,
    crop_s=(0.4, 1.5),
    gumbel_decay=0.999,
    feature_penalty=0.0,
    encoder_gradient=1.0,
    spectrogram_start=True,
    report_steps=250,
    validation_batches=40,
)

PRESETS = {"small": SMALL, "paper": PAPER}

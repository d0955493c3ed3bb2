"""VGG16 with the paper's head, under the names that the authors' checkpoint uses."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from monitord.detect import picture
from monitord.detect.model import Listening
from monitord.offline.openwhistle.encoders import weights
from monitord.offline.train.export import traced, with_metadata

DEPTHS = (2, 2, 3, 3, 3)
WIDTHS = (64, 128, 256, 512, 512)
BLOCK_STARTS = (0, 5, 10, 17, 24, 31)
"""Where each block starts among the layers, and where the last ends."""

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}

# Our front end, in the terms of a checkpoint's `spectrogram_config`.
_PICTURE = {
    "image_size": [picture.SIZE] * 2,
    "cut_low_frequency": 2,
    "cut_high_frequency": 22,
    "wlen": picture.FFT_FRAMES,
    "nfft": picture.FFT_FRAMES,
    "sliding_window": float(picture.WINDOW_S),
    "target_fs": picture.RATE_HZ,
}

# Touching positive windows make one call, as in the paper. It is cut so that a chorus is alerted.
LISTENING = Listening(
    species="dolphin",
    band_hz=picture.Picture.span_hz,
    least_rate_hz=44_100,
    front_end=picture.PictureSettings().model_dump(),
    step_columns=1,
    past_steps=0,
    future_steps=0,
    threshold=0.5,
    edge_threshold=0.5,
    join_s=0,
    cut_s=4,
    voice="whistle",
)


class Vgg(nn.Module):
    """The authors' 7 by 7 average pool is left out: at this size it changes nothing."""

    def __init__(self, widths: Sequence[int] = WIDTHS, normalization: dict[str, Any] = IMAGENET) -> None:
        super().__init__()
        self.features, channels = nn.Sequential(), 3
        for depth, width in zip(DEPTHS, widths, strict=True):
            for _ in range(depth):
                self.features.extend([nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(inplace=True)])
                channels = width
            self.features.append(nn.MaxPool2d(2))
        self.fc1, self.fc2, self.out = nn.Linear(channels * 7 * 7, 50), nn.Linear(50, 20), nn.Linear(20, 2)
        for name in IMAGENET:
            self.register_buffer(name, torch.tensor(normalization[name]).view(3, 1, 1), persistent=False)

    def early(self, pictures: Tensor, blocks: int) -> Tensor:
        """What the first blocks make of (count, 224, 224) grey levels from 0 to 255."""
        colours = (pictures[:, None] / 255 - self.mean) / self.std
        return self.features[: BLOCK_STARTS[blocks]](colours)

    def late(self, maps: Tensor, blocks: int) -> Tensor:
        """From there on, the logits of noise and whistle."""
        flat = self.features[BLOCK_STARTS[blocks] :](maps).flatten(1)
        return self.out(self.fc2(self.fc1(flat).relu()).relu())

    def forward(self, features: Tensor) -> Tensor:
        """A screener's score: the logit whose sigmoid is the softmax's share of whistle."""
        logits = self.late(self.early(features.reshape(-1, picture.SIZE, picture.SIZE), 0), 0)
        return (logits[:, 1] - logits[:, 0])[None]


def load(path: Path) -> tuple[Vgg, bool]:
    """From the authors' checkpoint or an ImageNet VGG16, and whether that has the head. Else it is new."""
    content = weights.read(path)
    with weights.explained(f"{path} does not hold a VGG16 for OpenWhistle's front end"):
        _require_our_picture(content)
        state = content.get("model_state_dict", content)
        widths = [len(state[f"features.{start}.weight"]) for start in BLOCK_STARTS[:-1]]
        network = Vgg(widths, content.get("normalization") or IMAGENET)
        if headed := "fc1.weight" in state:
            network.load_state_dict(state)
        else:
            network.features.load_state_dict(
                {key: state[f"features.{key}"] for key in network.features.state_dict()}
            )
        if not all(weight.isfinite().all() for weight in network.parameters()):
            raise ValueError("some weights are not finite")
    return network, headed


def _require_our_picture(checkpoint: dict[str, Any]) -> None:
    stated = dict(checkpoint.get("spectrogram_config") or {})
    stated["image_size"] = list(
        checkpoint.get("img_size") or stated.get("image_size", _PICTURE["image_size"])
    )
    for key, ours in _PICTURE.items():
        if stated.get(key, ours) != ours:
            raise ValueError(f"it was trained with {key} = {stated[key]}, and the paper's is {ours}")


def to_onnx(network: Vgg, listening: Listening = LISTENING) -> bytes:
    """A model that `[[detector]] model = ...` listens with."""
    return with_metadata(traced(network, (1, 1, 1, picture.SIZE**2), ["score"]), listening)

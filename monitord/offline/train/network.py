"""The screeners' network. It is convolutional in time, unpadded, so a stream is scored as it comes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from monitord.detect.model import Listening
from monitord.offline.train.export import traced, with_metadata
from monitord.offline.train.recipe import Recipe
from monitord.offline.train.scenes import STEP_COLUMNS

ZONES = 4
"""The decision knows which quarter of the spectrum a sound is in."""

# Steps that the first three layers look to either side.
NEAR_STEPS = 2


class Network(nn.Module):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        width, stride, grid = recipe.training.width, recipe.training.bin_stride, recipe.front_end
        self.shape = grid.planes, grid.bins
        self.near = nn.Sequential(
            nn.Conv2d(grid.planes, width // 2, (6, 8), (2, stride), (0, 4 - stride // 2)),
            nn.ReLU(inplace=True),
            nn.Conv2d(width // 2, width, (4, 3), 2, (0, 1)),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, 3, 1, (0, 1)),
            nn.ReLU(inplace=True),
        )
        self.bands = nn.Conv2d(width, 1, 1)
        self.far = nn.Sequential(
            nn.Conv2d(width, width, 3, (1, 2), (0, 1), (2, 1)),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, 3, 1, (0, 1), (3, 1)),
            nn.ReLU(inplace=True),
            nn.MaxPool2d((1, grid.bins // (4 * stride * ZONES))),
            nn.Conv2d(width, 48, (3, ZONES)),
            nn.ReLU(inplace=True),
            nn.Conv2d(48, 32, (3, 1), dilation=(recipe.training.memory_steps, 1)),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 1, 1),
        )
        self.places = recipe.sings
        self.future_steps = recipe.training.future_steps
        self.past_steps = 2 * (NEAR_STEPS + 6 + recipe.training.memory_steps) - self.future_steps
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)
                nn.init.zeros_(layer.bias)
                if layer.out_channels == 1:
                    layer.weight.data *= 0.1
                    layer.bias.data -= 2

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Logits for each step that has its whole context, and for each of its bands."""
        return self._decide(self.near(features))

    def whole(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The same for every step of scenes that have silence before and after."""
        # Further out than this, every step of the silence is like the one before.
        blank = 2 * NEAR_STEPS + 1
        near = self.near(
            functional.pad(features, (0, 0, blank * STEP_COLUMNS, self.future_steps * STEP_COLUMNS))
        )
        return self._decide(torch.cat([near[:, :, :1]] * (self.past_steps - blank) + [near], dim=2))

    def _decide(self, near: Tensor) -> tuple[Tensor, Tensor]:
        bands = self.bands(near)[:, 0, self.past_steps - NEAR_STEPS : NEAR_STEPS - self.future_steps]
        return self.far(near).flatten(1), bands


class Ensemble(nn.Module):
    """Networks trained apart are fooled by different sounds, so their mean is fooled by fewer."""

    def __init__(self, members: list[Network]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        outputs = zip(*(member(features) for member in self.members), strict=True)
        return tuple(sum(rest, first) / len(self.members) for first, *rest in outputs)


def to_onnx(members: list[Network], listening: Listening) -> bytes:
    network = members[0]
    columns = (network.past_steps + network.future_steps + 2) * STEP_COLUMNS
    axes = {"features": {2: "columns"}, "score": {1: "steps"}, "bands": {1: "steps"}}
    whole = Ensemble(members) if members[1:] else network
    model = traced(whole, (1, network.shape[0], columns, network.shape[1]), ["score", "bands"], axes)
    if not network.places:
        del model.graph.output[1]
    return with_metadata(model, listening)

"""The training loop."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.ndimage import maximum_filter1d
from torch import Tensor
from torch.nn import functional

from monitord.offline.train.network import Network
from monitord.offline.train.scenes import STEP_COLUMNS, STEPS, Scene, Scenes

BATCH = 8
MATRIX_RATE = 0.012
OTHER_RATE = 0.003

FALSE_ALERT_COST = 2.0
"""Of a scene's highest false score, against one missed call."""
DOUBTED_COST = 0.4
PLAIN = 3.5
"""The contrast of a sound that no analyst overlooks."""


def fit(network: Network, scenes: Scenes, steps: int) -> Iterator[float]:
    """Train in place, and yield each step's loss."""
    network.to(memory_format=torch.channels_last)
    matrices = [weight for weight in network.parameters() if weight.ndim > 1 and len(weight) > 1]
    others = [weight for weight in network.parameters() if weight.ndim == 1 or len(weight) == 1]
    momenta = [torch.zeros_like(weight) for weight in matrices]
    adam = torch.optim.Adam(others, OTHER_RATE)
    for step in range(steps):
        pace = min((step + 1) / 30, 1, (1 - step / steps) / 0.8)
        batch = [scenes.draw() for _ in range(BATCH)]
        features = _stacked([scene.features for scene in batch]).to(memory_format=torch.channels_last)
        score, bands = network.whole(features)
        peaks = min(1, step / min(400, steps / 4))
        if scenes.excuses_faint and peaks == 1:
            excuse_overlooked(batch, features, score.detach())
        loss, falsest = _loss(score, bands, batch, peaks)
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        adam.param_groups[0]["lr"] = OTHER_RATE * pace
        adam.step()
        _muon(matrices, momenta, MATRIX_RATE * pace)
        for scene, logit in zip(batch, falsest.tolist(), strict=True):
            if logit > -0.5:
                scenes.was_hard(scene)
        yield loss.item()


def _stacked(arrays: list[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(arrays))


def excuse_overlooked(batch: list[Scene], features: Tensor, score: Tensor) -> None:
    """Among logged calls, a faint sound that the network takes for one may be one that was not logged."""
    contrast = functional.avg_pool2d(features[:, 0], (2 * STEP_COLUMNS, 2), (STEP_COLUMNS, 1), (2, 0))
    likely, plain = (
        maximum_filter1d(mask.numpy(), 7, axis=1) for mask in (score > -1, contrast.amax(dim=2) > PLAIN)
    )
    for scene, faint in zip(batch, likely & ~plain, strict=True):
        if not scene.setting.trusted:
            scene.unsure |= faint


def _loss(score: Tensor, bands: Tensor, batch: list[Scene], peaks: float) -> tuple[Tensor, Tensor]:
    """Steps and bands place a call. The peaks decide the alerts: one in each call, and none elsewhere."""
    weight, unsure = _stacked([s.weight for s in batch]), _stacked([s.unsure for s in batch])
    steps = (weight * functional.softplus(-score) + ~unsure * functional.softplus(score)).mean()

    wanted = _stacked([scene.bands for scene in batch])
    cells = 3 * (wanted == 1) * functional.softplus(-bands) + (wanted == 0) * functional.softplus(bands)

    # A call's echo may score without being a false alert.
    echoing = torch.from_numpy(maximum_filter1d(unsure.numpy(), 11, axis=1, origin=3))
    falsest = score.masked_fill(echoing, -30).amax(dim=1)
    inside = np.zeros((sum(len(scene.calls) for scene in batch), STEPS), bool)
    rows, shares = list[int](), list[float]()
    for row, scene in enumerate(batch):
        for first, end in scene.calls:
            inside[len(rows), first:end] = True
            rows.append(row)
            shares.append(len(scene.calls) ** -0.5)
    best = score[rows].masked_fill(~torch.from_numpy(inside), -30).amax(dim=1)
    alerts = (torch.tensor(shares) * functional.softplus(1 - best)).sum()
    costs = torch.tensor([FALSE_ALERT_COST if scene.setting.trusted else DOUBTED_COST for scene in batch])
    alerts += (costs * functional.softplus(falsest)).sum()
    return 3 * steps + 5 * cells.mean() + 0.5 * peaks * alerts / len(batch), falsest.detach()


@torch.no_grad()
def _muon(matrices: list[Tensor], momenta: list[Tensor], rate: float) -> None:
    """Momentum, orthogonalised by Newton-Schulz (Jordan et al., 2024). PyTorch's takes no convolution."""
    for weight, momentum in zip(matrices, momenta, strict=True):
        momentum.lerp_(weight.grad, 0.05)
        update = weight.grad.lerp(momentum, 0.95).flatten(1)
        update /= update.norm() + 1e-12
        for _ in range(5):
            gram = update @ update.T
            update = 3.4445 * update + (2.0315 * gram @ gram - 4.775 * gram) @ update
        weight.mul_(1 - 0.02 * rate).sub_(update.view(weight.shape), alpha=rate)

"""The authors' training: Adam on the cross-entropy, stopped by the validation loss."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from monitord.detect.picture import enlarged
from monitord.errors import InputError
from monitord.offline.openwhistle.vgg.network import BLOCK_STARTS, Vgg
from monitord.offline.openwhistle.vgg.windows import Windows
from monitord.record.messages import Message

BATCH = 4
PATIENCE = 10
PLATEAU = 5
LEAST_RATE = 1e-6

CACHE_BYTES = 4 << 30
"""The frozen blocks' outputs for a split are kept between epochs if they take no more than this."""


@dataclass(frozen=True)
class Schedule:
    epochs: int = 50
    learning_rate: float = 1e-5
    freeze: int = 0
    """How many of the five blocks stay as they are."""
    seed: int = 7


class _Feed:
    """A split's windows as the trained layers get them."""

    def __init__(self, network: Vgg, windows: Windows, frozen: int) -> None:
        self._network, self._levels, self._frozen = network, windows.levels, frozen
        self.labels = torch.from_numpy(windows.labels).to(network.mean.device)
        self.in_order = torch.arange(len(self.labels)).split(BATCH)
        self._kept: Tensor | None = None
        one = self.maps(self.in_order[0][:1])
        if frozen and one.nbytes * len(self.labels) <= CACHE_BYTES:
            kept = torch.empty((len(self.labels), *one.shape[1:]))
            for rows in self.in_order:
                kept[rows] = self.maps(rows).cpu()
            self._kept = kept

    @torch.no_grad()
    def maps(self, rows: Tensor) -> Tensor:
        if self._kept is not None:
            return self._kept[rows].to(self.labels.device)
        pictures = torch.from_numpy(enlarged(self._levels[rows.numpy()])).to(self.labels.device)
        return self._network.early(pictures, self._frozen)

    def logits(self, rows: Tensor) -> Tensor:
        maps = self.maps(rows).contiguous(memory_format=torch.channels_last)
        return self._network.late(maps, self._frozen)


def fit(network: Vgg, training: Windows, validation: Windows, schedule: Schedule) -> Iterator[Message]:
    """Train in place and yield each epoch's figures. The network ends with the weights of the best."""
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    network.to(device, memory_format=torch.channels_last)
    network.features[: BLOCK_STARTS[schedule.freeze]].requires_grad_(False)
    taught, held = (_Feed(network, windows, schedule.freeze) for windows in (training, validation))
    trained = [weight for weight in network.parameters() if weight.requires_grad]
    adam = torch.optim.Adam(trained, schedule.learning_rate, fused=True)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(
        adam, factor=0.5, patience=PLATEAU, min_lr=LEAST_RATE
    )
    best_loss, best_epoch, best = math.inf, 0, None
    for epoch in range(1, schedule.epochs + 1):
        losses = []
        for rows in torch.randperm(len(taught.labels)).split(BATCH):
            loss = functional.cross_entropy(taught.logits(rows), taught.labels[rows])
            adam.zero_grad()
            loss.backward()
            adam.step()
            losses.append(loss.item())
        with torch.no_grad():
            logits = torch.cat([held.logits(rows) for rows in held.in_order])
        held_loss = functional.cross_entropy(logits, held.labels).item()
        if not math.isfinite(held_loss + sum(losses)):
            break
        plateau.step(held_loss)
        if held_loss < best_loss:
            best_loss, best_epoch, best = held_loss, epoch, copy.deepcopy(network.state_dict())
        yield {
            "type": "epoch",
            "schema": 1,
            "epoch": epoch,
            "loss": float(np.mean(losses)),
            "validation_loss": held_loss,
            "validation_accuracy": 100 * (logits.argmax(dim=1) == held.labels).double().mean().item(),
        }
        if epoch - best_epoch >= PATIENCE:
            break
    if best is None:
        raise InputError("the loss is not finite; lower --learning-rate")
    network.load_state_dict(best)
    network.to("cpu", memory_format=torch.contiguous_format)

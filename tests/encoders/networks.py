"""Tiny files of the schemas that the published weights have."""

import numpy as np
import torch


class Trap:
    """Unpickling it would write a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def tone(hertz, seconds, rate_hz, level=0.1):
    return (level * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate_hz)) / rate_hz)).astype("f4")


def randomised(module, seed=0):
    """No weight keeps the value that a loader which skipped it would have too."""
    generator = torch.Generator().manual_seed(seed)
    for name, value in module.state_dict().items():
        if value.is_floating_point():
            spread = (2 / value[0].numel()) ** 0.5 if value.ndim > 1 else 0.1
            value.normal_(0, spread, generator=generator)
            if value.ndim == 1 and name.endswith(("weight", "running_var")):
                value += 1
    return module.eval()

"""Neural representations of a clip. PyTorch is imported only when one that needs it is loaded."""

import re
from pathlib import Path

from monitord.errors import InputError, UsageError, require
from monitord.offline.openwhistle.encoders import weights
from monitord.offline.openwhistle.encoders.base import Encoder
from monitord.settings import nearest

__all__ = ["NAMES", "Encoder", "load_encoder"]

_TRANSFORMERS = {
    "biolingual": "davidrrobinson/biolingual@808bb50859ce7d0c0fcc2b233676c7ba9319107e",
    "openwhistle": "dolphinteam/OpenWhistle-Wav2Vec2.0@b5f156048fc4da1d8d8b7345b61ebef1257b365c",
    "openwhistle-old": "dolphinteam/OpenWhistle-Wav2Vec2.0@985ac11bc6939af5e41383143aad5a0ae6993f68",
}
NAMES = (*weights.AVES, *_TRANSFORMERS)

RATES_HZ = range(1000, 1_000_001)


def load_encoder(name: str) -> Encoder:
    """One of NAMES, a model on the Hub as `owner/name[@revision]`, a folder, or an .onnx or AVES .pt file.

    A trailing `:RATE` is the rate in hertz that clips are resampled to. Raises MonitordError with the
    reason why the encoder cannot be loaded.
    """
    rate_hz = None
    if (rated := re.fullmatch(r"(.+):([0-9]{1,9})", name)) and not Path(name).exists():
        name, rate_hz = rated[1], int(rated[2])
        if rate_hz not in RATES_HZ:
            raise UsageError(f"{name}: a rate of {rate_hz} Hz; the limit is 1,000 to 1,000,000 Hz")
    path = Path(name).expanduser()
    if name.lower() in NAMES or not path.exists():
        path = _fetched(name)
    if path.is_file() and path.suffix.lower() == ".onnx":
        from monitord.offline.openwhistle.encoders.graph import Graph

        return Graph(path, rate_hz)
    if path.is_file() and path.suffix.lower() != ".pt":
        raise InputError(f"{path} is no encoder: name a model's folder, an .onnx file or an AVES .pt file")
    _require_transformers()
    from monitord.offline.openwhistle.encoders.aves import Aves
    from monitord.offline.openwhistle.encoders.pretrained import Pretrained

    return Pretrained(path, rate_hz) if path.is_dir() else Aves(path, rate_hz)


def _fetched(name: str) -> Path:
    if name.lower() in weights.AVES:
        _require_transformers()
        return weights.aves(name.lower())
    address = _TRANSFORMERS.get(name.lower(), name)
    if not weights.on_hub(address):
        likely = nearest(name, list(NAMES))
        raise InputError(f"there is no encoder, file or folder {name!r}; the nearest name is {likely!r}")
    _require_transformers()
    return weights.model_folder(address)


def _require_transformers() -> None:
    for module in ("torch", "transformers"):
        require(module, "encoders")

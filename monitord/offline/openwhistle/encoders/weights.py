"""Finds published weights, and reads them without running any code that they hold."""

import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from monitord.errors import InputError, MonitordError, require

AVES_URL = "https://storage.googleapis.com/esp-public-files/ported_aves"
AVES_CONFIG_SUFFIX = ".model_config.json"
AVES_CONFIG_SHA256 = "5c6ad4a9469bfa0f4ca705eed0cb814241048546833cbd291a32a6082ed96dc9"
AVES = {
    "aves-core": "ccacdb52fadb338772698f6e1301092b18538289dc520e8d775026971fbf8ee3",
    "aves-bio": "7a7dfaff2ea0b617cae1d82d7831e766be2a9ac00e37962a26f0a1b285be2530",
}
"""The SHA-256 of each one's weights, as OpenWhistle's authors recorded it."""


@contextmanager
def explained(fault: str) -> Iterator[None]:
    """Turn whatever a library raises about a user's model into one line. Their errors share no base."""
    try:
        yield
    except MonitordError:
        raise
    except pickle.UnpicklingError as error:
        # PyTorch's own message advises running the file's code.
        raise InputError(f"{fault}: it is damaged or holds Python objects, which are never loaded") from error
    except Exception as error:
        reason = " ".join(str(error).split())[:300] or type(error).__name__
        raise InputError(f"{fault}: {reason}") from error


def read(path: Path) -> dict[str, Any]:
    """A .safetensors file, or a PyTorch file that holds nothing but tensors and plain values."""
    if not path.is_file():
        raise InputError(f"there is no file of weights {path}")
    with explained(f"{path} is not a file of weights"):
        if path.suffix == ".safetensors":
            return require("safetensors.torch", "encoders").load_file(path)
        content = require("torch", "encoders").load(path, map_location="cpu", weights_only=True)
        if not isinstance(content, dict):
            raise ValueError("it holds no dictionary")
        return content


def on_hub(address: str) -> bool:
    """Whether this is `owner/name[@revision]`, and not a local path with a slip in it."""
    match = re.fullmatch(r"(\w[\w.-]*)/\w[\w.-]*(@[\w./-]+)?", address, re.ASCII)
    return bool(match and not Path(match[1]).is_dir() and Path(address).suffix not in (".onnx", ".pt"))


def hub_files(address: str, *patterns: str) -> Path:
    """The folder, in the Hub's cache, of those of a model's files that match."""
    name, _, revision = address.partition("@")
    hub = require("huggingface_hub", "encoders")
    with explained(f"{address} cannot be downloaded"):
        return Path(hub.snapshot_download(name, revision=revision or None, allow_patterns=list(patterns)))


def model_folder(address: str) -> Path:
    """A Transformers model. Many are published in both formats, and one is enough."""
    folder = hub_files(address, "*config.json", "model*.safetensors*")
    return folder if any(folder.glob("*.safetensors")) else hub_files(address, "pytorch_model*.bin*")


def aves(name: str) -> Path:
    """AVES's weights in PyTorch's cache, with their configuration beside them."""
    hub = require("torch.hub", "encoders")
    weights = Path(hub.get_dir()) / "aves" / f"{name.replace('-', '-base-')}.torchaudio.pt"
    config = weights.with_suffix(AVES_CONFIG_SUFFIX)
    for path, sha256 in ((config, AVES_CONFIG_SHA256), (weights, AVES[name])):
        if not path.is_file():
            with explained(f"{AVES_URL}/{path.name} cannot be downloaded"):
                path.parent.mkdir(parents=True, exist_ok=True)
                hub.download_url_to_file(f"{AVES_URL}/{path.name}", str(path), sha256, progress=False)
    return weights

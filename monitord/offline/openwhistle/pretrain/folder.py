"""A run's folder: a Transformers model, what it was trained on, and the state that it resumes from."""

import hashlib
import io
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from transformers import Wav2Vec2FeatureExtractor, Wav2Vec2ForPreTraining

from monitord.errors import UsageError
from monitord.offline.openwhistle.clips import SPLITS, Clip
from monitord.offline.openwhistle.encoders import weights
from monitord.offline.openwhistle.encoders.pretrained import RUN_FILE
from monitord.offline.openwhistle.pretrain.presets import RATE_HZ, Preset
from monitord.record.durable import write_whole

STATE_FILE = "state.pt"
AUDIO = "audio"


def claim(folder: Path, preset: Preset, clips: Sequence[Clip]) -> None:
    """Describe a new run, or check that this is the run that the folder holds. Only its length may change."""
    audio = sorted((str(clip.split), clip.session, round(clip.duration_s, 3)) for clip in clips)
    run = {
        "settings": {key: value for key, value in asdict(preset).items() if key != "steps"},
        "audio": hashlib.sha256(json.dumps(audio).encode()).hexdigest(),
        "sessions": {split: sorted({c.session for c in clips if c.split == split}) for split in SPLITS},
    }
    text, path = json.dumps(run, indent=1), folder / RUN_FILE
    if not path.exists() and any(folder.glob("[!.]*")):
        raise UsageError(f"{folder} holds other files; name a new folder, or that of a run to resume")
    if (folder / STATE_FILE).exists():
        with weights.explained(f"{path} is damaged"):
            old, new = json.loads(path.read_bytes()), json.loads(text)
            changed = [key for key, value in new["settings"].items() if old["settings"][key] != value]
            if changed or old["audio"] != new["audio"]:
                other = (
                    f"another {changed[0].replace('_', ' ')}" if changed else "other audio or another split"
                )
                raise UsageError(
                    f"the run in {folder} began with {other}; repeat its command, or name a new folder"
                )
    write_whole(path, text.encode())


def state(folder: Path) -> dict[str, Any] | None:
    return weights.read(folder / STATE_FILE) if (folder / STATE_FILE).exists() else None


def save(folder: Path, model: Wav2Vec2ForPreTraining, rest: dict[str, Any]) -> None:
    """Each file is replaced whole, and the state last, so a run that is killed here repeats some steps."""
    tensors = {key: value.cpu().contiguous() for key, value in model.state_dict().items()}
    extractor = Wav2Vec2FeatureExtractor(sampling_rate=RATE_HZ, do_normalize=True)
    write_whole(folder / "model.safetensors", safetensors.torch.save(tensors, {"format": "pt"}))
    write_whole(folder / "preprocessor_config.json", extractor.to_json_string().encode())
    write_whole(folder / "config.json", model.config.to_json_string().encode())
    buffer = io.BytesIO()
    torch.save({"model": tensors, **rest}, buffer)
    write_whole(folder / STATE_FILE, buffer.getvalue())

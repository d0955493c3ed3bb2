"""Criteria stored whole under `criteria/<sha256>/`, so that old spans replay after the detectors change."""

import json
from pathlib import Path

from monitord.detect.base import Criterion
from monitord.errors import InputError
from monitord.record.archive import CRITERIA
from monitord.record.durable import write_whole

_MANIFEST = "criterion.json"


def save_criterion(data_dir: Path, criterion: Criterion) -> None:
    folder = data_dir / CRITERIA / criterion.sha256
    if not (folder / _MANIFEST).exists():
        for name, content in criterion.assets.items():
            write_whole(folder / Path(name).name, content)
        write_whole(folder / _MANIFEST, json.dumps(criterion.manifest(), indent=1).encode())


def load_criterion(data_dir: Path, sha256: str) -> Criterion:
    folder = data_dir / CRITERIA / Path(sha256).name
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        assets = {name: (folder / Path(name).name).read_bytes() for name in manifest["assets"]}
        criterion = Criterion(manifest["name"], manifest["kind"], manifest["settings"], assets)
        intact = criterion.sha256 == sha256 and criterion.manifest() == manifest
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"the criterion in {folder} cannot be read: {error}") from error
    if not intact:
        raise InputError(f"the criterion in {folder} has been changed")
    return criterion

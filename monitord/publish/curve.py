"""CURVE keys for ZeroMQ, in the certificate files that its other tools read."""

import struct
from pathlib import Path

import zmq.auth
from zmq.utils import z85

from monitord.errors import UsageError


def make_keys(stem: Path) -> tuple[Path, Path]:
    """Write STEM.key, to hand out, and STEM.key_secret, which only its owner can read."""
    public, secret = Path(f"{stem}.key"), Path(f"{stem}.key_secret")
    for path in (public, secret):
        if path.exists():
            raise UsageError(f"{path} exists; keys are never overwritten")
    stem.parent.mkdir(parents=True, exist_ok=True)
    secret.touch(mode=0o600, exist_ok=False)
    zmq.auth.create_certificates(stem.parent, stem.name)
    return public, secret


def _load(path: Path) -> tuple[bytes, bytes | None]:
    try:
        keys = zmq.auth.load_certificate(path)
        if all(key is None or len(z85.decode(key)) == 32 for key in keys):
            return keys
    except OSError as error:
        raise UsageError(f"cannot read the key {path}: {error.strerror or 'no such file'}") from error
    except (ValueError, LookupError, struct.error):
        pass
    raise UsageError(f"{path} is not a CURVE key; make one with: monitord listen --make-keys NAME")


def public_key(path: Path) -> bytes:
    return _load(path)[0]


def key_pair(path: Path) -> tuple[bytes, bytes]:
    public, secret = _load(path)
    if secret is None:
        raise UsageError(f"{path} holds only a public key; give the .key_secret file")
    return public, secret

"""The station's key, and the signing and checking of certificates."""

import hashlib
import json
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from monitord.errors import InputError, UsageError
from monitord.record.durable import write_whole
from monitord.record.messages import Message

PRIVATE_KEY, PUBLIC_KEY = "station.key", "station.pub"
SIGNED = ("certificate", "seal")


def signed_bytes(certificate: Message) -> bytes:
    """Every field but the signature, as compact JSON with sorted keys."""
    fields = {key: value for key, value in certificate.items() if key != "signature"}
    return json.dumps(fields, sort_keys=True, separators=(",", ":")).encode()


def certificate_hash(certificate: Message) -> str:
    return hashlib.sha256(signed_bytes(certificate)).hexdigest()


def signature_holds(certificate: Message) -> bool:
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(certificate["public_key"]))
        key.verify(bytes.fromhex(certificate["signature"]), signed_bytes(certificate))
    except (InvalidSignature, ValueError):
        return False
    return True


def read_public_key(given: str) -> str:
    """The key in hex, from a PEM file or from the hex itself."""
    try:
        if Path(given).is_file():
            key = serialization.load_pem_public_key(Path(given).read_bytes())
        else:
            key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(given))
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise UsageError(f"{given} is neither a {PUBLIC_KEY} file nor an Ed25519 key in 64 hex digits")
    return key.public_bytes_raw().hex()


class Signer:
    """Holds the station's key, which it makes on the first run."""

    def __init__(self, data_dir: Path) -> None:
        path, pem = data_dir / PRIVATE_KEY, serialization.Encoding.PEM
        if not path.exists():
            secret = Ed25519PrivateKey.generate().private_bytes(
                pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            )
            write_whole(path, secret, mode=0o600)
        try:
            key = serialization.load_pem_private_key(path.read_bytes(), None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            raise InputError(f"{path} is not an Ed25519 private key; restore it from a backup")
        self._key = key
        self._public_hex = key.public_key().public_bytes_raw().hex()
        public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
        if not (data_dir / PUBLIC_KEY).exists() or (data_dir / PUBLIC_KEY).read_bytes() != public:
            write_whole(data_dir / PUBLIC_KEY, public)

    def sign(self, record: Message, head: str) -> Message:
        """Tie a certificate or a seal to the row before it."""
        complete = {**record, "head": head, "public_key": self._public_hex}
        return {**complete, "signature": self._key.sign(signed_bytes(complete)).hex()}

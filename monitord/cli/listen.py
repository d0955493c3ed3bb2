"""`monitord listen`: print a station's alerts as they come."""

import argparse
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from monitord.cli.output import add_json_flag, plain, print_json
from monitord.errors import UsageError
from monitord.publish.client import PASSWORD_VARIABLE, Subscriber
from monitord.publish.curve import make_keys
from monitord.publish.lines import BOOKKEEPING, describe
from monitord.publish.schemas import message_types
from monitord.publish.wire import DEFAULT_ADDRESS
from monitord.record.messages import Message
from monitord.record.watch_messages import ReviewState
from monitord.settings import unknown

_MQTT_FILES = {
    "ca_file": "the authority that signed the broker's certificate",
    "cert_file": "this client's certificate",
    "key_file": "and its key",
    "password_file": f"holds the password, unless {PASSWORD_VARIABLE} does",
}


def _words(text: str) -> list[str]:
    return [word.strip().casefold() for word in text.split(",") if word.strip()]


def _name_words(species: str) -> set[str]:
    return {word.removesuffix("s") for word in re.split(r"[\s_-]+", species.casefold())}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "address",
        nargs="?",
        default=DEFAULT_ADDRESS,
        help="tcp://HOST:PORT for ZeroMQ, or mqtt[s]://[USER@]HOST[:PORT][/STATION] (default: %(default)s)",
    )
    add_json_flag(parser)
    filters = parser.add_argument_group("filters (repeat one, or give a list with commas)")
    for name, meaning in [
        ("type", "such as encounter or status"),
        ("species", 'such as "fin whale", or just fin'),
        ("review", ", ".join(get_args(ReviewState))),
    ]:
        filters.add_argument(f"--{name}", action="extend", type=_words, default=[], help=meaning)
    start = parser.add_argument_group("where to start (default: now)")
    start.add_argument("--after-seq", type=int, metavar="N", help="fetch what follows N; 0 is everything")
    start.add_argument(
        "--resume", type=Path, metavar="FILE", help="keep the position here, and go on from it"
    )
    parser.add_argument(
        "--silence", type=float, default=10, metavar="SECONDS", help="alarm with no heartbeat (default: 10)"
    )
    keys = parser.add_argument_group("ZeroMQ CURVE")
    keys.add_argument("--server-key", type=Path, metavar="FILE", help="the station's .key file")
    keys.add_argument("--secret-key", type=Path, metavar="FILE", help="this client's .key_secret file")
    keys.add_argument("--make-keys", type=Path, metavar="NAME", help="write a pair of key files, and exit")
    mqtt = parser.add_argument_group("MQTT")
    for name, meaning in _MQTT_FILES.items():
        mqtt.add_argument(f"--{name.replace('_', '-')}", type=Path, metavar="FILE", help=meaning)


@dataclass
class Filter:
    types: list[str]
    species: list[str]
    reviews: list[str]
    hidden: frozenset[str]
    """The types that are left out unless they are asked for."""
    _shown: set[str] = field(default_factory=set)
    _left_out: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        types = [name for name in (*message_types(), "past_status") if name != "page"]
        for option, given, valid in [
            ("type", self.types, types),
            ("review", self.reviews, get_args(ReviewState)),
        ]:
            for word in given:
                if word not in valid:
                    raise UsageError(unknown(f"--{option}", word, valid))

    def passes(self, message: Message) -> bool:
        if message["type"] not in self.types if self.types else message["type"] in self.hidden:
            return False
        wanted = self._species_fits(message) and self._review_fits(message)
        if message["type"] == "encounter":
            # Whoever was told of an animal must also hear when that is taken back.
            wanted = wanted or message["encounter_id"] in self._shown
            if wanted:
                self._shown.add(message["encounter_id"])
        return wanted

    def _species_fits(self, message: Message) -> bool:
        if not (self.species and message.get("species")):
            return True
        species = message["species"]
        fits = any(_name_words(name) <= _name_words(species) for name in self.species)
        if not fits and species not in self._left_out:
            # Users name their own species, so a misspelt one cannot be refused at the start.
            self._left_out.add(species)
            print(f"--species leaves out {plain(species)}", file=sys.stderr)
        return fits

    def _review_fits(self, message: Message) -> bool:
        """A call is published before anyone has reviewed it."""
        if not self.reviews or message["type"] not in ("encounter", "detection", "set_aside"):
            return True
        return message.get("review", "unreviewed") in self.reviews


def run(args: argparse.Namespace) -> int:
    if args.make_keys:
        public, secret = make_keys(args.make_keys)
        print(f"{public}: hand this out\n{secret}: keep this to yourself")
        return 0
    wanted = Filter(args.type, args.species, args.review, frozenset() if args.json else BOOKKEEPING)
    subscriber = Subscriber(
        args.address,
        after_seq=args.after_seq,
        position_file=args.resume,
        silence_s=args.silence,
        heartbeats="heartbeat" in args.type,
        server_key=args.server_key,
        secret_key=args.secret_key,
        **{name: getattr(args, name) for name in _MQTT_FILES if getattr(args, name)},
    )
    with subscriber:
        print(f"listening to {args.address}", file=sys.stderr)
        for message in subscriber:
            if not wanted.passes(message):
                if message.get("local") or message.get("offline"):
                    # No filter may make a dead station look like a quiet sea.
                    print(describe(message), file=sys.stderr)
            elif args.json:
                print_json(message)
            else:
                print(describe(message), flush=True)
    return 0

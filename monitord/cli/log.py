"""`monitord log`: an operator's record, written through the running daemon."""

import argparse
import json
import os
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

from monitord.cli.output import add_json_flag, plain, print_json
from monitord.daemon.config import load
from monitord.errors import MonitordError, UsageError
from monitord.watch.operators import ACTIONS, VERDICTS

_TIMEOUT_S = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    words = [word.replace("_", "-") for word in (*ACTIONS, *VERDICTS)]
    parser.add_argument("config", type=Path, help="the running watch's configuration")
    parser.add_argument(
        "what", type=lambda word: word.replace("_", "-"), choices=words, metavar="WHAT", help=", ".join(words)
    )
    parser.add_argument("target", nargs="?", help="for a review: a detection's id, or an encounter_id")
    parser.add_argument(
        "--operator",
        default=os.environ.get("MONITORD_OPERATOR"),
        help="your name (default: $MONITORD_OPERATOR)",
    )
    parser.add_argument("--species", help="for relabel, heard and sighted")
    parser.add_argument("--range-m", type=float, help="from the sound source to the animal")
    parser.add_argument("--note", help="any remark; for an override, the reason")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    http = load(args.config).http
    if http is None or not http.port:
        raise UsageError(
            f"{args.config}: records go through the daemon, which needs [http] with a fixed port"
        )
    word = args.what.replace("-", "_")
    request = {key: getattr(args, key) for key in ("operator", "target", "species", "range_m", "note")}
    record = _post(http.url, http.token(), {**request, "verdict" if word in VERDICTS else "action": word})
    if args.json:
        print_json(record)
    else:
        kept = f"record {record['seq']}" if record["seq"] else "not stored yet: the ledger cannot be written"
        print(
            plain(
                f"{record['time'] or 'undated'} {record['operator']}: {args.what} ({kept}, id {record['id']})"
            )
        )
    return 0


def _post(url: str, token: str | None, body: dict[str, Any]) -> dict[str, Any]:
    headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {token}"} if token else {})}
    request = urllib.request.Request(f"{url}/api/records", json.dumps(body).encode(), headers)
    # A ship's proxy settings must not see the token.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(request, timeout=_TIMEOUT_S) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        with error:
            is_ours = error.headers.get_content_type() == "application/json"
            cause = (
                json.load(error).get("error") if is_ours else f"{url} answered {error.code} {error.reason}"
            )
        raise (UsageError if error.code < 500 else MonitordError)(plain(cause)) from error
    except urllib.error.URLError as error:
        raise MonitordError(f"no watch answers at {url} ({error.reason}); nothing was recorded") from error
    except (OSError, ValueError) as error:
        raise MonitordError(
            f"no clear answer from {url} ({error}); see the console before you repeat it"
        ) from error

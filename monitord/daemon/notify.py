"""systemd's notification protocol: one datagram for each change of state."""

import logging
import math
import os
import socket

log = logging.getLogger(__name__)


def watchdog_s() -> float:
    """How long systemd waits for a sign of life."""
    return int(os.environ.get("WATCHDOG_USEC") or 0) / 1e6 or math.inf


def notify(state: str) -> None:
    """Does nothing unless systemd started the daemon with `Type=notify`."""
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            channel.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)
    except OSError as error:
        log.warning("systemd cannot be told %r: %s", state, error)

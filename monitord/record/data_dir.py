"""Taking a data_dir for one daemon, and keeping a damaged ledger aside."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from monitord.errors import MonitordError
from monitord.record.archive import ARCHIVE, CLIPS, CRITERIA
from monitord.record.certificates import PRIVATE_KEY, PUBLIC_KEY
from monitord.record.durable import make_folder
from monitord.record.ledger import LEDGER_FILE, DamagedLedgerError, LedgerWriter
from monitord.stream.times import to_datetime

log = logging.getLogger(__name__)


@contextmanager
def locked(data_dir: Path) -> Iterator[None]:
    """The kernel holds the lock, so it goes with the process however that ends."""
    make_folder(data_dir)
    lock = FileLock(data_dir / "daemon.lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise MonitordError(f"another monitord is already running on {data_dir}") from None
    try:
        yield
    finally:
        lock.release()


def kept_aside(data_dir: Path) -> list[Path]:
    return sorted(data_dir.glob("damaged-*"))


def open_ledger(data_dir: Path, station: str) -> LedgerWriter:
    """The watch must go on, so a ledger that cannot be read is moved away, with its samples."""
    if not (data_dir / LEDGER_FILE).exists() and (data_dir / ARCHIVE).exists():
        _move_aside(data_dir, f"{data_dir / LEDGER_FILE} is missing")
    elif (data_dir / PUBLIC_KEY).exists() and not (data_dir / PRIVATE_KEY).exists():
        # Signed on with a new key, the ledger would fail its audit.
        _move_aside(data_dir, f"{data_dir / PRIVATE_KEY} is missing, so the ledger cannot go on")
    try:
        return LedgerWriter(data_dir, station)
    except DamagedLedgerError as error:
        _move_aside(data_dir, str(error))
        return LedgerWriter(data_dir, station)


def _move_aside(data_dir: Path, why: str) -> None:
    aside = data_dir / f"damaged-{to_datetime(time.time_ns()):%Y%m%dT%H%M%S.%fZ}"
    make_folder(aside)
    # The ledger goes last, so that a crash halfway is met by the same fault at the next start.
    for name in (ARCHIVE, CLIPS, CRITERIA, f"{LEDGER_FILE}-wal", f"{LEDGER_FILE}-shm", LEDGER_FILE):
        if (data_dir / name).exists():
            (data_dir / name).rename(aside / name)
    log.error("%s; it is kept with its archive in %s, and a new ledger begins", why, aside)

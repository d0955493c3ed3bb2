"""The audit of a watch, by someone who does not trust it."""

from pathlib import Path

from monitord.errors import InputError
from monitord.offline.cluster import Workers
from monitord.offline.splitting import task_bytes
from monitord.offline.verify.chain import ChainWalk
from monitord.offline.verify.coverage import check_coverage
from monitord.offline.verify.samples import SampleCheck
from monitord.offline.verify.stints import Stint
from monitord.offline.verify.verdict import Verdict
from monitord.record.ledger import Ledger

__all__ = ["Verdict", "verify"]


def _replay(stints: list[Stint], verdict: Verdict, jobs: int | None, scheduler: str | None) -> None:
    with Workers(jobs, scheduler, task_bytes(stint.shelf.format for stint in stints)) as workers:
        size = workers.size
        for part in workers.map(Stint.replay, (part for stint in stints for part in stint.split(size))):
            verdict.add_replay(part)


def verify(
    data_dir: Path,
    key: str | None = None,
    replay: bool = True,
    since: str | None = None,
    until: str | None = None,
    *,
    hash_samples: bool = False,
    head: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Verdict:
    """Check the ledger, or the spans that start in a period. A replay hashes the samples too.

    `key` is the station's public key in hex. `head` is a row's hash that was kept elsewhere.
    """
    verdict = Verdict(pinned=key is not None, hashed=replay or hash_samples, replayed=replay)
    with Ledger(data_dir) as ledger:
        try:
            walk = ChainWalk(ledger, verdict, key)
            walk.run(since, until, head)
            if verdict.ok:
                check_coverage(ledger, walk, verdict)
            if verdict.ok and verdict.hashed:
                check = SampleCheck(ledger, verdict)
                stints = [stint for account in walk.epochs.values() for stint in check.run(account)]
                if replay and stints:
                    _replay(stints, verdict, jobs, scheduler)
        except InputError as error:
            verdict.fail(str(error))
    return verdict

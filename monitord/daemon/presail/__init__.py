"""The pre-sail test: everything that a watch depends on, tried in port."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from monitord.daemon.config import Config
from monitord.daemon.inputs import Input
from monitord.daemon.presail import channels, host
from monitord.daemon.presail.capture import Sample, take
from monitord.daemon.presail.finding import Finding
from monitord.daemon.presail.links import try_links
from monitord.text import some

_CLOCKS_APART_S = 5.0


def presail(config: Config, inputs: list[Input], seconds: float) -> Iterator[Finding]:
    """The sources are opened together, as in a watch, and judged in turn, so that CPU times are true."""

    def listen(item: Input) -> Sample | str:
        return take(
            item.source, cache(lambda fmt: channels.seconds_needed(fmt, item.criteria_for(fmt), seconds))
        )

    with ThreadPoolExecutor(len(inputs)) as threads:
        taken = list(threads.map(listen, inputs))
    needs, formats = {}, []
    for item, sample in zip(inputs, taken, strict=True):
        name = item.settings.name
        if isinstance(sample, str):
            yield Finding(name, "stream", "failed", sample)
            continue
        criteria = item.criteria_for(sample.format)
        yield from _stream(item, sample)
        for detector in sorted({spec.name for spec in item.detectors} - {each.name for each in criteria}):
            yield Finding(name, detector, "failed", "this stream cannot carry its calls")
        yield from channels.judge(name, sample, criteria)
        needs[name] = channels.cores_needed(sample, criteria)
        formats.append(sample.format)
    yield from asyncio.run(try_links(config))
    if needs:
        yield host.processor(needs)
    yield host.clock()
    yield host.disk(config, formats)


def _stream(item: Input, sample: Sample) -> Iterator[Finding]:
    name, fmt = item.settings.name, sample.format
    shape = f"{fmt.channels} channel{'s' * (fmt.channels != 1)} at {float(fmt.rate_hz):g} Hz"
    heard = f"{fmt.seconds(len(sample.samples)):.1f} s of {shape}"
    if sample.breaks:
        yield Finding(name, "stream", "warning", f"{heard}, with breaks: {some(sample.breaks, 3)}")
    else:
        yield Finding(name, "stream", "ok", heard)
    ahead_s = sample.clock_ahead_s
    if ahead_s is not None and abs(ahead_s) > _CLOCKS_APART_S and item.settings.kind != "simulated":
        side = "ahead of" if ahead_s > 0 else "behind"
        yield Finding(name, "clock", "warning", f"its times are {abs(ahead_s):,.0f} s {side} this computer's")

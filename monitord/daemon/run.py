"""The daemon's life: start everything in order, keep watch, and flush on the way out."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack

from aiohttp import web

from monitord.console.server import ConsoleServer
from monitord.daemon.config import Config
from monitord.daemon.feed import Feed
from monitord.daemon.hearing import HearingService
from monitord.daemon.housekeeping import Housekeeping
from monitord.daemon.inputs import Input, prepare
from monitord.daemon.notify import notify
from monitord.daemon.vitals import Vitals
from monitord.daemon.watch import WatchService
from monitord.errors import MonitordError
from monitord.pipeline.station import SourceState, Station
from monitord.publish.metrics import Metrics
from monitord.publish.mqtt import MqttSink
from monitord.publish.zeromq import ZmqSink
from monitord.record.data_dir import kept_aside, locked, open_ledger
from monitord.record.outbox import Outbox

log = logging.getLogger(__name__)


async def keep_watch(
    config: Config, stop: asyncio.Event, on_ready: Callable[[str], None] = lambda url: None
) -> int:
    """Until `stop`, or until every source has ended. Returns the exit status."""
    inputs = prepare(config)
    async with AsyncExitStack() as stack:
        stack.enter_context(locked(config.data_dir))
        outbox = Outbox(open_ledger(config.data_dir, config.station))
        stack.push_async_callback(outbox.close)
        station, feeds = _station(config, outbox, inputs)
        housekeeping = Housekeeping(config.retention, station)
        vitals = Vitals(station, feeds, housekeeping)
        metrics = await _start_sinks(stack, config, outbox)
        stack.callback(vitals.beat)
        stack.push_async_callback(outbox.seal)
        for feed in feeds:
            await feed.recover()
            # Real hardware is archived while the kernels compile. A replay would only start behind its pace.
            if all(item.source.can_wait for item in inputs):
                await feed.warm_up()
        await _raise_standing_alarms(config, outbox)
        url = await _start_services(stack, config, station, metrics, vitals)
        log.info("%s is on watch; console at %s", config.station, url)
        notify("READY=1")
        on_ready(url)
        await _run(feeds, stop, vitals, housekeeping)
        notify("STOPPING=1")
    if outbox.unstored:
        raise MonitordError(f"{len(outbox.unstored)} records were not stored: {outbox.alarms['ledger']}")
    return int(any(feed.failed for feed in feeds) and not stop.is_set())


def _station(config: Config, outbox: Outbox, inputs: list[Input]) -> tuple[Station, list[Feed]]:
    station, feeds = Station(config.station, config.data_dir, outbox, {}), []
    outbox.steady_s = lambda: station.now()[0]
    for item in inputs:
        name, source = item.settings.name, item.source
        state = SourceState(name, [spec.name for spec in item.detectors], source.live, source.speed)
        station.sources[name] = state
        feeds.append(Feed(station, state, source, item.formats, item.criteria_for))
    return station, feeds


async def _start_sinks(stack: AsyncExitStack, config: Config, outbox: Outbox) -> Metrics:
    sinks: list[ZmqSink | MqttSink] = [await stack.enter_async_context(ZmqSink(config.zmq, outbox))]
    if config.mqtt:
        sinks.append(await stack.enter_async_context(MqttSink(config.mqtt, outbox, config.data_dir)))
    return stack.enter_context(Metrics(outbox, sinks))


async def _raise_standing_alarms(config: Config, outbox: Outbox) -> None:
    folders = ", ".join(folder.name for folder in kept_aside(config.data_dir))
    detail = f"a damaged ledger is kept aside in {folders}; move it out of the data_dir to end this alarm"
    await outbox.alarm("damaged ledger", detail if folders else None)


async def _start_services(
    stack: AsyncExitStack, config: Config, station: Station, metrics: Metrics, vitals: Vitals
) -> str:
    calibrations = {source.name: source.calibration for source in config.source if source.calibration}
    watch = WatchService(
        station,
        mitigation=config.mitigation,
        navigation=config.navigation,
        site=config.site,
        placements={source.name: source.placement for source in config.source if source.placement},
        calibrations=calibrations,
    )
    await stack.enter_async_context(watch)
    levels = {
        name: calibrations[name].full_scale_db if name in calibrations else None for name in station.sources
    }
    await stack.enter_async_context(HearingService(config.hearing, station, levels))

    async def render_metrics(_: web.Request) -> web.Response:
        return web.Response(body=metrics.render(), headers={"Content-Type": metrics.content_type})

    routes = [web.get("/metrics", render_metrics), web.get("/healthz", vitals.healthz)]
    return (await stack.enter_async_context(ConsoleServer(config.http, station, watch, routes))).url


async def _run(feeds: list[Feed], stop: asyncio.Event, vitals: Vitals, housekeeping: Housekeeping) -> None:
    """A fault in any task ends them all: a daemon that is half dead must not look alive."""

    async def stop_feeds() -> None:
        await stop.wait()
        log.info("stopping")
        await asyncio.gather(*(feed.stop() for feed in feeds))

    try:
        async with asyncio.TaskGroup() as group:
            helpers = [group.create_task(job) for job in (vitals.run(), stop_feeds())]
            tidying = group.create_task(housekeeping.run())
            await asyncio.wait([group.create_task(feed.run()) for feed in feeds])
            housekeeping.finish()
            await asyncio.wait([tidying])
            for task in helpers:
                task.cancel()
    except* MonitordError as faults:
        first: BaseException = faults
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        raise first from None

"""The page in Chromium, as an operator uses it."""

import contextlib
import re
import signal
import threading
import time
from itertools import count
from queue import Empty, SimpleQueue

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from monitord.watch.profile import FOLDER
from tests.console.client import TOKEN
from tests.publishers import FramePublisher
from tests.support import monitord, program, wait_for
from tests.watches import Watch, sea

RATE = 250
PATIENCE_MS = 120_000
NAME = "<img src=x onerror=alert(1)>"
COUNT_SOUNDS = """
window.sounds = { OscillatorNode: 0, AudioBufferSourceNode: 0 };
for (const kind in sounds) {
  const start = window[kind].prototype.start;
  window[kind].prototype.start = function (...args) { sounds[kind]++; return start.apply(this, args); };
}"""
# In one turn of the page's script, so that no slow answer can come between the look and the click.
START_WHEN_CLEAR = (
    "document.body.dataset.state == 'clear' && !document.querySelector('[data-action=soft_start]').click()"
)
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture
def page():
    """Any error in its scripts fails the test."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), timeout=PATIENCE_MS)
        context = browser.new_context(viewport={"width": 1280, "height": 720})
        context.set_default_timeout(PATIENCE_MS)
        page, errors = context.new_page(), []
        page.on("pageerror", errors.append)
        page.on("dialog", errors.append)
        page.add_init_script(COUNT_SOUNDS)
        yield page
        browser.close()
    assert not errors


@contextlib.contextmanager
def flowing(sender):
    """Noise goes on in real time. What this yields puts in a stretch at once, with calls in it."""
    waiting, done, seeds = SimpleQueue(), threading.Event(), count()

    def send():
        while not done.is_set():
            try:
                samples = waiting.get(timeout=0.2)
            except Empty:
                samples = sea(0.2, rate=RATE, seed=next(seeds))
            for piece in np.array_split(samples, len(samples) // (5 * RATE) or 1):
                sender.send(piece)

    sender.wait_for_subscriber()
    (thread := threading.Thread(target=send)).start()
    try:
        yield lambda seconds, calls=(): waiting.put(sea(seconds, calls, rate=RATE, seed=next(seeds)))
    finally:
        done.set()
        thread.join()


def answer(page, **fields):
    for name, value in fields.items():
        page.fill(f"dialog input[name={name}]", value)
    page.click("#dialog-submit")
    expect(page.locator("dialog")).to_be_hidden()


def sounds(page, kind):
    before = page.evaluate(f"sounds.{kind}")
    wait_for(lambda: page.evaluate(f"sounds.{kind}") > before, 120)


def ready(page, verdict):
    expect(page.locator("#call-verdict")).to_contain_text(verdict)
    expect(page.locator("[data-verdict=confirm]")).to_be_enabled()


def test_an_operator_keeps_a_watch_from_prewatch_to_report(tmp_path, page):
    rules = (FOLDER / "us-seismic.toml").read_text().replace("max_lag_s = 15", "max_lag_s = 600")
    (tmp_path / "permit.toml").write_text(rules.replace("prewatch_min = 30", "prewatch_min = 6"))
    state = page.locator("#state")
    with FramePublisher(RATE) as sender:
        source = {"name": "towed", "kind": "zmq", "address": sender.address, "detectors": ["fin-20hz"]}
        watch = Watch(tmp_path, source, mitigation={"profile": "permit.toml"}, hearing={"enabled": False})
        with watch.running() as daemon, flowing(sender) as play:
            page.goto(f"http://127.0.0.1:{watch.port}/")
            expect(state).to_have_text("Pre-watch")
            expect(page.locator("#countdown")).to_have_text(re.compile(r"0\d:\d\d"))
            expect(page.locator("#caveats")).to_contain_text(
                re.compile("Acoustic only.*Nobody on watch.*dolphin")
            )
            page.click("#operator")
            answer(page, operator=NAME)
            expect(page.locator("#caveats")).to_contain_text(f"On watch: {NAME}")
            play(380)
            expect(state).to_have_text("Clear")

            play(20, calls=[5])
            expect(state).to_have_text("Delay")
            expect(page.locator("#silence")).to_be_visible()
            wait_for(lambda: page.evaluate("sounds.OscillatorNode") > 2)
            ready(page, "unreviewed")
            page.keyboard.press("p")
            wait_for(lambda: page.evaluate("sounds.AudioBufferSourceNode"))
            page.keyboard.press("Control+c")
            page.keyboard.press("r")
            ready(page, f"rejected by {NAME}")
            expect(state).to_have_text("Clear")

            wait_for(lambda: page.evaluate(START_WHEN_CLEAR))
            expect(page.locator("#countdown-label")).to_have_text("until full power")
            play(20, calls=[5])
            expect(page.locator("#prompts")).to_contain_text("Give a range")
            ready(page, "unreviewed")
            page.keyboard.press("g")
            answer(page, range_m="800")
            expect(state).to_have_text("Shutdown")
            sounds(page, "OscillatorNode")
            page.click("[data-action=stop]")
            expect(state).to_have_text("Delay")
            expect(page.locator("#timeline")).to_contain_text("shutdown")

            page.click("[data-action=full_power]")
            expect(page.locator("#dialog-title")).to_have_text("Full power without clearance")
            page.click("#dialog-cancel")
            page.keyboard.press("r")
            expect(state).to_have_text("Clear")

            # No detection waits for review here, so it is the end of the clearance that sounds.
            page.click("[data-action=sighted]")
            answer(page, species="minke whale")
            expect(state).to_have_text("Delay")
            expect(page.locator("#silence")).to_be_visible()
            page.keyboard.press("s")
            expect(page.locator("#silence")).to_be_hidden()
            page.click("#encounters li:has-text('minke whale') button")
            ready(page, "confirmed")
            page.keyboard.press("z")
            answer(page)
            expect(state).to_have_text("Clear")

            # A frozen daemon closes no connection, so only the page's own clock can tell.
            daemon.send_signal(signal.SIGSTOP)
            try:
                time.sleep(3)
                covered = "getComputedStyle(document.getElementById('stalled')).opacity == 1"
                assert page.evaluate(f"document.body.dataset.state == 'unknown' || {covered}")
                expect(state).to_have_text("Connection lost")
                assert "clear" not in f"{page.title()} {page.inner_text('body')}".lower()
                sounds(page, "OscillatorNode")
            finally:
                daemon.send_signal(signal.SIGCONT)
            expect(state).not_to_have_text("Connection lost")

            with page.expect_popup() as opened:
                page.click("#report")
            rows = opened.value.locator("#operations tbody tr")
            expect(rows).to_have_text(
                [
                    re.compile(text)
                    for text in (r"sign on\s*pre-watch", r"soft start\s*clear", r"stop\s*shutdown", "minke")
                ]
            )
            expect(rows.first).to_contain_text(NAME)
            expect(opened.value.locator(".tiles")).to_contain_text("Passed")
        expect(state).to_have_text("Connection lost")
    assert [review["verdict"] for review in watch.records("review")] == [
        "reject",
        "range",
        "reject",
        "left_zone",
    ]
    assert monitord("verify", watch.data_dir, "--no-replay").code == 0


def test_arrays_cables_listening_and_themes_on_a_tablet(station, locked, page):
    def inked(selector):
        """How many colours a canvas holds."""
        pixels = "canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.buffer"
        return page.locator(selector).first.evaluate(f"(canvas) => new Set(new Uint32Array({pixels})).size")

    page.set_viewport_size({"width": 820, "height": 1180})
    page.goto(station.url)
    expect(page.locator("#reason")).to_have_text("pair: ended; cable: ended")
    expect(page.locator("#plan")).to_be_visible()
    expect(page.locator("#bearings")).to_be_visible()
    for selector in (".spectrogram canvas", ".waterfall canvas", "#call-picture", "#plan", "#bearings"):
        wait_for(lambda selector=selector: inked(selector) > 20)
    assert page.evaluate("document.documentElement.scrollWidth") == 820

    page.locator(".chips button").first.click()
    ready(page, "unreviewed")
    page.keyboard.press("Shift+C")
    answer(page, operator="Op")
    expect(page.locator(".chips button")).to_have_text(["✓", "✓"])
    page.locator("text=Listen >> nth=-1").click()
    sounds(page, "AudioBufferSourceNode")

    page.keyboard.press("t")
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "night")

    page.goto(locked.url)
    expect(page.locator("#state")).to_have_text("Locked")
    answer(page, token=TOKEN)
    expect(page.locator("#state")).to_have_text("Listening")

    expect(page.locator("#stalled")).to_have_css("opacity", "0")
    wait_for(lambda: page.evaluate("1") and page.workers)[-1].evaluate("postMessage = () => {}")
    expect(page.locator("#stalled")).to_have_css("opacity", "1")

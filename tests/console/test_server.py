"""What the console's server gives, and whom it refuses."""

import io
import json
import socket
from urllib.parse import quote, urlencode

import aiohttp
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from monitord.console.guards import MAX_REQUEST_BYTES
from monitord.console.media import MAX_LISTENERS
from monitord.watch.operators import ACTIONS, VERDICTS
from tests.console.client import JSON, TOKEN
from tests.support import monitord, wait_for
from tests.watches import Watch

PRIVATE = [
    *("/api/state", "/api/calls", "/api/calls/x/audio", "/api/strip?source=live", "/api/listen?source=live"),
    *("/api/timeline", "/report", "/metrics", "/healthz"),
]
SIGN_ON = json.dumps({"operator": "Guard", "action": "sign_on"})


def brightest(image):
    """As shares of the height from the bottom, and of the width."""
    rows, columns = np.nonzero(image >= 0.9 * image.max())
    return 1 - (np.median(rows) + 0.5) / len(image), (np.median(columns) + 0.5) / image.shape[1]


def test_a_live_spectrogram_and_a_waterfall_show_the_call_when_and_where_it_was(station):
    for source, view, (low, high), expected in (("pair", 0, (5.6, 56), 20), ("cable", 0, (0, 5850), 4500)):
        image, about = station.ask(f"/api/strip?source={source}&view={view}").picture()
        up, along = brightest(image)
        time_s = about["start_s"] + along * (about["end_s"] - about["start_s"])
        assert time_s == pytest.approx(station.call(source)["steady_s"] + 0.5, abs=0.6)
        assert low + up * (high - low) == pytest.approx(expected, rel=0.15)


def test_a_call_opens_to_its_picture_and_to_sound_that_is_sped_up_into_hearing(station):
    path = f"/api/calls/{station.call('pair')['id']}"
    image, about = station.ask(f"{path}/spectrogram").picture()
    up, along = brightest(image)
    assert about["call_s"][0] < along * about["duration_s"] < about["call_s"][1]
    assert np.interp(up, [0, 1], about["band_hz"]) == pytest.approx(20, abs=3)
    sound, rate_hz = soundfile.read(io.BytesIO(station.ask(f"{path}/audio").body))
    assert len(sound) / rate_hz == pytest.approx(about["duration_s"] / about["speed"], rel=0.01)
    peak_hz = np.abs(np.fft.rfft(sound)).argmax() * rate_hz / len(sound)
    assert peak_hz > 200
    assert peak_hz / about["speed"] == pytest.approx(20, abs=3)


def test_a_review_changes_the_call_and_its_encounter_and_keeps_the_text(station):
    call, species = station.call("cable"), "<b>x</b> & 'y'"
    assert station.log(verdict="relabel", target=call["id"], species=species).json()["seq"]
    assert (station.call("cable")["species"], station.call("cable")["review"]) == (species, "confirmed")
    wait_for(lambda: species in [each["species"] for each in station.ask("/api/calls").json()["encounters"]])
    station.log(action="sign_on", operator=species)
    timeline = wait_for(lambda: (html := station.ask("/api/timeline").json()["html"]).count("watch") and html)
    assert "<b>" not in timeline
    assert "&lt;b&gt;x" in timeline


async def test_listening_streams_sound_to_a_limited_number_of_pages(station):
    async with aiohttp.ClientSession(station.url) as session:
        sockets = [await session.ws_connect("/api/listen?source=live") for _ in range(MAX_LISTENERS)]
        with pytest.raises(aiohttp.WSServerHandshakeError, match="429"):
            await session.ws_connect("/api/listen?source=live")
        assert np.frombuffer(await sockets[0].receive_bytes(timeout=120), "<i2").std() > 300
        for each in sockets:
            await each.close()


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "127.0.0.1.other.example"},
        {"Host": ""},
        {"Host": "[::"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_another_sites_page_can_neither_read_nor_write(station, headers):
    assert {station.ask(path, headers=headers).status for path in PRIVATE} == {403}
    assert station.ask("/api/records", SIGN_ON, JSON | headers).status == 403
    assert "Guard" not in station.state()["on_watch"]


def test_the_consoles_own_page_is_let_in_and_cannot_be_framed(station):
    own = {"Host": f"localhost:{station.port}", "Origin": f"http://localhost:{station.port}"}
    assert station.ask("/api/state", headers=own).status == 200
    page = station.ask("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})
    assert page.status == 200
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert station.ask("/api/records", SIGN_ON, {"Content-Type": "text/plain"}).status == 415


def test_with_a_token_nothing_of_the_watch_is_given_without_it(locked):
    for headers in (
        {},
        {"Authorization": "Bearer wrong"},
        {"Authorization": "Bearer \xe9"},
        {"Cookie": "a=b"},
    ):
        assert {locked.ask(path, headers=headers).status for path in PRIVATE} == {401}
        assert locked.ask("/api/records", SIGN_ON, JSON | headers).status == 401
    assert locked.ask("/api/session", "wrong").status == 401
    cookie = locked.ask("/api/session", TOKEN).headers["Set-Cookie"]
    assert (TOKEN in cookie, "HttpOnly" in cookie, "SameSite=Strict" in cookie) == (False, True, True)
    for headers in ({"Authorization": f"Bearer {TOKEN}"}, {"Cookie": cookie.partition(";")[0]}):
        assert locked.ask("/api/state", headers=headers).json()["on_watch"] == []
        assert locked.ask("/api/state", headers=headers | {"Origin": "http://other.example"}).status == 403


@pytest.mark.parametrize(
    ("http", "code", "cause"),
    [
        ({"host": "0.0.0.0"}, 2, "needs a token_file"),
        ({"token_file": "absent"}, 2, "cannot read"),
        ({"token_file": "short"}, 2, "16 to"),
        ({}, 1, "already in use"),
    ],
)
def test_a_console_that_cannot_be_served_safely_stops_the_start(tmp_path, http, code, cause):
    (tmp_path / "short").write_text("secret")
    source = {"name": "a", "kind": "simulated", "rate_hz": 250, "detectors": ["fin-20hz"]}
    with socket.create_server(("127.0.0.1", 0)) as taken:
        watch = Watch(tmp_path, source, http={"port": taken.getsockname()[1], **http})
        outcome = monitord("run", watch.config)
    assert (outcome.code, cause in outcome.err) == (code, True)


def test_a_request_that_is_too_large_is_refused_whether_or_not_it_says_so(station):
    declared = station.ask("/api/records", b"", JSON | {"Content-Length": str(10**9)})
    chunked = station.ask("/api/records", iter([b" " * (MAX_REQUEST_BYTES + 1)]), JSON)
    for answer in (declared, chunked):
        assert (answer.status, "65,536 bytes" in answer.json()["error"]) == (413, True)


@pytest.mark.parametrize("body", [b"", b"{", b"\xff\xfe\0", b"[" * 60_000, b"9" * 9000, b'{"\\ud800": 1}'])
def test_a_body_that_is_no_record_gets_a_reason(station, body):
    answer = station.ask("/api/records", body, JSON)
    assert (answer.status, bool(answer.json()["error"])) == (400, True)


values = (
    st.none() | st.booleans() | st.floats() | st.integers() | st.text() | st.lists(st.integers(), max_size=1)
)
records = st.fixed_dictionaries(
    {"operator": st.text(min_size=1)},
    optional={"action": st.sampled_from(ACTIONS) | values, "verdict": st.sampled_from(VERDICTS)}
    | dict.fromkeys(("target", "species", "range_m", "note"), values),
)


@settings(max_examples=80)
@given(records)
def test_any_record_is_stored_or_refused_and_the_page_still_has_its_answers(station, record):
    assert station.log(**record).status in (200, 400)
    assert {station.ask(path).status for path in ("/api/state", "/api/calls")} == {200}


@settings(max_examples=120)
@given(
    st.sampled_from(
        ["/api/strip", "/api/listen", "/api/timeline", "/api/calls/{}", "/api/calls/{}/audio", "/static/{}"]
    ),
    st.text() | st.sampled_from(["..", "../server.py", "\0"]),
    st.dictionaries(
        st.sampled_from(["source", "view", "channel", "hours"]),
        st.sampled_from(["pair", "cable", "0", "1", "-1", "1e3", "²", "9" * 5000]) | st.text(),
        max_size=3,
    ).filter(lambda query: len(urlencode(query)) < 7000),
)
def test_any_address_is_answered_or_refused(station, path, name, query):
    answer = station.ask(f"{path.format(quote(name, safe=''))}?{urlencode(query)}")
    assert answer.status in ((404,) if "{}" in path else (200, 400, 404))

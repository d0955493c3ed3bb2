"""`evaluate` on a cable and on a line of hydrophones, with labels that say where the animal was."""

import pytest
import soundfile

from monitord.sources.simulated import SimulatedSettings
from tests.das_files import write_prodml
from tests.support import monitord


def evaluate(*args):
    return monitord("evaluate", *args, "--detector", "fin-20hz")


@pytest.fixture
def cable(tmp_path):
    """Two whales call at once. A third call is labelled 900 m from where it was."""
    calls = [
        {"kind": "fin", "at_s": at_s, "position_m": position_m, "offset_m": 600, "snr_db": 3}
        for at_s, position_m in ((4, 1500), (4, 5000), (14, 3000))
    ]
    sea = SimulatedSettings(channels=200, spacing_m=32, calls=calls).sea()
    write_prodml(tmp_path / "cable.h5", sea.samples(0, 20 * 200), spacing=32.0)
    (tmp_path / "labels.csv").write_text(
        "file,start_s,end_s,label,position_m,offset_m\n"
        "cable.h5,4,5,fin,1500,600\ncable.h5,4,5,fin,5000,\ncable.h5,14,15,fin,3900,600\n"
    )
    return tmp_path


def test_on_a_cable_an_alert_must_be_in_the_right_place(cable):
    done = evaluate(cable, "--json")
    [total], [miss], [false] = (done.messages(kind) for kind in ("evaluation", "miss", "false_call"))
    assert [total[key] for key in ("calls", "heard", "false", "extra")] == [3, 2, 1, 0]
    assert (miss["position_m"], false["position_m"]) == (3900, pytest.approx(3000, abs=100))
    errors_m = [call["errors"]["position_m"] for call in done.messages("placed_call")]
    assert (len(errors_m), total["position"]["worst_error"]) == (2, max(errors_m))
    assert (total["position"]["within"], total["offset"]["calls"], total["offset"]["placed"]) == (2, 2, 1)
    [total] = evaluate(cable, "--json", "--within-m", 1200).messages("evaluation")
    assert (total["heard"], total["position"]["worst_error"]) == (3, pytest.approx(900, abs=100))


def test_a_cables_table_and_sheet(cable):
    done = evaluate(cable, "--sheet", cable / "sheet.png")
    assert "Within 250 m" in done.out
    assert "Extra alerts, on calls that had one already: 0" in done.out
    assert (cable / "sheet.png").stat().st_size > 10_000


def test_a_label_off_the_cable_is_named(cable):
    (cable / "labels.csv").write_text("file,start_s,end_s,label,position_m\ncable.h5,4,5,fin,21500\n")
    done = evaluate(cable)
    assert (done.code, "run from 0 to 6368 m" in done.err) == (1, True), done.err


def test_bearings_on_a_line_that_lies_athwart(tmp_path):
    """The line points to starboard, so a call from 210 degrees sounds like one from 330."""
    calls = [{"kind": "fin", "at_s": 10 * n, "bearing_deg": deg} for n, deg in enumerate((60, 120, 90), 1)]
    sea = SimulatedSettings(rate_hz=250, channels=4, spacing_m=75, calls=calls).sea()
    soundfile.write(tmp_path / "line.wav", sea.samples(0, 40 * 250), 250)
    (tmp_path / "line.csv").write_text("start_s,end_s,Bearing (deg)\n10,11,30\n20,21,210\n30,31,170\n")
    elements_m = [[0, -75 * n, 0] for n in range(4)]
    source = '[[source]]\nname = "line"\nkind = "soundcard"\ndetectors = ["fin-20hz"]\n'
    (tmp_path / "array.toml").write_text(f"{source}array.elements_m = {elements_m}\n")
    args = tmp_path / "line.wav", "--labels", tmp_path / "line.csv"
    done = evaluate(*args, "--config", tmp_path / "array.toml", "--json")
    errors_deg = [call["errors"]["bearing_deg"] for call in done.messages("placed_call")]
    assert errors_deg == pytest.approx([0, 0, 10], abs=1)
    [total] = done.messages("evaluation")
    assert (total["heard"], total["bearing"]["within"]) == (3, 2)
    assert "elements_m in --config" in evaluate(*args).out

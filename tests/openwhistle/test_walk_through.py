"""Runs docs/openwhistle.md as it is printed, with a stand-in for the expert."""

import csv
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from monitord.offline.openwhistle.inputs import open_inputs
from monitord.offline.openwhistle.labelling import label_inputs
from monitord.record.ledger import Ledger, LedgerWriter
from monitord.record.watch_messages import Review
from tests.openwhistle.dolphins import ONE, RATE, pod, write_labels
from tests.support import free_port, monitord
from tests.watches import record

PAGE = (Path(__file__).parents[2] / "docs" / "openwhistle.md").read_text(encoding="utf-8")
WHISTLES = [(0.4 + 1.8 * number, shape) for number, shape in enumerate(["rise", "fall"] * 2)]


def run(block):
    outcomes = [
        monitord(*shlex.split(line)[1:], *["--json"] * ("run" not in line)) for line in block.splitlines()
    ]
    assert [outcome.code for outcome in outcomes] == [0] * len(outcomes), [each.err for each in outcomes]
    return outcomes


def shape_at(start_s):
    return min(WHISTLES, key=lambda whistle: abs(whistle[0] - start_s))[1]


def correct(table):
    with table.open(newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    with table.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter="\t")
        writer.writeheader()
        writer.writerows(row | {"Annotation": shape_at(float(row["File Offset (s)"]))} for row in rows)
    return rows


def relabel(data_dir):
    """An operator names every whistle but the first, which is rejected."""
    with LedgerWriter(data_dir, "lagoon") as ledger:
        calls = list(ledger.select("detection"))
        verdicts = [
            ("reject", None),
            *(("relabel", shape_at(call["start_frame"] / RATE)) for call in calls[1:]),
        ]
        ledger.append(
            Review(
                id=f"r{n}",
                steady_s=0,
                time=None,
                operator="A",
                target=call["id"],
                verdict=verdict,
                species=name,
            ).message()
            for n, (call, (verdict, name)) in enumerate(zip(calls, verdicts, strict=True))
        )
    return calls


def test_from_a_watch_to_live_types(monkeypatch):
    watch, stages, scoring, typed, scan = re.findall(r"```\w+\n(.*?)```", PAGE, re.S)[:5]
    rng, rows = np.random.default_rng(0), []
    for session in range(5):
        samples, spans = pod(rng, 8, WHISTLES)
        file = record(Path("recordings"), samples, 3600 * session, RATE)
        rows += [(file.name, *span, "") for span in spans]
    ports = f'[zmq]\nbind = "tcp://127.0.0.1:{free_port()}"\n[http]\nport = {free_port()}\n'
    Path("watch.toml").write_text(watch + ports)

    _, corpus, contours, categories = run(stages)
    assert [each["session"] for each in corpus.messages("sequence")] == [
        c.session for c in open_inputs("watch").clips
    ]
    assert corpus.messages("corpus")[0]["sessions"] == 5
    sure = [each for each in contours.messages("contour") if each["f0_ok"]]
    assert len(sure) == len(rows)
    assert sum(each["whistles"] for each in categories.messages("category")) == len(rows)
    assert Image.open("categories/categories-1.png").width > 500

    selections = correct(Path("categories/categories.selections.txt"))
    assert float(selections[-1]["Begin Time (s)"]) == pytest.approx(4 * 8 + WHISTLES[-1][0], abs=0.3)
    classification, detection = (outcome.messages("result") for outcome in run(scoring))
    for results, score in ((classification, "macro_f1"), (detection, "map")):
        assert [row["representation"] for row in results] == ["spectral", "mfcc", "spectrogram", "contour"]
        assert results[-1][score] > 90
        assert all(row[f"{score}_std"] >= 0 for row in results)
    assert len(list(Path("confusion").glob("*.png"))) == 8

    Path("watch.toml").write_text(watch + ports + typed)
    named = [(call["whistle_type"], shape_at(call["start_s"])) for call in run(scan)[0].messages("detection")]
    assert {name for name, shape in named if name != shape} <= {"unknown"}
    assert sum(name == shape for name, shape in named) >= 17

    # The same whistles, by the files that the daemon read and by an operator's reviews.
    monkeypatch.setattr("monitord.offline.openwhistle.pictures.draw_confusion", lambda *_: None)
    labels = write_labels(Path("recordings/labels.csv"), rows)
    copies, originals = (label_inputs(open_inputs(path), labels).typed for path in ("watch", "recordings"))
    assert all(np.array_equal(a.read()[0], b.read()[0]) for a, b in zip(copies, originals, strict=True))
    calls = relabel(Path("watch"))
    (row,) = monitord("openwhistle", "benchmark", "watch", *ONE, "--json").messages()
    assert (row["train"] + row["validation"] + row["test"], row["accuracy"]) == (len(calls) - 1, 100)

    # The daemon names types too, and an audit replays it from the stored probe.
    Path("watch.toml").write_text(
        watch.replace('"watch"', '"typed"').replace('"recordings"', f'"{file}"') + ports + typed
    )
    assert monitord("run", "watch.toml").code == 0
    with Ledger(Path("typed")) as ledger:
        assert [call["whistle_type"] for call in ledger.select("detection")] == [
            name for name, _ in named[-4:]
        ]
    Path("types.json").unlink()
    assert monitord("verify", "typed").code == 0

import pytest

from monitord.errors import InputError
from monitord.offline.labels import by_recording, read_labels

CSV = (
    "file,start_s,end_s,low_hz,high_hz,label,session\n"
    "baie é.wav,1.5,2.25,5500,21000,sifflé,A_1\n"
    "b.wav,,,,,rain,\n"
)
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"


def read(tmp_path, content, name="labels.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    labels = read_labels(tmp_path / name, **options)
    return [(x.file, x.start_s, x.end_s, x.low_hz, x.high_hz, x.label) for x in labels]


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.encode("utf-8-sig"),
        CSV.encode("cp1252"),
        CSV.replace(",", "\t").encode("utf-16"),
        CSV.replace("\n", "\r\n") + ",,,,,,\r\n\r\n",
        CSV.replace(",", ";").replace("1.5;2.25", "1,5;2,25"),
        CSV.replace(",", ";").replace("1.5;2.25;5500;21000", "1,5;2,25;5.500;21.000"),
        CSV.replace("5500,21000", '"5,500","21,000"'),
        "Survey 12\n\n" + CSV.replace("start_s", "Start (s)") + "Total,1.5,2.25,,,,\n",
        CSV.replace(",,,,,rain", ",NA,NA,NA,NA,rain"),
    ],
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == [
        ("baie é.wav", 1.5, 2.25, 5500, 21000, "sifflé"),
        ("b.wav", None, None, None, None, "rain"),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CSV.replace("2.25", "soon"), "line 2: 'soon' is not a number"),
        (CSV.replace("2.25", "inf"), "line 2: 'inf' is not a number"),
        (CSV.replace("2.25", ""), "line 2: give both"),
        (CSV.replace("2.25", "1.0"), "line 2: it runs from 1.5 s to 1 s"),
        (CSV.replace("1.5,2.25", "1,5,2,25"), "line 2 has more cells"),
        ("file;start_s;end_s\na.wav;1,234;2,345\n", "could mark decimals or thousands"),
        ("name,when\na,1\n", "not a label table"),
        (f"{RAVEN}\tBegin File\n1\tS\t1\t1\t2\t3\t4\ta.wav\n2\tS\t1\t70\t71\t3\t4\tb.wav\n", "File Offset"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


def test_a_short_track_in_cyrillic_is_not_taken_for_another_encoding(tmp_path):
    track = "1.500000\t2.250000\tДони Битиво\n\\\t18.000000\t25.000000\n1200.125000\t1201.500000\tx\n"
    assert read(tmp_path, track, "a.txt")[0] == ("a", 1.5, 2.25, 18, 25, "Дони Битиво")


def test_raven_views_count_once_and_times_count_from_each_file(tmp_path):
    table = (
        f"{RAVEN}\tBegin Path\tFile Offset (s)\tSpecies\tNotes\n"
        "1\tWaveform 1\t1\t5\t6\t0\t1000\tE:\\sea\\a.wav\t5\tNARW\tclear\n"
        "1\tSpectrogram 1\t1\t5\t6\t90\t200\tE:\\sea\\a.wav\t5\t\t\n"
        "2\tSpectrogram 1\t1\t67\t68.5\t80\t210\tE:\\sea\\b.wav\t7\tNARW\tweak\n"
    )
    assert read(tmp_path, table, "all.txt") == [
        ("E:/sea/a.wav", 5, 6, 90, 200, "NARW"),
        ("E:/sea/b.wav", 7, 8.5, 80, 210, "NARW"),
    ]
    assert [row[-1] for row in read(tmp_path, table, "all.txt", label_column="notes")] == ["clear", "weak"]


def test_a_table_with_no_file_column_is_of_the_recording_that_it_is_named_after(tmp_path):
    raven = f"{RAVEN}\n1\tSpectrogram 1\t1\t5\t6\t90\t200\n"
    assert read(tmp_path, raven, "671.1810.Table.1.selections.txt") == [("671.1810", 5, 6, 90, 200, "")]
    audacity = "1,500000\t2,000000\tup call\n\\\t90,000000\t-1,000000\n3,000000\t3,000000\t\n"
    assert read(tmp_path, audacity, "dive_labels.txt") == [
        ("dive", 1.5, 2, 90, None, "up call"),
        ("dive", 3, 3, None, None, ""),
    ]


def test_labels_find_recordings_that_moved_or_were_converted(tmp_path):
    (tmp_path / "t.csv").write_text("file,start_s,end_s\nE:\\x\\A.wav,1,2\n671.1810,3,4\ngone.wav,5,6\n")
    labels = read_labels(tmp_path / "t.csv")
    paths = [tmp_path / "new" / name for name in ("a.flac", "671.1810.wav", "671.wav")]
    assert list(by_recording(labels, paths).values()) == [[labels[0]], [labels[1]], []]
    with pytest.raises(InputError, match="could be"):
        by_recording(labels, [tmp_path / "one/a.flac", tmp_path / "two/a.flac"])


@pytest.mark.parametrize(
    ("pattern", "count", "first"),
    [
        ("formats/labels/AMAR*", 557, "Seal"),
        ("formats/labels/6767*", 773, "fish"),
        ("formats/labels/MSD*", 10, "WOTH"),
        ("formats/labels/Empty*", 0, None),
        ("formats/labels/spinetail*", 18, "SP"),
        ("formats/labels/405*", 61, "SIL"),
        ("baleen/mbari-mars/*Table01.txt", 2, "baf"),
        ("baleen/dclde2013/labels.csv", 118, "background"),
        ("baleen/dclde2013/labels_model.csv", 90, "fin_20hz"),
    ],
)
def test_real_tables(data, pattern, count, first):
    [table] = data.glob(pattern)
    labels = read_labels(table)
    assert (len(labels), labels[0].label if labels else None) == (count, first)
    assert all(label.model_labelled == ("model" in pattern) for label in labels)

import pytest

from gwtk.core import GwtkError
from gwtk.io.tables.text import MAX_TABLE_BYTES
from gwtk.io.tables.triggers import Trigger, read_triggers


def read_triggers_from_text(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    return read_triggers([str(tmp_path / "t.csv")])


@pytest.mark.parametrize(
    "text",
    [
        "gps,ifo\n1126259640.413,H1\n",
        "\ufeffGPS;IFO\r\n\r\n1126259640,413;h1\r\n;\r\n",
        "Triggers by time\n\nifo\t GPStime \nH1\t1126259640.413",
        'Glitches,,\nevent_time,ifo,note\n"1,126,259,640.413",H1,"a, b"\n',
        "gps (s);Detector\n1.126.259.640,413;H1\n",
        "peak_time,peak_time_ns,ifo\n1126259640,413000000,H1\n",
        "# time ifo\n1126259640.413  H1\n",
    ],
)
def test_read_triggers_parses_every_text_dialect(tmp_path, text):
    assert read_triggers_from_text(tmp_path, text) == [Trigger(1126259640.413, "H1")]


def test_read_triggers_parses_headerless_list(tmp_path):
    assert read_triggers_from_text(tmp_path, "# mine\n1.5\n\n2.5 # loud\n") == [Trigger(1.5), Trigger(2.5)]


def test_read_triggers_accepts_table_without_rows(tmp_path):
    assert read_triggers_from_text(tmp_path, "gps\n") == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("when,snr\n1,2\n", "no time column"),
        ("gps\n1\nsoon\n", "line 3: 'soon' is not a GPS time"),
        ("gps,snr\n#VALUE!,8\n", "line 2: #VALUE! is a spreadsheet error code"),
        ("gps,snr\n,8\n", "line 2"),
        ("gps\n1.12626E+09\n", "lost precision"),
        ("gps,snr\n1126259640,413,8\n", "more cells than the header"),
    ],
)
def test_read_triggers_error_names_cause_for_invalid_table(tmp_path, text, message):
    with pytest.raises(GwtkError, match=message):
        read_triggers_from_text(tmp_path, text)


def test_read_triggers_rejects_oversized_table(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(MAX_TABLE_BYTES + 1)
    with pytest.raises(GwtkError, match="limit of 256 MB"):
        read_triggers([str(tmp_path / "t.csv")])


def test_read_triggers_parses_gravity_spy_tables(data_directory):
    for name in ("data_o3a_sample.csv", "trainingset_v1d1_metadata.csv.gz", "unique_DQ_glitches_O3a_L1_old.csv.gz"):
        triggers = read_triggers([str(data_directory / "tables" / name)])
        assert len(triggers) > 50
        assert all(1.1e9 < trigger.gps < 1.3e9 and trigger.detector in ("H1", "L1") for trigger in triggers)

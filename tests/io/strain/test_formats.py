import gzip
import shutil
from pathlib import Path

import h5py
import lal
import lalframe
import numpy as np
import pytest
import soundfile
import uproot
from gwpy.timeseries import TimeSeries

import gwtk
from gwtk.io.strain import raw_formats
from gwtk.io.strain.channels import StrainRequest
from gwtk.io.strain.loader import open_strain
from gwtk.io.strain.masks import QualityMask
from gwtk.io.strain.streams import join_recordings
from gwtk.io.tables.segments import find_uncovered_intervals, read_segments
from gwtk.io.tables.triggers import Trigger, read_triggers

SAMPLES = np.random.default_rng(0).integers(-30000, 30000, 2048) / 32768
SAMPLES_TEXT = "\n".join(map(str, SAMPLES))
GWOSC_HEADER = "# Gravitational wave strain for GW0_R1 for L1 (see)\n# This file has 512 samples per second\n"


@pytest.fixture(autouse=True)
def _change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def verify_samples_and_get_metadata(path, **request):
    (stream,) = join_recordings(open_strain([str(path)], StrainRequest(**request)))
    assert np.array_equal(stream.read(0, 9999), SAMPLES)
    return stream.channel, stream.start_gps, stream.sample_rate


def test_open_text_reads_time_axis_from_gwosc_header():
    Path("a.txt.gz").write_bytes(
        gzip.compress(f"{GWOSC_HEADER}# starting GPS 1000 duration 4\n{SAMPLES_TEXT}\n".encode())
    )
    assert verify_samples_and_get_metadata("a.txt.gz") == ("L1:Strain", 1000, 512)


def test_open_text_rejects_file_shorter_than_header_duration():
    Path("b.txt").write_text(f"{GWOSC_HEADER}# starting GPS 1000 duration 8\n{SAMPLES_TEXT}\n")
    with pytest.raises(gwtk.GwtkError, match=r"b.txt is truncated"):
        verify_samples_and_get_metadata("b.txt")


def test_open_strain_takes_missing_time_axis_from_request_or_file_name():
    Path("H-H1_X-1200-4.txt").write_text(f"strain\r\n\r\n{SAMPLES_TEXT}")
    np.save("a.npy", SAMPLES)
    assert verify_samples_and_get_metadata("H-H1_X-1200-4.txt", sample_rate=512) == ("H1:Strain", 1200, 512)
    assert verify_samples_and_get_metadata("a.npy", sample_rate=600, start_gps=7.5) == ("Strain", 7.5, 600)
    with pytest.raises(gwtk.GwtkError, match=r"a.npy does not specify its sample rate. Set it with --sample-rate"):
        verify_samples_and_get_metadata("a.npy")


def test_open_text_reads_time_and_strain_columns():
    TimeSeries(SAMPLES, t0=1126259447, sample_rate=512).write("a.txt")
    assert verify_samples_and_get_metadata("a.txt") == ("Strain", 1126259447, 512)


@pytest.mark.parametrize("suffix", ["wav", "FLAC"])
def test_open_audio_reads_mono_and_selected_stereo_channel(suffix):
    soundfile.write(f"mono.{suffix}", SAMPLES, 8000, "PCM_16")
    soundfile.write(f"stereo.{suffix}", np.stack([SAMPLES[::-1], SAMPLES], axis=1), 8000, "PCM_16")
    assert verify_samples_and_get_metadata(f"mono.{suffix}") == ("Strain", 0, 8000)
    assert verify_samples_and_get_metadata(f"stereo.{suffix}", channels=["2"]) == ("2", 0, 8000)


def test_open_strain_finds_same_frames_in_directory_cache_and_ffl(tmp_path):
    Path("frames/nested").mkdir(parents=True)
    Path("frames/notes.txt").write_text("not strain")
    paths = {102: tmp_path / "frames/H-H1_X-102-2.gwf", 100: tmp_path / "frames/nested/H-H1_X-100-2.gwf"}
    for start, path in paths.items():
        TimeSeries(SAMPLES[(start - 100) * 512 :][:1024], t0=start, sample_rate=512, name="H1:STRAIN").write(path)
    Path("a.lcf").write_text("".join(f"H H1_X {start} 2 file://localhost{path}\n" for start, path in paths.items()))
    Path("a.ffl").write_text("".join(f"{path} {start} 2 0 0\n" for start, path in paths.items()))
    assert [verify_samples_and_get_metadata(name) for name in ("frames", "a.lcf", "a.ffl")] == [
        ("H1:STRAIN", 100, 512)
    ] * 3


def test_open_strain_reads_same_samples_from_each_gwosc_format(data_directory):
    paths = [
        data_directory / "strain" / f"H-H1_GWOSC_4KHZ_R1-1126259447-32.{suffix}" for suffix in ("hdf5", "gwf", "txt.gz")
    ]
    streams = join_recordings(open_strain([str(path) for path in paths], StrainRequest(sample_rate=4096)))
    assert [(stream.detector, stream.start_gps, stream.sample_count) for stream in streams] == [
        ("H1", 1126259447, 131072)
    ] * 3
    assert all(
        np.allclose(stream.read(0, 131072), streams[0].read(0, 131072), rtol=1e-12, atol=0) for stream in streams
    )


def test_run_skips_masked_data_and_keeps_only_transient_injections(data_directory):
    def get_status_with_cleared_bits(mask_name, bits, time_slice):
        shutil.copyfile(data_directory / "strain" / "L-L1_GWOSC_4KHZ_R1-1186741846-32.hdf5", "a.hdf5")
        with h5py.File("a.hdf5", "r+") as file:
            file[f"quality/{mask_name}"][time_slice] = file[f"quality/{mask_name}"][time_slice] & ~np.uint32(bits)
        return gwtk.run("a.hdf5", 1186741855.77).rows[0]["status"]

    assert get_status_with_cleared_bits("simple/DQmask", 0b1, slice(9, 11)) == "skipped"
    assert get_status_with_cleared_bits("simple/DQmask", 0b1111110, slice(9, 11)) == "subtracted"
    assert get_status_with_cleared_bits("injections/Injmask", 0b1, slice(9, 11)) == "kept"
    assert get_status_with_cleared_bits("injections/Injmask", 0b10, slice(9, 11)) == "kept"
    assert get_status_with_cleared_bits("injections/Injmask", 0b1000, slice(0, 32)) == "subtracted"


def test_read_triggers_clusters_omicron_tiles_in_hdf5_and_root():
    tiles = np.array([(50.0, 8), (50.03, 20), (50.05, 9), (60.0, 7)], [("time", "f8"), ("snr", "f8")])
    with h5py.File("L1-X_OMICRON-0-99.h5", "w") as file:
        file["triggers"] = tiles
    with uproot.recreate("L1-X_OMICRON-0-99.root") as file:
        file.mktree("triggers", dict(tiles.dtype.descr)).extend({name: tiles[name] for name in ("time", "snr")})
    for suffix in ("h5", "root"):
        assert read_triggers([f"L1-X_OMICRON-0-99.{suffix}"]) == [Trigger(50.03, "L1"), Trigger(60.0, "L1")]


def test_read_triggers_rejects_corrupt_root_file():
    Path("bad.root").write_text("no")
    with pytest.raises(gwtk.GwtkError, match=r"bad.root cannot be read"):
        read_triggers(["bad.root"])


def test_read_triggers_parses_ligo_lw(data_directory):
    triggers = read_triggers([str(data_directory / "tables" / "H1-LDAS_STRAIN-968654552-10.xml.gz")])
    assert len(triggers) == 2052
    assert all(968654552 <= trigger.gps <= 968654562 and trigger.detector == "H1" for trigger in triggers)


@pytest.mark.parametrize(
    "text",
    [
        "10.5 20\n15 30\n40 50\n",
        "# seg start stop duration\n1\t40\t50\t10\n0\t10.5\t30\t19.5\n",
        "\ufeffObserving\nStart;End\n10,5;30\n;\n40;50\n",
        '{"dataset": "O3a", "id": "L1_DATA", "segments": [[10.5, 30], [40, 50]]}',
        '{"next": null, "results": [{"start": 10.5, "stop": 30}, {"start": 40, "stop": 50}]}',
        '\n{"ifo": "L1", "known": [[0, 99]],\n "active": [[10.5, 30], [40, 50]]}',
        "start,end,duration\r\n10.5,30,19.5\r\n40,50,10\r\n",
    ],
)
def test_read_segments_parses_every_format(text):
    Path("s.txt").write_bytes(text.encode())
    assert read_segments("s.txt") == ((10.5, 30), (40, 50))
    assert find_uncovered_intervals(read_segments("s.txt"), 20, 60) == ((30, 40), (50, 60))


@pytest.mark.parametrize(
    "text", ["30 10\n", "10\n", "1 10 30\n", "", '{"known": [[1, 2]]}', "[[1, 2]", '{"next": "x", "results": [[1, 2]]}']
)
def test_read_segments_rejects_invalid_list(text):
    Path("s.txt").write_text(text)
    with pytest.raises(gwtk.GwtkError, match=r"s\.txt"):
        read_segments("s.txt")


def test_read_cache_accepts_comments_and_dashes(tmp_path):
    TimeSeries(SAMPLES, t0=100, sample_rate=512, name="H1:STRAIN").write("a.gwf")
    Path("a.gwf").rename("a b.gwf")
    Path("a.lcf").write_text(f"# from gw_data_find\n\n- - - - {(tmp_path / 'a b.gwf').as_uri()}  # one\n")
    assert verify_samples_and_get_metadata("a.lcf") == ("H1:STRAIN", 100, 512)


def test_read_cache_rejects_remote_entry():
    Path("b.lcf").write_text("H H1_X 100 4 osdf:///igwn/H-H1_X-100-4.gwf\n")
    with pytest.raises(gwtk.GwtkError, match=r"b.lcf, line 1: .* remote osdf://"):
        verify_samples_and_get_metadata("b.lcf")


def test_open_frames_does_not_expand_path_as_glob():
    for name, values in (("original.gwf", SAMPLES), ("take1.gwf", -SAMPLES)):
        TimeSeries(values, t0=100, sample_rate=512, name="H1:STRAIN").write(name)
    assert verify_samples_and_get_metadata(Path("original.gwf").rename("take[1].gwf")) == ("H1:STRAIN", 100, 512)


def test_open_frames_treats_frames_without_channel_as_gaps():
    file = lalframe.FrameUFrFileOpen("a.gwf", "w")
    for second, channel in enumerate(["H1:STRAIN", "H1:STRAIN", "H1:OTHER", "H1:STRAIN"]):
        frame = lalframe.FrameNew(lal.LIGOTimeGPS(100 + second), 1, "test", 0, second, 0)
        series = TimeSeries(SAMPLES[512 * second :][:512], t0=100 + second, sample_rate=512, name=channel)
        lalframe.FrameAddREAL8TimeSeriesProcData(frame, series.to_lal())
        lalframe.FrameUFrameHWrite(file, frame)
    del file  # closes the file
    first, second = open_strain(["a.gwf"], StrainRequest())
    assert (first.start_gps, first.end_gps, second.start_gps, second.end_gps) == (100, 102, 103, 104)
    assert np.array_equal(first.read(500, 1024), SAMPLES[500:1024])


def test_open_hdf5_joins_contiguous_datasets_and_requires_channel_for_overlapping_ones():
    series = TimeSeries(SAMPLES, t0=100, sample_rate=512, name="H1:STRAIN")
    series[1000:].write("a.hdf5", path="a")
    series[:1000].write("a.hdf5", path="b", append=True)
    assert verify_samples_and_get_metadata("a.hdf5") == ("H1:STRAIN", 100, 512)
    series.write("a.hdf5", path="full", append=True)
    with pytest.raises(gwtk.GwtkError, match="H1:STRAIN, H1:STRAIN_full"):
        verify_samples_and_get_metadata("a.hdf5")


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
def test_open_text_rejects_oversized_file(monkeypatch, name):
    monkeypatch.setattr(raw_formats, "MAX_TEXT_BYTES", 1 << 20)
    text = b"1\n" * (1 << 19) + b"1"
    Path(name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    with pytest.raises(gwtk.GwtkError, match="limit of 1 MB"):
        verify_samples_and_get_metadata(name, sample_rate=512)


def test_compute_flags_treats_set_bit_as_injection_in_s5_and_s6():
    mask, names = np.array([0, 0b11, 0b101, 0b10001, 0]), ["HW", "HW_CBC", "HW_BURST", "HW_STOCH", "HW_CW"]
    for bit_names in (tuple(names), ()):
        assert np.flatnonzero(QualityMask("INJMASK", mask, 9e8, bit_names).compute_flags()).tolist() == [1, 2]


def test_compute_flags_treats_cleared_bit_as_injection_from_o1():
    assert QualityMask("INJMASK", np.array([31, 30, 23]), 1.2e9).compute_flags().tolist() == [False, True, False]


def test_read_triggers_clusters_omicron_directory_across_files_and_applies_min_snr(caplog):
    columns = [(name, "f8") for name in ("time", "snr", "tstart", "tend")]
    files = {
        "L1-GDS_CALIB_STRAIN_OMICRON-0-60.h5": [(10, 5.5, 9.9, 10.1), (59.5, 9, 59, 59.95)],
        "L1-GDS_CALIB_STRAIN_OMICRON-60-60.h5": [(60.5, 12, 60, 61), (61.3, 6, 61.2, 61.4), (70, 8, 70, 70.1)],
        "L1-PEM_EY_MIC_OMICRON-0-60.h5": [(30, 50, 30, 30.1)],
    }
    Path("omicron").mkdir()
    for name, rows in files.items():
        with h5py.File(Path("omicron", name), "w") as file:
            file["triggers"] = np.array(rows, columns)
    with caplog.at_level("INFO", "gwtk"):
        assert read_triggers(["omicron"], 7.5) == [Trigger(60.5, "L1"), Trigger(70, "L1")]
    assert "Ignored 2 Omicron rows" in caplog.text
    assert "L1:PEM_EY_MIC" in caplog.text


def test_read_triggers_parses_real_omicron_files(data_directory):
    files = sorted((data_directory / "omicron").glob("*.h5"))
    rows = np.concatenate([h5py.File(file)["triggers"][()] for file in files])
    assert [trigger.gps for trigger in read_triggers([str(data_directory / "omicron")], 7.5)] == sorted(
        rows["time"][rows["snr"] >= 7.5]
    )

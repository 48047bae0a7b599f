import itertools

import numpy as np
import pytest
from gwpy.timeseries import TimeSeries, TimeSeriesDict

import gwtk
from gwtk.io.strain.channels import StrainRequest
from gwtk.io.strain.loader import open_strain
from gwtk.io.strain.series import from_memory
from gwtk.io.strain.streams import find_usable_ranges, join_recordings


def build_series(duration_s=8, t0=100, sample_rate=512, name="H1:STRAIN", scale=1e-21):
    values = scale * np.random.default_rng(0).standard_normal(int(duration_s * sample_rate))
    return TimeSeries(values, t0=t0, sample_rate=sample_rate, name=name, channel=name)


@pytest.mark.parametrize("suffix", ["hdf5", "gwf"])
def test_open_strain_reads_gwpy_output(tmp_path, suffix):
    build_series().write(path := str(tmp_path / f"a.{suffix}"))
    (recording,) = open_strain([path], StrainRequest())
    assert (recording.channel, recording.start_gps, recording.sample_rate) == ("H1:STRAIN", 100, 512)
    assert np.array_equal(recording.read(5, 900), build_series().value[5:900])


def test_open_strain_matches_gwpy_on_gwosc_files(data_directory):
    for path in sorted(data_directory.glob("strain/*OSC*.hdf5")):
        expected, (recording,) = TimeSeries.read(path, format="hdf5.gwosc"), open_strain([str(path)], StrainRequest())
        assert (recording.channel, recording.start_gps) == (expected.name, expected.t0.value)
        assert np.array_equal(recording.read(0, recording.sample_count), expected.value)


def test_join_recordings_joins_only_contiguous_recordings_in_any_order():
    full_series = build_series(9)
    chunks = [
        full_series[:1000],
        full_series[1000:3001],
        full_series[3001:],
        build_series(t0=200),
        build_series(t0=109, name="L1:STRAIN"),
    ]
    for permutation in itertools.permutations(chunks):
        streams = join_recordings(from_memory(chunk, "x") for chunk in permutation)
        assert [len(stream.recordings) for stream in streams] == [3, 1, 1]
    assert np.array_equal(streams[0].read(900, 9999), full_series.value[900:])


def test_find_usable_ranges_excludes_nan_and_constant_samples(rng):
    values = rng.standard_normal(1000)
    values[100:110], values[500:600], values[700:703] = np.nan, 0, 0
    assert find_usable_ranges(values, 100) == [(0, 100), (110, 500), (600, 1000)]


@pytest.mark.parametrize("suffix", ["hdf5", "gwf"])
def test_run_rejects_invalid_input_with_one_line_error(cli_error, tmp_path, suffix):
    build_series().write(valid_path := f"good.{suffix}")
    build_series(scale=0).write(f"zero.{suffix}")
    build_series(2).write(f"short.{suffix}")
    build_series(sample_rate=256).write(f"low_rate.{suffix}")
    TimeSeriesDict({name: build_series(name=name) for name in ("H1:STRAIN", "L1:STRAIN")}).write(f"two.{suffix}")
    (tmp_path / f"empty.{suffix}").touch()
    (tmp_path / f"partial.{suffix}").write_bytes((tmp_path / valid_path).read_bytes()[:20_000])
    for stem, cause in {
        "absent": "does not exist",
        "empty": "is empty",
        "partial": "truncated",
        "zero": "all zero",
        "short": "at least 4 s",
        "low_rate": "256 Hz",
        "two": "(H1:STRAIN, L1:STRAIN). Choose one with --channel",
    }.items():
        error = cli_error("run", f"{stem}.{suffix}", "--gps", 101)
        assert f"{stem}.{suffix}" in error
        assert cause in error
    assert "no channel V1:X. It has H1:STRAIN" in cli_error("run", valid_path, "--gps", 104, "--channel", "V1:X")
    assert "GPS 5.5 is outside the data" in cli_error("run", valid_path, "--gps", 5.5)
    assert not (tmp_path / "gwtk-out").exists()


def test_run_treats_files_without_data_as_gaps_and_logs_them(blips, tmp_path, caplog):
    blips.strain.write(tmp_path / "a.hdf5")
    time_axis = {"t0": blips.strain.span[1], "sample_rate": 1024}
    build_series(name="X1:Simulated", scale=np.nan, **time_axis).write(tmp_path / "nan.hdf5")
    build_series(name="X1:Other", **time_axis).write(tmp_path / "other_channel.hdf5")
    (tmp_path / "empty.gwf").touch()
    result = gwtk.run(tmp_path, blips.injections[0].gps, channel="X1:Simulated", preset="fast")
    assert result.rows[0]["status"] == "subtracted"
    assert all(name in caplog.text for name in ("nan.hdf5", "other_channel.hdf5", "empty.gwf"))


def test_from_memory_accepts_rounded_times():
    times = 1e9 + np.arange(9000) / 2000
    assert from_memory(TimeSeries(times, times=times), "x").sample_rate == 2000


def test_from_memory_rejects_times_with_gap():
    times = 1e9 + np.arange(9000) / 2000
    with pytest.raises(gwtk.GwtkError, match="do not increase uniformly"):
        from_memory(TimeSeries(times, times=times + (times > 1e9 + 2)), "x")

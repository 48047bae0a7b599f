"""Detector identification, modified input files, and gwpy and astropy argument types."""

import os
import shutil

import bilby
import h5py
import numpy as np
import pandas as pd
import pytest
from astropy import units
from astropy.time import Time
from gwpy.segments import DataQualityFlag, Segment, SegmentList
from gwpy.table import EventTable
from gwpy.timeseries import StateVector, TimeSeries
from igwn_ligolw import lsctables

import gwtk
from gwtk.io.strain.channels import StrainRequest
from gwtk.io.strain.loader import open_strain
from gwtk.io.tables.triggers import Trigger, read_triggers
from gwtk.pipeline.inputs import arguments
from gwtk.pipeline.inputs.run_data import open_inputs
from gwtk.pipeline.options import InputOptions, RunOptions

START_GPS = 1_400_000_000
DETECTORS = ("H1", "L1")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_series(seed=0, t0=START_GPS, **metadata):
    return TimeSeries(np.random.default_rng(seed).standard_normal(8 * 512), t0=t0, sample_rate=512, **metadata)


def make_interferometer(name):
    interferometer = bilby.gw.detector.get_empty_interferometer(name)
    interferometer.strain_data.set_from_gwpy_timeseries(make_series())
    return interferometer


def write_series(path, **metadata):
    make_series(**metadata).write(path)
    return path


def parse_arguments(data, gps=None, box=None, **keywords):
    return InputOptions(**arguments.to_input_options(data, gps, None, box, keywords))


def open_streams(data, gps=None, box=None, **keywords):
    options = RunOptions(inputs=parse_arguments(data, gps, box, **keywords))
    return open_inputs(options, arguments.extract_recordings(data, options.inputs)).streams


INPUT_FACTORIES = {
    "channel attribute": lambda: [make_series(channel=f"{name}:GDS-CALIB_STRAIN") for name in DETECTORS],
    "name without detector": lambda: [make_series(name="Strain", channel=f"{name}:X") for name in DETECTORS],
    "lower-case keys": lambda: {name: make_series().to_pycbc() for name in ("h1", "l1")},
    "channel keys": lambda: {f"{name}:X": make_series(name="Strain") for name in DETECTORS},
    "bilby": lambda: bilby.gw.detector.InterferometerList([make_interferometer(name) for name in DETECTORS]),
    "file names": lambda: [write_series(f"{name}_v1.hdf5", name="Strain") for name in ("h1", "l1")],
    "stored channel": lambda: [
        write_series(f"{index}.hdf5", name="X", channel=f"{detector}:X") for index, detector in enumerate(DETECTORS)
    ],
    "dict of paths": lambda: {
        detector: write_series(f"{index}.hdf5", name="Strain") for index, detector in enumerate(DETECTORS)
    },
    "path prefixes": lambda: [
        f"{detector}:{write_series(f'{index}.hdf5', name='Strain')}" for index, detector in enumerate(DETECTORS)
    ],
}


@pytest.mark.parametrize("case", INPUT_FACTORIES)
def test_detector_is_resolved(case):
    assert sorted(stream.detector for stream in open_streams(INPUT_FACTORIES[case]())) == ["H1", "L1"]


def test_ambiguous_detectors_raise():
    with pytest.raises(gwtk.GwtkError, match="neither names its detector"):
        open_streams([make_series(0), make_series(1)])
    with pytest.raises(gwtk.GwtkError, match="another detector"):
        open_streams(make_series(name="H1:X", channel="L1:X"))


def test_consecutive_unnamed_series_are_joined():
    assert len(open_streams([make_series(0), make_series(1, t0=START_GPS + 8)])) == 1


@pytest.mark.parametrize("auxiliary_channel", ["H1:CAL-PCALY_RX_PD_OUT_DQ", "L1:ASC-X_TR_A_NSUM_OUT_DQ", "H1:Witness"])
def test_auxiliary_channel_does_not_represent_detector(auxiliary_channel, caplog):
    paths = [write_series("a.hdf5", name=auxiliary_channel), write_series("b.hdf5", name="H1:GDS-CALIB_STRAIN")]
    assert [stream.channel for stream in open_streams(paths)] == ["H1:GDS-CALIB_STRAIN"]
    assert auxiliary_channel in caplog.text
    with pytest.raises(gwtk.GwtkError, match="is not strain"):
        open_streams(paths, channel=[auxiliary_channel, "H1:GDS-CALIB_STRAIN"])


def test_result_does_not_alias_input_array(blips):
    samples = blips.samples.copy()
    result = gwtk.run(samples, 12, sample_rate=1024, preset="fast")
    samples[:] = 0
    assert np.allclose(result.clean.value + result.glitch.value, blips.samples, rtol=0, atol=1e-30)


@pytest.mark.parametrize("suffix", ["hdf5", "gwf"])
def test_read_raises_if_file_was_replaced_with_equal_size_and_mtime(suffix):
    path, replacement_path = (
        write_series(f"{seed}.{suffix}", seed=seed, name="H1:X", channel="H1:X") for seed in (0, 1)
    )
    (recording,) = open_strain([path], StrainRequest())
    shutil.copystat(path, replacement_path)
    os.replace(replacement_path, path)  # noqa: PTH105
    with pytest.raises(gwtk.GwtkError, match="was modified or deleted"):
        recording.read(0, 10)


def test_gwf_checksum_failure_names_file(tmp_path):
    content = bytearray((tmp_path / write_series("a.gwf", name="H1:X", channel="H1:X")).read_bytes())
    content[len(content) // 2] ^= 8
    (tmp_path / "a.gwf").write_bytes(content)
    with pytest.raises(gwtk.GwtkError, match=r"a\.gwf cannot be read .*checksum"):
        open_strain(["a.gwf"], StrainRequest())


def test_cleaned_files_preserve_quality_masks(data_directory):
    shutil.copyfile(data_directory / "strain" / "H-H1_GWOSC_4KHZ_R1-1187008867-32.hdf5", "H1.hdf5")
    with h5py.File("H1.hdf5", "r+") as file:
        file["quality/injections/Injmask"][23:26] &= ~np.uint32(2)
        file["quality/simple/DQmask"][:2] = 0
        expected_mask = file["quality/simple/DQmask"][()]
    gwtk.run("H1.hdf5", [], preset="fast", out="first")
    gwtk.run("first/H1.clean.gwf", triggers=pd.DataFrame({"gps": []}), preset="fast", out="second")
    for path in ("first/H1.clean.hdf5", "first/H1.clean.gwf", "second/H1.clean.clean.hdf5"):
        (recording,) = open_strain([path], StrainRequest())
        assert recording.injection_intervals == ((1187008890, 1187008893),)
        assert recording.missing_intervals == ((1187008867, 1187008869),)
    state_vector = StateVector.read("first/H1.clean.hdf5", format="hdf5.gwosc")
    assert (state_vector.value.tolist(), state_vector.bits[0]) == (expected_mask.tolist(), "DATA")


def test_quantities_and_astropy_times_are_converted():
    time, span = (START_GPS + 4) * units.s, Segment(START_GPS + 1, START_GPS + 7)
    box = (time, time + 500 * units.ms, 20 * units.Hz, 0.1 * units.kHz)
    keywords = {"protect": Time(START_GPS + 4, format="gps"), "span": span, "protect_span": SegmentList([span])}
    keywords |= {"start": START_GPS * units.s, "sample_rate": 0.512 * units.kHz}
    (stream,) = open_streams(make_series().value, time, box, **keywords)
    assert (stream.start_gps, stream.sample_rate) == (START_GPS, 512)
    inputs = parse_arguments(make_series().value, time, box, **keywords)
    assert (inputs.gps, inputs.protect) == ((START_GPS + 4,), (pytest.approx(START_GPS + 4, abs=1e-5),))
    assert (inputs.span, inputs.protect_span) == (tuple(span), (tuple(span),))
    assert inputs.boxes == ((START_GPS + 4, START_GPS + 4.5, 20, 100),)


def test_quantity_with_wrong_unit_is_rejected():
    with pytest.raises(gwtk.GwtkError, match="not a GPS time"):
        open_streams(make_series(), 3 * units.m)


@pytest.mark.parametrize("convert", [SegmentList, lambda spans: DataQualityFlag(active=spans), list])
def test_segment_list_limits_observing_time(convert):
    (stream,) = open_streams(make_series(), segments=convert([Segment(START_GPS + 1, START_GPS + 99)]))
    assert stream.recordings[0].missing_intervals == ((START_GPS, START_GPS + 1),)


def test_start_replaces_relative_times_only(caplog):
    series = make_series(t0=0, name="H1:X")
    np.savetxt("a.txt", np.column_stack([series.times.value, series.value]))
    for data in ("a.txt", write_series("a.hdf5", t0=0, name="H1:X"), series):
        assert open_streams(data, start=START_GPS)[0].start_gps == START_GPS
    assert not caplog.text
    assert open_streams(make_series(), start=5)[0].start_gps == START_GPS
    assert "--start 5.0 is ignored" in caplog.text


def test_event_table_with_byte_strings_is_clustered_and_filtered_by_snr():
    times = START_GPS + np.array([0, 0.002, 0.004, 9])
    columns = {"time": times * units.s, "snr": [9, 22, 8, 5.2], "ifo": np.array([b"H1", b"H1", b"L1", b"H1"])}
    assert read_triggers([], 7.5, EventTable(columns))[2] == Trigger(times[2], "L1")
    tiles = EventTable(columns | {"tstart": times - 0.01, "tend": times + 0.01})
    assert read_triggers([], 7.5, tiles) == [Trigger(times[1], "H1"), Trigger(times[2], "L1")]


def test_omicron_xml_is_clustered_by_start_time_duration_and_detector():
    columns = {
        "ifo": ["H1", "H1", "L1"],
        "search": ["Omicron"] * 3,
        "snr": [9.0, 20.0, 8.0],
        "duration": [2.0, 0.5, 0.5],
    }
    columns |= {f"{name}_time": np.array([START_GPS, START_GPS + 1, START_GPS + 1]) for name in ("start", "peak")}
    columns |= {"start_time_ns": [0] * 3, "peak_time_ns": [250_000_000] * 3}
    EventTable(columns).write("tiles.xml", format="ligolw", tablename=lsctables.SnglBurstTable.tableName)
    assert read_triggers(["tiles.xml"], 7.5) == [Trigger(START_GPS + 1.25, "H1"), Trigger(START_GPS + 1.25, "L1")]


def test_negative_start_writes_hdf5_without_frames(blips, caplog):
    result = gwtk.run(blips.samples, -4, sample_rate=1024, start=-16, preset="fast", plots=False, out="out")
    assert (gwtk.load("out").clean.t0.value, result.rows[0]["status"]) == (-16, "subtracted")
    assert not list(result.out.glob("*.gwf"))
    assert "written only as HDF5" in caplog.text

"""Compatibility of the output files with gwpy, PyCBC, Bilby and LAL."""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import bilby
import gwframe
import h5py
import lal
import lalframe
import numpy as np
import pycbc.frame
import pycbc.strain
import pytest
from gwpy.io.cache import filename_metadata, read_cache
from gwpy.segments import SegmentList
from gwpy.timeseries import TimeSeries
from igwn_segments.utils import fromsegwizard

import gwtk
from gwtk.io.strain.channels import StrainRequest
from gwtk.io.strain.loader import open_strain
from gwtk.io.tables.segments import write_segments

START_GPS, FILE_STEM, CHANNEL = 1_400_000_000, "L-L1_TEST-1400000000-96", "L1:GDS-CALIB_STRAIN"
SEARCH_DOCS_PATH = Path(__file__).parents[3] / "docs" / "search.md"


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    directory = tmp_path_factory.mktemp("writers")
    strain = gwtk.simulate(classes=["Blip"], count=2, spacing=72, snr=(30, 30), sample_rate=1024).strain
    TimeSeries(strain.value, t0=START_GPS, dt=strain.dt, name=CHANNEL, unit="strain").write(
        directory / f"{FILE_STEM}.gwf"
    )
    return gwtk.run(directory / f"{FILE_STEM}.gwf", preset="fast", out=directory / "out", plots=False, save_psd=True)


@pytest.mark.parametrize("file_name", [f"{FILE_STEM}.clean.gwf", "clean.lcf"])
def test_pycbc_and_gwpy_read_cleaned_strain(result, file_name):
    path = str(result.out / file_name)
    assert np.array_equal(pycbc.frame.read_frame(path, f"{CHANNEL}_clean").numpy(), result.clean.value)
    series = TimeSeries.read(read_cache(path) if file_name.endswith("lcf") else path, f"{CHANNEL}_clean")
    assert np.array_equal(series.value, result.clean.value)
    assert (series.t0.value, str(series.unit)) == (START_GPS, "strain")


def test_lal_reads_cache(result):
    assert lal.CacheImport(str(result.out / "clean.lcf")).length == 1


def test_bilby_reads_cleaned_channel_and_does_not_fall_back_to_raw_channel(result):
    def read_channel(channel):
        path = str(result.out / f"{FILE_STEM}.clean.gwf")
        return bilby.gw.utils.read_frame_file(path, START_GPS, START_GPS + 96, channel=channel)

    assert np.array_equal(read_channel(f"{CHANNEL}_clean").value, result.clean.value)
    assert read_channel(f"{CHANNEL}_claen") is None  # a misspelled name


@pytest.fixture(scope="module")
def network_result(tmp_path_factory):
    """Clean two detectors whose files have different boundaries. L1 has a glitch 0.1 s before a gap."""
    directory, paths = tmp_path_factory.mktemp("H1+L1"), []
    for seed, (detector, boundaries) in enumerate({"H1": [0, 48], "L1": [0, 20, 48]}.items()):
        values = gwtk.simulate(classes=["Blip"], count=3, snr=(30, 30), sample_rate=1024, seed=seed).samples
        values = np.roll(values, 3 * 1024 * seed)
        series = TimeSeries(values, t0=START_GPS, sample_rate=1024, name=f"{detector}:GDS-CALIB_STRAIN")
        for start_s, end_s in pairwise(boundaries):
            paths.append(directory / f"{detector[0]}-{detector}_TEST-{START_GPS + start_s}-{end_s - start_s}.gwf")
            series[start_s * 1024 : end_s * 1024].write(paths[-1])
    (directory / "segments.txt").write_text(f"{START_GPS} {START_GPS + 39.1}\n{START_GPS + 41} {START_GPS + 48}\n")
    keywords = {"segments": directory / "segments.txt", "preset": "fast", "plots": False}
    gwtk.run(paths, out=directory / "original", **keywords)
    (directory / "original").rename(directory / "cleaned")
    assert len(open_strain([str(directory / "cleaned" / "L1-GDS-CALIB_STRAIN.lcf")], StrainRequest())) == 2
    return gwtk.run(paths, out=directory / "cleaned", **keywords)


@pytest.mark.parametrize("detector", ["H1", "L1"])
def test_pycbc_gwpy_and_lal_read_each_detector_from_cache_of_moved_run(network_result, detector):
    path, expected = str(network_result.out / "clean.lcf"), network_result[detector].clean
    assert np.array_equal(pycbc.frame.read_frame(path, expected.name).numpy(), expected.value)
    assert np.array_equal(TimeSeries.read(read_cache(path), expected.name).value, expected.value)
    stream = lalframe.FrStreamCacheOpen(lal.CacheImport(path))
    series = lalframe.FrStreamReadREAL8TimeSeries(stream, expected.name, lal.LIGOTimeGPS(START_GPS), 48, 0)
    assert np.array_equal(series.data.data, expected.value)


def read_documented_command(detector):
    blocks = re.findall(r"```sh\n(.*?)```", SEARCH_DOCS_PATH.read_text(), re.DOTALL)
    command = next(block for block in blocks if "pycbc_" in block).replace("L1", detector)
    return f"start={START_GPS + 4} end={START_GPS + 44}\n{command}"


def test_documented_pycbc_inspiral_command_finds_blip_in_input_but_not_in_search_channel(network_result, monkeypatch):
    monkeypatch.chdir(network_result.out.parent)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    with h5py.File("bank.hdf", "w") as bank:
        bank.update({"mass1": [60.0], "mass2": [50.0], "spin1z": [0.0], "spin2z": [0.0], "f_lower": [20.0]})
        bank.attrs["parameters"] = list(bank)

    def measure_max_snr(command):
        subprocess.run(["sh", "-c", command], check=True)
        with h5py.File("H1-INSPIRAL.hdf") as triggers:
            return np.max(triggers.get("H1/snr", []), initial=0)

    command = read_documented_command("H1")
    control = command.replace("--frame-cache cleaned/clean.lcf", "--frame-files H-H1_TEST*").replace("_search", "")
    assert measure_max_snr(command) < 6 < 10 < measure_max_snr(control)


@pytest.mark.parametrize("method", ["taper", "hard", "paint"])
@pytest.mark.parametrize(("detector", "has_gate"), [("H1", False), ("L1", True)])
def test_pycbc_accepts_documented_options(network_result, monkeypatch, method, detector, has_gate):
    monkeypatch.chdir(network_result.out.parent)
    script = f'pycbc_inspiral() {{ echo "$@"; }}\n{read_documented_command(detector)}'
    flags = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True).stdout.split()
    parser = argparse.ArgumentParser(allow_abbrev=False)
    pycbc.strain.insert_strain_option_group(parser)
    options, _ = parser.parse_known_args([*flags, "--gating-method", method])
    strain = pycbc.strain.from_cli(options, dyn_range_fac=pycbc.DYN_RANGE_FAC, precision="double")
    assert strain.duration == 40
    assert len(strain.gating_info.get("file", [])) == has_gate


def test_gwpy_and_igwn_segments_read_fractional_segments(rng, tmp_path):
    starts = START_GPS + 20 * np.arange(200) + rng.random(200)
    write_segments(tmp_path / "a.txt", zip(starts, starts + 10 * rng.random(200), strict=True))
    with (tmp_path / "a.txt").open() as file:
        assert len(fromsegwizard(file, coltype=lal.LIGOTimeGPS, strict=True)) == 200
    segments = SegmentList.read(tmp_path / "a.txt", format="segwizard")
    assert [float(segment[0]) for segment in segments] == pytest.approx(starts, abs=1e-6)


def test_outputs_record_version_fingerprint_and_input_checksum(result):
    record = json.loads((result.out / "run.json").read_text())
    input_path = result.out.parent / f"{FILE_STEM}.gwf"
    checksum = hashlib.sha256(input_path.read_bytes()).hexdigest()
    assert record["inputs"] == [{"path": str(input_path), "sha256": checksum}]
    with h5py.File(result.out / f"{FILE_STEM}.clean.hdf5") as file:
        assert dict(file.attrs) == {"gwtk_version": gwtk.__version__, "gwtk_run": record["fingerprint"]}
    frame_path = result.out / f"{FILE_STEM}.clean.gwf"
    assert record["fingerprint"].encode() in frame_path.read_bytes()
    assert gwframe.inspect.get_info(frame_path).num_frames == 1


def test_deduplicated_frame_names_follow_ligo_convention(result, tmp_path):
    strain = TimeSeries.read(result.out.parent / f"{FILE_STEM}.gwf", CHANNEL)
    strain.write(tmp_path / f"{FILE_STEM}.hdf5")
    output_directory = gwtk.run(
        [result.out.parent / f"{FILE_STEM}.gwf", tmp_path / f"{FILE_STEM}.hdf5"],
        gps=START_GPS + 40,
        preset="fast",
        out=tmp_path / "out",
    ).out
    file_metadata = sorted(filename_metadata(str(path)) for path in output_directory.glob("*.clean.gwf"))
    assert file_metadata == [("L", f"L1_TEST_{index}", (START_GPS, START_GPS + 96)) for index in (1, 2)]


def test_run_on_output_directory_selects_cleaned_channel_by_default(result, tmp_path):
    default_result = gwtk.run(result.out, preset="fast", out=tmp_path / "a")
    assert (default_result.rows, default_result.clean.name) == ([], f"{CHANNEL}_clean_clean")
    two_channel_result = gwtk.run(
        result.out, channel=[CHANNEL, f"{CHANNEL}_clean"], preset="fast", out=tmp_path / "b", plots=False
    )
    assert list(two_channel_result.table.channel) == [CHANNEL] * 2
    assert len(list(two_channel_result.out.glob("*.hdf5"))) == 2


def test_saved_psd_matches_noise_and_reproduces_subtraction(result):
    path = result.out / "triggers" / f"{result.rows[0]['id']}.psd.txt"
    saved_psd = bilby.gw.detector.PowerSpectralDensity(psd_file=str(path))
    welch_psd = result.clean.psd(4, method="median")
    frequencies = welch_psd.frequencies.value[80:1500]
    ratios = saved_psd.power_spectral_density_interpolated(frequencies) / welch_psd.value[80:1500]
    assert np.median(ratios) == pytest.approx(1, abs=0.1)
    repeated_result = gwtk.run(result.out.parent / f"{FILE_STEM}.gwf", result.rows[0]["gps"], preset="fast", psd=path)
    assert repeated_result.rows[0]["snr"] == pytest.approx(result.rows[0]["snr"], rel=0.01)

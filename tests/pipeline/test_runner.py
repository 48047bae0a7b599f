import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from gwpy.segments import SegmentList
from gwpy.timeseries import TimeSeries

import gwtk
from gwtk.method.signal_search import tuning

FIRST_BLIP_GPS = 1126259640.413


@pytest.fixture(scope="module")
def reference(blips):
    return gwtk.run(blips.strain, FIRST_BLIP_GPS + 12)


def test_builtin_example_subtracts_glitches_and_preserves_cbc(cli):
    status, stdout, _ = cli("run", "--transform", "cwth", "--saliency", "gradcampp")
    (output_directory,) = Path("gwtk-out").iterdir()
    table = pd.read_csv(output_directory / "results.csv")
    assert status == 0
    assert "simulated example" in stdout
    assert list(table.label) == ["Blip", "Whistle", "Scattered_Light", "Tomte", "Chirp"]
    assert list(table.status) == ["subtracted"] * 4 + ["kept"]
    assert len(list(output_directory.glob("triggers/*.png"))) == len(list(output_directory.glob("triggers/*.npz"))) == 5


def test_outputs_are_consistent_and_run_record_reproduces_them(cli, blips, measure_difference_snr):
    blips.strain.write("in.hdf5")
    original_bytes = Path("in.hdf5").read_bytes()
    assert cli("run", "in.hdf5", "--gps", FIRST_BLIP_GPS, "--gps", 5, "--set", "transform.hop=2", "--out", "a")[0] == 0
    assert Path("in.hdf5").read_bytes() == original_bytes

    assert f"in.hdf5,X1:Simulated,{FIRST_BLIP_GPS},subtracted,,Blip," in Path("a/results.csv").read_text()
    row, uncovered_row = pd.read_csv("a/results.csv").itertuples()
    assert (uncovered_row.status, uncovered_row.reason) == ("skipped", "outside the data")
    assert row.t_start < FIRST_BLIP_GPS < row.t_end
    assert (row.saliency, row.verdict, row.snr) == ("gradcampp", "clean", pytest.approx(30, rel=0.15))

    names = [f"X1:Simulated{suffix}" for suffix in ("", "_glitch", "_clean")]
    strain, glitch, clean = (TimeSeries.read("a/in.clean.hdf5", path=name) for name in names)
    assert clean.span == blips.strain.span
    assert np.array_equal(strain.value, blips.samples)
    times = clean.times.value
    assert measure_difference_snr(glitch, blips.injected * (times < FIRST_BLIP_GPS + 6), 1024) < 6
    assert measure_difference_snr(clean, blips.samples - blips.injected * (times < FIRST_BLIP_GPS + 6), 1024) < 6
    with np.load(f"a/triggers/{row.id}.npz") as arrays:
        start_index, end_index = arrays["strain_span"]
    assert FIRST_BLIP_GPS - 5.5 < times[start_index] < times[end_index] < FIRST_BLIP_GPS + 5.5
    unchanged_indices = np.r_[:start_index, end_index : len(times)]
    assert np.array_equal(clean.value[unchanged_indices], blips.samples[unchanged_indices])

    ((start, end),) = SegmentList.read("a/X1-Simulated.segments.txt", format="segwizard")
    changed_times = times[clean.value != blips.samples]
    assert float(start) <= changed_times[0] < changed_times[-1] < float(end) < float(start) + 11
    for name, series in zip(names[1:], (glitch, clean), strict=True):
        frame = TimeSeries.read("a/in.clean.gwf", name, backend="lalframe")
        assert np.array_equal(frame.value, series.value)
        assert frame.t0.value == pytest.approx(series.t0.value, abs=1e-6)

    record = json.loads(Path("a/run.json").read_text())
    assert record["plugins"]["scorer"] == {"name": "eta", "provider": "gwtk", "version": gwtk.__version__}
    assert cli("run", "--config", "a/run.json", "--out", "b")[0] == 0
    for name in ("results.csv", "run.json"):
        assert Path("b", name).read_text() == Path("a", name).read_text()


def make_strain_variants(strain):
    """Return modified copies of `strain` by name, each with the factor by which it is scaled."""
    line = 3e-20 * np.sin(2 * np.pi * 333.3 * np.arange(len(strain)) / 1024)
    loud_glitch = gwtk.simulate(classes=["Koi_Fish"], count=1, snr=(800, 800), sample_rate=1024).injected
    return {
        "float32": (strain.astype(np.float32), 1),
        "large scale": (strain * 1e150, 1e150),
        "small scale": (strain * -1e-160, -1e-160),
        "line": (strain + line, 1),
        "loud neighbour": (strain + np.pad(loud_glitch, (0, len(strain) - len(loud_glitch))), 1),
        "odd length": (strain[:-1], 1),
        "sample offset": (strain[301:], 1),
    }


@pytest.mark.parametrize(
    "variant", ["float32", "large scale", "small scale", "line", "loud neighbour", "odd length", "sample offset"]
)
def test_strain_variant_matches_reference_result(blips, reference, measure_difference_snr, variant):
    strain, scale = make_strain_variants(blips.strain)[variant]
    result = gwtk.run(strain, FIRST_BLIP_GPS + 12)
    assert (result.rows[0]["label"], result.rows[0]["verdict"]) == ("Blip", "clean")
    assert result.clean.dtype == strain.dtype
    glitch = np.zeros(len(blips.samples))
    offset = round((strain.t0 - blips.strain.t0).value * 1024)
    glitch[offset : offset + len(strain)] = result.glitch.value / scale
    max_difference_snr = 4 if variant == "line" else 3  # whitening suppresses the glitch in the line's band
    assert measure_difference_snr(glitch, reference.glitch.value, 1024) < max_difference_snr


def test_glitch_on_boundary_of_files_with_equal_stems_matches_reference(blips, reference, tmp_path):
    paths = [tmp_path / directory_name / "chunk.hdf5" for directory_name in "ab"]
    for path, chunk in zip(paths, (blips.strain[: 24 * 1024], blips.strain[24 * 1024 :]), strict=True):
        path.parent.mkdir()
        chunk.write(path)
    gwtk.run(paths[::-1], FIRST_BLIP_GPS + 12, out=tmp_path / "out", plots=False)
    output_paths = [tmp_path / f"out/chunk-{index}.clean.hdf5" for index in (1, 2)]
    cleaned_chunks = [TimeSeries.read(path, path="X1:Simulated_clean").value for path in output_paths]
    assert np.array_equal(np.concatenate(cleaned_chunks), reference.clean.value)


@pytest.mark.parametrize("preset", [None, "paper"])
def test_overlapping_triggers_subtract_once(blips, measure_difference_snr, preset):
    single_result, triple_result = (
        gwtk.run(blips.strain, times, preset=preset)
        for times in ([FIRST_BLIP_GPS], [FIRST_BLIP_GPS, FIRST_BLIP_GPS, FIRST_BLIP_GPS + 0.05])
    )
    assert single_result.rows[0]["status"] == "subtracted"
    assert measure_difference_snr(triple_result.glitch, single_result.glitch.value, 1024) < (8 if preset else 0.1)


def test_gap_skips_only_triggers_within_its_margin(blips):
    strain = blips.strain.copy()
    strain.value[23 * 1024 : 25 * 1024] = np.nan
    result = gwtk.run(strain, [FIRST_BLIP_GPS, FIRST_BLIP_GPS + 12, FIRST_BLIP_GPS + 13.2])
    assert list(result.table.status) == ["subtracted", "skipped", "skipped"]
    assert "in a gap" in result.rows[1]["reason"]
    assert "within 0.25 s of a gap" in result.rows[2]["reason"]
    assert np.isfinite(result.glitch.value).all()
    assert np.array_equal(np.isnan(result.clean.value), np.isnan(strain.value))


def test_run_counts_uncovered_rows_and_exits_with_1_if_all_triggers_are_skipped(cli, blips):
    blips.strain.write("in.hdf5")
    Path("t.csv").write_text(f"gps,ifo\n{FIRST_BLIP_GPS - 11.8},X1\n{FIRST_BLIP_GPS},H1\n7,X1\n")
    status, stdout, stderr = cli("run", "in.hdf5", "--triggers", "t.csv")
    assert status == 1
    assert stderr.startswith("error: Every trigger was skipped")
    assert "1 skipped, 2 table rows outside the data" in stdout


def test_whitened_flag_rejects_coloured_data(cli_error, blips):
    blips.strain.write("in.hdf5")
    assert "in.hdf5 is not white" in cli_error("run", "in.hdf5", "--gps", FIRST_BLIP_GPS, "--whitened", "--out", "a")
    assert not Path("a").exists()


def test_kept_labels_are_not_subtracted(blips):
    (row,) = gwtk.run(blips.strain, FIRST_BLIP_GPS, keep=["Blip"]).rows
    assert (row["status"], row["reason"]) == ("kept", "labelled Blip")


def test_real_glitches_are_classified_and_subtracted_without_residual(data_directory):
    catalog = pd.read_csv(data_directory / "glitches" / "glitches.csv")
    table = gwtk.run(
        data_directory / "glitches", triggers=data_directory / "glitches" / "glitches.csv", whitened=True
    ).table
    assert (table.query("split_from == ''").label.to_numpy() == catalog.label).sum() >= 28
    assert ((table.leftover_snr > 5.5) & ((table.leftover_gps - table.gps).abs() <= 0.75)).sum() <= 1
    assert "hole" not in set(table.verdict)


def test_run_subtracts_glitch_on_gw170817_and_detects_inspiral(data_directory):
    (row,) = gwtk.run(data_directory / "strain" / "L-L1_GWOSC_4KHZ_R1-1187008867-32.hdf5", 1187008881.389).rows
    assert (row["channel"], row["verdict"]) == ("L1:Strain", "clean")
    assert row["snr"] > 600
    assert "total mass 3" in row["reason"]


def test_fingerprint_depends_on_tuning_parameters(blips, tmp_path, monkeypatch):
    def run_and_read_record(directory_name):
        gwtk.run(blips.strain, blips.injections[0].gps, preset="fast", plots=False, out=tmp_path / directory_name)
        return json.loads((tmp_path / directory_name / "run.json").read_text())

    default_record = run_and_read_record("default")
    monkeypatch.setattr(tuning, "PRIOR", tuning.CbcPriorTuning(base_penalty=99))
    modified_record = run_and_read_record("modified")
    assert {"psd", "glitch", "protection", "reconstructor"} <= default_record["tuning"].keys()
    assert modified_record["tuning"]["prior"]["base_penalty"] == 99
    assert default_record["fingerprint"] != modified_record["fingerprint"]

"""The Python API of `Result`, `TriggerResult` and `gwtk.load`."""

import shutil

import numpy as np
import pandas as pd
import pytest
from gwpy.timeseries import TimeSeriesDict
from matplotlib.figure import Figure

import gwtk
from gwtk.core import Component


@pytest.fixture(scope="module")
def result(blips, tmp_path_factory):
    noise = gwtk.simulate(classes=["No_Glitch"], count=3, sample_rate=1024, start=blips.options.start, seed=9).strain
    times = [blips.injections[0].gps, blips.options.start + 0.2, 5]
    strain = TimeSeriesDict({"H1": blips.strain, "L1": noise})
    return gwtk.run(strain, times, preset="fast", out=tmp_path_factory.mktemp("result"), plots=False)


def test_array_and_pycbc_inputs_with_dataframe_match_gwpy_input(blips):
    gps = blips.injections[1].gps
    expected = gwtk.run(blips.strain, gps, preset="fast").glitch.value
    table = pd.DataFrame({"GPStime": [gps, 7], "ifo": [None, "H1"], "snr": [30, 9]})
    for data, keywords in (
        (blips.samples, {"sample_rate": 1024, "start": blips.options.start}),
        (blips.strain.to_pycbc(), {}),
    ):
        result = gwtk.run(data, triggers=table, preset="fast", **keywords)
        assert result.outside == 1
        assert np.allclose(result.glitch.value, expected, rtol=0, atol=0.01 * np.abs(expected).max())


def test_run_rejects_array_without_sample_rate(blips):
    with pytest.raises(gwtk.GwtkError, match="sample_rate"):
        gwtk.run(blips.samples)


def test_run_rejects_dataframe_without_time_column(blips):
    with pytest.raises(gwtk.GwtkError, match="no time column"):
        gwtk.run(blips.strain, triggers=pd.DataFrame({"snr": [30, 9]}))


def test_load_reproduces_result_from_copied_directory(result, tmp_path):
    loaded = gwtk.load(shutil.copytree(result.out, tmp_path / "moved"))
    assert loaded.rows == result.rows
    pd.testing.assert_frame_equal(loaded.signals, result.signals)
    for actual, expected in zip(loaded.clean, result.clean, strict=True):
        assert (actual.name, actual.span) == (expected.name, expected.span)
        assert np.array_equal(actual.value, expected.value)
    assert np.array_equal(loaded.triggers[1].draws(3, seed=4), result.triggers[1].draws(3, seed=4))


def test_subtracted_trigger_has_planes_glitch_and_figure(result):
    subtracted = result.triggers[1]
    assert subtracted.mask.at(np.array(200), np.array(0)) > 0.5
    assert subtracted.scalogram.values.shape == subtracted.saliency.values.shape == (192, 192)
    channel_glitch = result["H1"].glitch
    assert np.allclose(channel_glitch.crop(*subtracted.glitch.span).value, subtracted.glitch.value, rtol=0, atol=1e-30)
    assert isinstance(figure := subtracted.plot(), Figure)
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_kept_trigger_has_zero_glitch_and_draws(result):
    kept = result.triggers[3]
    assert kept.glitch.t0.value < kept.row["gps"]
    assert not kept.glitch.value.any() and not kept.draws(2).any()


def test_skipped_trigger_has_no_arrays_or_figure(result):
    skipped, _, _, _, uncovered = result.triggers
    assert skipped.mask is uncovered.glitch is None
    with pytest.raises(gwtk.GwtkError, match=r"no figure: it was skipped \(within 0.25 s"):
        skipped.plot()


def test_result_is_indexed_by_detector(result):
    assert result.detectors == ["H1", "L1"]
    assert (list(result["L1"].table.status), result["L1"].clean.name) == (["skipped", "kept"], "L1:Simulated_clean")
    with pytest.raises(gwtk.GwtkError, match="It has H1, L1"):
        result["V1"]


def test_result_renders_as_html_table(result):
    assert "<td>subtracted</td>" in result._repr_html_()


def test_load_rejects_empty_directory_and_unfinished_run(result, tmp_path):
    with pytest.raises(gwtk.GwtkError, match="cannot be read as the output of a run"):
        gwtk.load(tmp_path)
    shutil.copy(result.out / "run.json", tmp_path)
    with pytest.raises(gwtk.GwtkError, match="has not finished"):
        gwtk.load(tmp_path)


@pytest.mark.parametrize("reconstructor", ["adaptive", "dwt"])
def test_scatter_of_draws_is_comparable_to_estimation_error(blips, measure_difference_snr, reconstructor):
    result = gwtk.run(
        blips.strain, [injection.gps for injection in blips.injections], preset="fast", reconstructor=reconstructor
    )
    draws = np.zeros((20, len(blips.samples)))
    for trigger in result.triggers:
        offset = round((trigger.glitch.t0.value - blips.options.start) * 1024)
        draws[:, offset : offset + len(trigger.glitch)] += trigger.draws(20)
    draw_distance = np.mean([measure_difference_snr(draw, result.glitch.value, 1024) for draw in draws])
    assert 0.7 < draw_distance / measure_difference_snr(blips.injected, result.glitch.value, 1024) < 2.5


def test_draw_flag_subtracts_first_draw(cli, blips, measure_difference_snr):
    blips.strain.write("in.hdf5")
    gps = blips.injections[0].gps
    assert cli("run", "in.hdf5", "--gps", gps, "--draw", 0, "--preset", "fast", "--out", "a")[0] == 0
    loaded = gwtk.load("a")
    (trigger,), subtracted = loaded.triggers, loaded.glitch.value
    offset = round((trigger.glitch.t0.value - blips.options.start) * 1024)
    draws = trigger.draws(2, seed=0)
    assert np.allclose(subtracted[offset : offset + draws.shape[1]], draws[0], rtol=0, atol=1e-28)
    assert min(measure_difference_snr(draws[0], other, 1024) for other in (draws[1], trigger.glitch.value)) > 2


def test_draws_use_errors_from_reconstructor(blips, measure_difference_snr):
    class ReconstructorWithErrors(Component):
        def reconstruct(self, segment, mask):
            return segment.samples * np.exp(-((segment.times / 0.03) ** 4))

        def errors(self, segment, estimate):
            return 0.5 * estimate[None] / np.linalg.norm(estimate)

    (trigger,) = gwtk.run(
        blips.strain, blips.injections[0].gps, preset="fast", reconstructor=ReconstructorWithErrors, mend=False
    ).triggers
    assert 0.2 < np.mean([measure_difference_snr(draw, trigger.glitch.value, 1024) for draw in trigger.draws(50)]) < 0.7

import numpy as np
import pytest

import gwtk
from gwtk.report import figure_content


def test_figure_band_passes_waveforms_and_limits_axis_to_nyquist():
    simulation = gwtk.simulate(classes=["Scattered_Light"], count=1, snr=(25, 25), sample_rate=1024, seed=1)
    result = gwtk.run(simulation.strain, simulation.injections[0].gps, preset="fast")
    (trigger,) = result.triggers
    arrays = result.checkpoints.load_trigger(trigger.row["id"]).arrays
    waveforms = figure_content.compute_display_waveforms(arrays)
    assert np.std(waveforms["after"]) < np.std(waveforms["glitch"]) < np.std(arrays["after"])
    assert np.exp(trigger.plot().axes[0].get_ylim()[1]) == pytest.approx(512, rel=0.03)


def test_figure_marks_test_window_residual_and_preserved_signal():
    simulation = gwtk.simulate(classes=["Chirp"], count=1, snr=(25, 25), sample_rate=1024, seed=1)
    (trigger,) = gwtk.run(simulation.strain, simulation.injections[0].gps, preset="fast").triggers
    axes, row = trigger.plot().axes[3], trigger.row
    (signal_contours, window_lines), (residual_marker, signal_markers) = axes.collections, axes.lines
    assert [line[0, 0] for line in window_lines.get_segments()] == [-0.75, 0.75]
    expected_position = row["leftover_gps"] - row["gps"], np.log(row["leftover_frequency"])
    assert tuple(residual_marker.get_xydata()[0]) == pytest.approx(expected_position)
    assert signal_markers.get_xdata() == pytest.approx([0], abs=0.1)
    assert np.abs(np.concatenate(signal_contours.get_segments())[:, 0]).min() < 0.1
    assert row["peak_snr"] > 10

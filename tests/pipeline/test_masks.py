"""A run's outputs report the masks that were used for the subtraction."""

import numpy as np
import pytest

import gwtk
from gwtk.plugins.saliency.excess import ExcessPower

BLIP_GPS = 1126259640.413


@pytest.fixture
def offset_saliency(monkeypatch):
    """Keywords that select a saliency method whose map covers only a region without excess power."""

    def compute_offset_maps(self, evidence):
        values = np.zeros(evidence.image.shape)
        values[20:50, 20:35] = 1
        return [values]

    monkeypatch.setattr(ExcessPower, "maps", compute_offset_maps)
    return {"saliency": "excess", "preset": "fast"}


def test_masks_column_lists_saliency_mask_and_one_source_per_pass(blips):
    (trigger,) = gwtk.run(blips.strain, BLIP_GPS, preset="fast").triggers
    assert trigger.row["masks"].split()[0] == "saliency"
    assert len(trigger.row["masks"].split()) == trigger.row["passes"]


def test_fallback_mask_replaces_unused_saliency_mask_in_outputs(blips, offset_saliency, tmp_path):
    (trigger,) = gwtk.run(blips.strain, BLIP_GPS, out=tmp_path, **offset_saliency).triggers
    row = trigger.row
    assert (row["status"], row["masks"].split()[0]) == ("subtracted", "tile")
    assert trigger.mask.at(np.geomspace(40, 300, 30), np.zeros(1)).max() == 1
    assert trigger.mask.values[:40, :25].max() == 0
    assert BLIP_GPS - 0.1 < row["t_start"] < BLIP_GPS < row["t_end"] < BLIP_GPS + 0.1
    assert any("tile (lime)" in text.get_text() for text in trigger.plot().texts)
    with np.load(tmp_path / "triggers" / f"{row['id']}.npz") as arrays:
        assert list(arrays["pass_sources"]) == row["masks"].split()
        assert np.array_equal(arrays["pass_masks"].any(axis=0), arrays["mask"] >= 0.5)


def test_reported_box_contains_subtracted_power(blips, offset_saliency, tmp_path):
    (row,) = gwtk.run(blips.strain, BLIP_GPS, out=tmp_path, **offset_saliency).rows
    with np.load(tmp_path / "triggers" / f"{row['id']}.npz") as arrays:
        glitch, times = arrays["glitch"], BLIP_GPS + arrays["waveform_times"]
    frequencies, power = np.fft.rfftfreq(len(glitch), 1 / 1024), np.abs(np.fft.rfft(glitch)) ** 2
    assert 0.95 < power[(frequencies >= row["f_low"]) & (frequencies <= row["f_high"])].sum() / power.sum() < 0.999
    assert (glitch[(times >= row["t_start"]) & (times <= row["t_end"])] ** 2).sum() > 0.95 * glitch @ glitch


def test_ablation_reports_mask_fallback_rate_and_can_disable_fallback(offset_saliency):
    study_options = {"classes": ["Blip"], "samples": 3, "snr": [30], "sample_rate": 1024, **offset_saliency}
    table = gwtk.ablate(vary={"mask.fallback": [True, False]}, **study_options).table
    assert list(table.mask_fallback_rate) == [1, 0]
    assert table.mismatch[0] < 0.05 < 0.5 < table.mismatch[1]

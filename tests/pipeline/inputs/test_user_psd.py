import numpy as np
import pytest

import gwtk
from gwtk.simulation.noise import NoiseCurve

FREQUENCIES = np.arange(10, 512, 0.125)
ASD = NoiseCurve().compute_asd(FREQUENCIES)


def measure_snr_with_psd(blips, path, values, prefix=""):
    """Write `values` to the PSD file `path`, and return the SNR that a run with it subtracts at the first blip."""
    np.savetxt(path, np.column_stack([FREQUENCIES, values]), delimiter=",", header="Hz,noise", comments="")
    return gwtk.run(blips.strain, blips.injections[0].gps, preset="fast", psd=f"{prefix}{path}").rows[0]["snr"]


def test_psd_file_is_read_as_asd_or_psd_from_any_column(blips, tmp_path):
    expected_snr = measure_snr_with_psd(blips, tmp_path / "a.csv", ASD)
    assert expected_snr == pytest.approx(30, abs=3)
    assert measure_snr_with_psd(blips, tmp_path / "b.csv", ASD**2, "x1:") == expected_snr
    columns = np.column_stack([np.log(ASD), ASD / 3, ASD, 2 * ASD])
    assert measure_snr_with_psd(blips, tmp_path / "c.csv", columns) == expected_snr
    assert 0.88 < measure_snr_with_psd(blips, tmp_path / "d.csv", 1.08 * ASD) / expected_snr < 0.97


@pytest.mark.parametrize("fill_value", [0, np.inf, np.nan, 1, 1e-18])
def test_excluded_band_does_not_hide_glitch(blips, tmp_path, fill_value):
    values = np.where((FREQUENCIES > 46) & (FREQUENCIES < 200), fill_value, ASD)
    assert measure_snr_with_psd(blips, tmp_path / "a.csv", values) == pytest.approx(30, abs=4)


def test_psd_above_noise_does_not_hide_glitch(blips, tmp_path, caplog):
    assert measure_snr_with_psd(blips, tmp_path / "a.csv", 10 * ASD) == pytest.approx(28, abs=3)
    assert "the estimate from the data prevails" in caplog.text


def test_psd_without_lines_subtracts_no_noise(data_directory):
    path = data_directory / "strain" / "L-L1_GWOSC_4KHZ_R1-1186741846-32.hdf5"
    psd_path = data_directory / "asd" / "aligo_O3actual_L1.txt.gz"
    assert gwtk.run(path, 1186741852.66, psd=psd_path, preset="fast").rows[0]["status"] == "kept"


@pytest.mark.parametrize(
    ("values", "prefix", "message"),
    [(1e6 * ASD, "", "is not the spectrum of"), (np.log(ASD), "", "negative value"), (ASD, "H1:", "is for H1")],
)
def test_psd_inconsistent_with_data_is_rejected(blips, tmp_path, values, prefix, message):
    with pytest.raises(gwtk.GwtkError, match=message):
        measure_snr_with_psd(blips, tmp_path / "a.csv", values, prefix)

"""The runs of earlier releases still load and repeat. 0.1.0 is commit 5a38e6f, and 0.3.1 is 1987884."""

from pathlib import Path

import numpy as np
import pytest

import gwtk

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"


def test_run_accepts_record_of_0_1_0_as_config():
    table = gwtk.run(config=STORED_DIRECTORY / "0.1.0" / "run.json").table
    assert list(table.status) == ["subtracted"] * 4 + ["kept"]


@pytest.mark.parametrize("version", ["0.2.0", "0.3.1"])
def test_run_applies_stored_record_to_new_strain(blips, version):
    result = gwtk.run(blips.strain, blips.injections[0].gps, config=STORED_DIRECTORY / version / "run" / "run.json")
    assert list(result.table.status) == ["subtracted"]


def test_load_reads_run_of_0_1_0_without_uncertainty():
    result = gwtk.load(STORED_DIRECTORY / "0.1.0" / "run")
    assert list(result.table.status) == ["skipped", "subtracted", "skipped"]
    assert (result.detectors, result.signals.empty, result.clean.name) == (["L1"], True, "L1:Strain_clean")
    trigger = result.triggers[1]
    assert np.allclose(result.glitch.crop(*trigger.glitch.span).value, trigger.glitch.value, rtol=0, atol=1e-30)
    assert trigger.mask.values.max() > 0.9
    assert trigger.plot().axes
    with pytest.raises(gwtk.GwtkError, match="has no uncertainty"):
        trigger.draws(1)


def test_load_reads_run_of_0_2_0_with_uncertainty():
    result = gwtk.load(STORED_DIRECTORY / "0.2.0" / "run")
    (trigger,) = result.triggers
    assert (trigger.row["masks"], result.clean.name) == ("saliency", "L1:Strain_clean")
    assert trigger.draws(3).std(axis=0).any()
    assert trigger.plot().axes


def test_load_reads_run_of_0_3_1_with_signal_and_uncertainty():
    result = gwtk.load(STORED_DIRECTORY / "0.3.1" / "run")
    (trigger,) = result.triggers
    (signal_record,) = result.checkpoints.load_trigger(trigger.row["id"]).record.signals
    assert (trigger.row["status"], trigger.row["signal"]) == ("subtracted", "yes")
    assert list(result.signals.kind) == ["merger"]
    assert signal_record.snr == pytest.approx(result.signals.snr[0], abs=0.01)
    rounding_error = np.spacing(np.abs(result.clean.value).max())  # this run's strain is float32
    assert np.allclose(
        result.glitch.crop(*trigger.glitch.span).value, trigger.glitch.value, rtol=0, atol=rounding_error
    )
    assert trigger.draws(3).std(axis=0).any()
    assert trigger.plot().axes

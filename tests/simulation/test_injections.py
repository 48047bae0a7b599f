import numpy as np
import pytest
from gwpy.timeseries import TimeSeries

import gwtk
from gwtk.core import Segment
from gwtk.dsp.tiles import QTiles
from gwtk.io.tables.triggers import read_triggers
from gwtk.simulation.glitches import list_supported_classes


def test_simulate_is_deterministic_for_a_seed():
    samples, same_seed_samples, other_seed_samples = (gwtk.simulate(count=2, seed=seed).samples for seed in (3, 3, 4))
    assert np.array_equal(samples, same_seed_samples)
    assert not np.array_equal(samples, other_seed_samples)


@pytest.mark.parametrize(
    ("label", "sample_rate"),
    [
        (label, sample_rate)
        for sample_rate in (512, 4096)
        for label in list_supported_classes(sample_rate)
        if label != "No_Glitch"
    ],
)
def test_simulate_injects_requested_snr_with_peak_at_injection_time(label, sample_rate):
    simulation = gwtk.simulate(classes=[label], count=1, snr=(30, 30), whitened=True, sample_rate=sample_rate)
    assert np.linalg.norm(simulation.injected) == pytest.approx(30)
    assert np.std(simulation.samples - simulation.injected) == pytest.approx(1, abs=0.03)
    segment = Segment(simulation.injected, sample_rate, simulation.options.start - simulation.injections[0].gps)
    tiles = QTiles(segment, f_min_hz=10, max_frequency_fraction=0.47)
    assert tiles.find_loudest(-0.2, 0.2).snr > 0.93 * tiles.find_loudest().snr


def test_simulate_writes_gwpy_readable_strain_and_trigger_table(cli):
    assert cli("simulate", "--out", "sim", "--count", 2, "--seed", 5)[0] == 0
    expected = gwtk.simulate(count=2, seed=5)
    assert np.array_equal(TimeSeries.read("sim/strain.hdf5").value, expected.samples)
    assert [trigger.gps for trigger in read_triggers(["sim/injections.csv"])] == [
        injection.gps for injection in expected.injections
    ]


def test_simulate_rejects_existing_output(cli, cli_error):
    assert cli("simulate", "--out", "sim", "--count", 0)[0] == 0
    assert "exists" in cli_error("simulate", "--out", "sim")


def test_simulate_rejects_invalid_options(cli_error):
    assert "Blip, Whistle" in cli_error("simulate", "--out", "other", "--classes", "Blop")
    assert "exceeds the frequency range" in cli_error(
        "simulate", "--out", "other", "--classes", "Violin_Mode", "--sample-rate", 1024
    )
    assert "limit" in cli_error("simulate", "--out", "other", "--count", 10**7)

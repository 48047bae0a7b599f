"""Separation of two overlapping transients, by their saliency maps or by a user-specified box."""

import numpy as np
import pytest

import gwtk
from gwtk.core import Component, Reconstructor
from gwtk.evaluation.trial import compute_mismatch

SAMPLE_RATE, START_GPS = 1024, 1_400_000_000
TIMES = np.arange(-12, 12, 1 / SAMPLE_RATE)
BLIP_GPS = START_GPS + 12


def scale_to_snr(waveform, snr):
    return snr * waveform / np.linalg.norm(waveform)


BLIP = scale_to_snr(np.exp(-((TIMES / 0.003) ** 2)) * np.sin(2 * np.pi * 120 * TIMES), 35)
SCATTERER_PHASE = np.clip(np.pi * (TIMES - 0.3) / 3, -np.pi / 2, np.pi / 2)
ARCH = scale_to_snr(np.cos(SCATTERER_PHASE) ** 5 * np.cos(2 * 28 * 3 * np.sin(SCATTERER_PHASE)), 20)
NOISE = np.random.default_rng(4).standard_normal(len(TIMES))


def run_in_white_noise(waveform, gps=None, **keywords):
    return gwtk.run(waveform + NOISE, gps, sample_rate=SAMPLE_RATE, start=START_GPS, whitened=True, **keywords)


def pad_glitch(trigger):
    """Return the trigger's glitch estimate, zero-padded to `TIMES`."""
    glitch = trigger.glitch
    offset = round((glitch.t0.value - START_GPS) * SAMPLE_RATE)
    return np.pad(glitch.value, (offset, len(TIMES) - offset - len(glitch)))


@pytest.mark.parametrize("gps", [BLIP_GPS, [BLIP_GPS, BLIP_GPS + 0.3], None])
def test_overlapping_transients_get_separate_labels_masks_and_rows(gps):
    blip, arch = run_in_white_noise(BLIP + ARCH, gps).triggers
    assert (blip.row["label"], arch.row["label"]) == ("Blip", "Scattered_Light")
    assert (blip.row["verdict"], arch.row["verdict"]) == ("clean", "clean")
    assert compute_mismatch(BLIP, pad_glitch(blip)) < 0.02
    assert compute_mismatch(ARCH, pad_glitch(arch)) < 0.04
    arch_peak_hz = np.array(28.0)
    assert blip.mask.at(arch_peak_hz, np.array(0.6)) < 0.5 < arch.mask.at(arch_peak_hz, np.array(0.1))


def test_one_trigger_subtracts_both_transients_if_split_is_disabled():
    (trigger,) = run_in_white_noise(BLIP + ARCH, BLIP_GPS, options={"split": False}).triggers
    assert compute_mismatch(BLIP, pad_glitch(trigger)) > 0.08


def test_component_outside_both_saliency_maps_is_not_assigned_to_neighbour():
    sine_gaussian = scale_to_snr(np.exp(-(((TIMES + 0.2) / 0.02) ** 2)) * np.sin(2 * np.pi * 330 * TIMES), 7)

    class OracleReconstructor(Component, Reconstructor):
        def reconstruct(self, segment, mask):
            components = np.array([np.interp(segment.times, TIMES, truth) for truth in (BLIP, ARCH, sine_gaussian)])
            return components[components @ segment.samples > np.vecdot(components, components) / 2]

    result = run_in_white_noise(BLIP + ARCH + sine_gaussian, BLIP_GPS, reconstructor=OracleReconstructor)
    estimate = pad_glitch(result.triggers[0])
    assert compute_mismatch(BLIP + sine_gaussian, estimate) < compute_mismatch(BLIP, estimate) / 4


def test_deblended_trigger_records_its_parent_and_can_be_loaded_and_resumed(tmp_path):
    rows = run_in_white_noise(BLIP + ARCH, BLIP_GPS, out=tmp_path).rows
    assert [row["split_from"] for row in rows] == ["", rows[0]["id"]]
    assert gwtk.load(tmp_path).rows == rows
    (tmp_path / "triggers" / f"{rows[1]['id']}.npz").unlink()
    assert run_in_white_noise(BLIP + ARCH, BLIP_GPS, out=tmp_path).rows == rows


@pytest.mark.parametrize(("box", "expected"), [((-0.05, 0.05, 20, 400), BLIP), ((-0.5, 1.1, 18, 35), ARCH)])
def test_box_subtracts_only_enclosed_transient(box, expected):
    result = run_in_white_noise(BLIP + ARCH, box=(BLIP_GPS + box[0], BLIP_GPS + box[1], *box[2:]), preset="fast")
    (row,) = result.rows
    assert row["masks"].split()[0] == "box"
    assert compute_mismatch(expected, result.glitch.value) < 0.04


def test_box_without_excess_power_subtracts_nothing():
    (row,) = run_in_white_noise(BLIP, box=(BLIP_GPS + 0.1, BLIP_GPS + 0.4, 50, 300), preset="fast").rows
    assert row["status"] == "kept"


def test_box_preserves_enclosed_cbc():
    simulation = gwtk.simulate(classes=["Chirp"], count=1, snr=(25, 25), sample_rate=1024, seed=1)
    gps = simulation.injections[0].gps
    (row,) = gwtk.run(simulation.strain, box=(gps - 0.3, gps + 0.1, 25, 400), preset="fast").rows
    assert (row["status"], row["signal"]) == ("kept", "yes")


def test_box_flag_is_applied_and_stored_in_run_record(cli, blips):
    blips.strain.write("X1.hdf5")
    gps = blips.injections[0].gps
    assert cli("run", "X1.hdf5", "--preset", "fast", "--box", f"{gps - 0.1},{gps + 0.1},30,500", "--out", "out")[0] == 0
    assert list(gwtk.run(config="out/run.json").table.masks) == list(gwtk.load("out").table.masks) == ["box"]


def test_box_flag_rejects_invalid_bounds(cli_error, blips):
    blips.strain.write("X1.hdf5")
    gps = blips.injections[0].gps
    assert "four numbers" in cli_error("run", "X1.hdf5", "--box", f"{gps},30,500")
    assert "end after it starts" in cli_error("run", "X1.hdf5", "--box", f"{gps},{gps - 1},30,500")
    assert "data ends at 512 Hz" in cli_error("run", "X1.hdf5", "--box", f"{gps},{gps + 1},600,700")
    assert "outside the data" in cli_error("run", "X1.hdf5", "--box", "1,2,30,500")

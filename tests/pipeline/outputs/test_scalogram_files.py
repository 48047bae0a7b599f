import numpy as np
import pytest
import soundfile

import gwtk


def test_transform_command_writes_arrays_and_images_under_unique_names(cli, cli_error, tmp_path, rng):
    samples = rng.uniform(-0.5, 0.5, (4000, 2)).astype(np.float32)
    (tmp_path / "in" / "nested").mkdir(parents=True)
    soundfile.write("in/nested/a.wav", samples, 8000, "FLOAT")
    soundfile.write("in/nested/a.flac", samples[:, 0], 8000)
    gwtk.simulate("in", count=1, sample_rate=512)
    command = ["transform", "in", "--out", "out", "--format", "npz", "--format", "png", "--set", "transform.hop=64"]
    assert cli(*command)[0] == 0
    expected = gwtk.transform(samples[:, 1], 8000, hop=64).values
    assert np.array_equal(np.load("out/nested/a-2.npz")["values"][1], expected)
    assert np.load("out/strain.npz")["start"] == 1_400_000_000
    assert len(list((tmp_path / "out").rglob("*.png"))) == 4
    assert "exists" in cli_error(*command)


def test_decimated_transform_aliases_high_frequency_tone():
    plane = gwtk.transform(np.sin(2 * np.pi * 1030 * np.arange(160_000) / 16_000), 16_000, "decimated")
    assert plane.frequencies[np.abs(plane.values).mean(axis=1).argmax()] == pytest.approx(1030 - 8 * 125, rel=0.03)


def test_mfcc_gain_changes_only_first_coefficient(rng):
    samples = rng.standard_normal(8000)
    original, amplified = (gwtk.transform(gain * samples, 8000, "mfcc", rows=40).values for gain in (1, 10))
    assert np.allclose(amplified - original, np.log(100) * np.sqrt(40) * np.eye(40, 1))

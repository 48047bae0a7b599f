"""Deblending depends on a model's `class_traits`, and not on the names of its classes."""

import shutil

import numpy as np
import pytest

import gwtk
from gwtk.network.model import Model
from gwtk.simulation.class_traits import ClassTraits

RATE, START_GPS = 1024, 1_400_000_000
TIMES = np.arange(-12, 12, 1 / RATE)
FAST_MODEL = Model.from_directory("fast")


def subtract_blip_on_arch(model):
    """Return the result of one trigger on a blip of SNR 35, which lies on a scattering arch of SNR 20."""
    blip = np.exp(-((TIMES / 0.003) ** 2)) * np.sin(2 * np.pi * 120 * TIMES)
    angle = np.clip(np.pi * (TIMES - 0.3) / 3, -np.pi / 2, np.pi / 2)
    arch = np.cos(angle) ** 5 * np.cos(2 * 28 * 3 * np.sin(angle))
    noise = np.random.default_rng(4).standard_normal(len(TIMES))
    samples = 35 * blip / np.linalg.norm(blip) + 20 * arch / np.linalg.norm(arch) + noise
    return gwtk.run(samples, START_GPS + 12, sample_rate=RATE, start=START_GPS, whitened=True, model=model.folder)


def copy_fast_model(directory, **metadata_fields):
    return Model.from_directory(shutil.copytree(FAST_MODEL.folder, directory)).write_metadata(**metadata_fields)


@pytest.fixture(scope="module")
def reference_result():
    return subtract_blip_on_arch(FAST_MODEL)


def test_deblending_separates_blip_from_arch(reference_result):
    blip_row, arch_row = reference_result.rows
    assert (blip_row["label"], arch_row["label"]) == ("Blip", "Scattered_Light")
    assert (blip_row["split_from"], arch_row["split_from"]) == ("", blip_row["id"])


def test_deblending_is_independent_of_class_names(reference_result, tmp_path):
    new_labels = {label: f"c{index}" for index, label in enumerate(FAST_MODEL.card.classes)}
    result = subtract_blip_on_arch(copy_fast_model(tmp_path / "model", classes=tuple(new_labels.values())))
    assert result.rows == [row | {"label": new_labels[row["label"]]} for row in reference_result.rows]
    assert np.array_equal(result.glitch.value, reference_result.glitch.value)


def test_deblending_is_skipped_if_all_classes_share_one_group(reference_result, tmp_path):
    class_traits = (ClassTraits(morphology="simple", group="all"),) * len(FAST_MODEL.card.classes)
    (row,) = subtract_blip_on_arch(copy_fast_model(tmp_path / "model", class_traits=class_traits)).rows
    assert (row["label"], row["split_from"]) == ("Blip", "")
    assert row["snr"] == pytest.approx(np.linalg.norm(reference_result.table.snr), rel=0.03)

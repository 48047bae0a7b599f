"""The bundled models of earlier releases still load and classify. 0.1.0 is commit 5a38e6f, and 0.3.1 is 1987884."""

import shutil
from pathlib import Path

import pytest

import gwtk
from gwtk.network.model import WEIGHTS_FILENAME, Model

STORED_DIRECTORY = Path(__file__).parent / "stored"


def measure_blip_confidence(model_directory, blips):
    """Assert that a run labels and subtracts every blip, and return the median confidence."""
    table = gwtk.run(blips.strain, [injection.gps for injection in blips.injections], model=model_directory).table
    assert (set(table.label), set(table.status)) == ({"Blip"}, {"subtracted"})
    return table.confidence.median()


@pytest.mark.parametrize("name", ["default", "fast"])
def test_model_of_0_1_0_classifies_blips(blips, name):
    directory = STORED_DIRECTORY / "0.1.0" / "models" / name
    assert not Model.from_directory(directory).card.image.loudness
    assert measure_blip_confidence(directory, blips) > 0.9


@pytest.mark.parametrize(("name", "confidence_in_0_3_1"), [("default", 0.825), ("fast", 0.912)])
def test_model_of_0_3_1_classifies_blips(blips, tmp_path, name, confidence_in_0_3_1):
    # Only model.json is stored, because the bundled weights are still those of 0.3.1. Loading verifies their checksum.
    # If a bundled model is retrained, its old weights must be added to the stored directory.
    bundled_model = Model.from_directory(name)
    directory = shutil.copytree(STORED_DIRECTORY / "0.3.1" / "models" / name, tmp_path / name)
    if not (directory / WEIGHTS_FILENAME).exists():
        shutil.copy(bundled_model.folder / WEIGHTS_FILENAME, directory)
    metadata = Model.from_directory(directory).card
    assert metadata.image.loudness
    assert metadata.class_traits == bundled_model.card.class_traits
    assert measure_blip_confidence(directory, blips) == pytest.approx(confidence_in_0_3_1, abs=0.05)

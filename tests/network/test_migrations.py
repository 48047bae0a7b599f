import json
import shutil

import pytest

from gwtk.core import GwtkError
from gwtk.network.model import BUNDLED_MODEL_NAMES, METADATA_FILENAME, Model, ModelMetadata


def build_legacy_metadata(format_version, model_name="fast"):
    """Return the ``model.json`` of a bundled model as format 1 or 2 stored it."""
    stored = Model.from_directory(model_name).card.model_dump(mode="json", exclude={"class_traits", "false_alarm_rate"})
    if format_version == 1:
        del stored["image"]["loudness"]
    return stored | {"format": format_version}


def parse_metadata(stored):
    return ModelMetadata.model_validate_json(json.dumps(stored))


@pytest.mark.parametrize("model_name", BUNDLED_MODEL_NAMES)
@pytest.mark.parametrize("format_version", [1, 2])
def test_legacy_format_yields_traits_of_bundled_model(format_version, model_name):
    metadata = parse_metadata(build_legacy_metadata(format_version, model_name))
    assert (metadata.format, metadata.class_traits) == (3, Model.from_directory(model_name).card.class_traits)


@pytest.mark.parametrize(("format_version", "expected_loudness"), [(1, False), (2, True)])
def test_loudness_scale_is_disabled_only_for_format_1(format_version, expected_loudness):
    assert parse_metadata(build_legacy_metadata(format_version)).image.loudness is expected_loudness


@pytest.mark.parametrize("format_version", [1, 2])
@pytest.mark.parametrize(
    ("overrides", "expected_rate"),
    [({}, None), ({"backbone": None}, 0.0225), ({"backbone": None, "false_alarm_rate": 0.1}, 0.1)],
)
def test_legacy_false_alarm_rate_applies_only_to_anomaly_detector_without_rate(
    format_version, overrides, expected_rate
):
    assert parse_metadata(build_legacy_metadata(format_version) | overrides).false_alarm_rate == expected_rate


def test_wrong_trait_count_is_rejected(tmp_path):
    directory = shutil.copytree(Model.from_directory("fast").folder, tmp_path / "model")
    stored = json.loads((directory / METADATA_FILENAME).read_text())
    stored["class_traits"].pop()
    (directory / METADATA_FILENAME).write_text(json.dumps(stored))
    with pytest.raises(GwtkError, match=r"model.json is corrupt.*: class_traits has 18 entries for 19 classes\)"):
        Model.from_directory(directory)

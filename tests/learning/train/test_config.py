import json
import logging
import shutil

import pytest

from gwtk.config.layers import parse_assignments
from gwtk.core import GwtkError
from gwtk.evaluation.ablation.study import Study
from gwtk.evaluation.ablation.variants import build_variants
from gwtk.learning.examples import Example
from gwtk.learning.train.config import TrainingConfig
from gwtk.network.model import METADATA_FILENAME, Model
from gwtk.simulation.class_traits import ClassTraits, get_class_traits
from tests.learning.audio.synthetic_audio import generate_hum, write_clip


def build_class_traits(labels, *assignments, source=""):
    """Return the traits by label that training with the ``--set`` `assignments` would store."""
    config = TrainingConfig.from_layers({"backbone": "compact", **parse_assignments(assignments)}, None, None)
    metadata = config.build_metadata([Example({"source": source}, label, None, "", ()) for label in labels])
    return dict(zip(metadata.classes, metadata.class_traits, strict=True))


@pytest.fixture
def custom_model(tmp_path):
    """A model in which "Mine" is a track, and "Blip" is an arch."""
    directory = shutil.copytree(Model.from_directory("fast").folder, tmp_path / "model")
    stored = json.loads((directory / METADATA_FILENAME).read_text())
    stored["classes"] = ["Mine", "Blip"]
    stored["class_traits"] = [{"morphology": "track", "group": "a"}, {"morphology": "arch", "group": "b"}]
    (directory / METADATA_FILENAME).write_text(json.dumps(stored))
    return directory


def test_class_traits_match_builtin_class_by_normalized_label():
    assert build_class_traits(["koi fish", "NO_GLITCH", "Mine"]) == {
        "koi fish": get_class_traits("Koi_Fish"),
        "NO_GLITCH": get_class_traits("No_Glitch"),
        "Mine": ClassTraits(morphology="simple", group="Mine"),
    }


def test_initial_model_traits_override_builtin_name(custom_model):
    assert build_class_traits(["Blip", "whistle", "Mine"], f"start_from={custom_model}") == {
        "Blip": ClassTraits(morphology="arch", group="b"),
        "whistle": get_class_traits("Whistle"),
        "Mine": ClassTraits(morphology="track", group="a"),
    }


def test_equivalent_classes_override_initial_model_and_builtin_name(custom_model):
    assignments = ["equivalent_classes.Mine=No_Glitch", "equivalent_classes.Tomte=Chirp"]
    assert build_class_traits(["Mine", "Tomte"], f"start_from={custom_model}", *assignments) == {
        "Mine": get_class_traits("No_Glitch"),
        "Tomte": get_class_traits("Chirp"),
    }


def test_equivalent_classes_accept_label_with_dot():
    traits = build_class_traits(["47.5Hz", "Blip"], "equivalent_classes.47.5Hz=Whistle")
    assert traits["47.5Hz"] == get_class_traits("Whistle")


@pytest.mark.parametrize(
    ("assignments", "expected_message"),
    [
        (["equivalent_classes.noise=Quiet"], "noise is 'Quiet', which is not a built-in class.*No_Glitch"),
        (["equivalent_classes.nosie=No_Glitch"], "'nosie', which is not among the classes.*noise, Blip"),
        (["equivalent_classes.noise=No_Glitch", "domain=sound"], "equivalent_classes applies only to strain"),
    ],
)
def test_invalid_equivalent_classes_are_rejected(assignments, expected_message):
    with pytest.raises(GwtkError, match=expected_message):
        build_class_traits(["noise", "Blip"], *assignments)


def test_labels_with_default_traits_are_logged_once(caplog, custom_model):
    labels = ["Spike", "koi fish", "Mine", "noise", "Thump"]
    with caplog.at_level(logging.INFO, "gwtk"):
        build_class_traits(labels, f"start_from={custom_model}", "equivalent_classes.noise=No_Glitch")
    (record,) = caplog.records
    assert record.levelno == logging.INFO
    assert ": Spike, Thump. " in record.message
    assert "--set equivalent_classes." in record.message


def test_builtin_and_audio_labels_are_not_logged(caplog, tmp_path):
    write_clip(tmp_path / "clip.wav", generate_hum(0))
    with caplog.at_level(logging.INFO, "gwtk"):
        build_class_traits(["Blip", "Tomte"])
        build_class_traits(["normal", "rattle"], "domain=sound", "backbone=small", source=tmp_path / "clip.wav")
    assert not caplog.records


@pytest.mark.parametrize(("teacher", "expected_warning_count"), [(None, 0), ("default", 1)])
def test_config_with_distillation_options_loads(caplog, tmp_path, teacher, expected_warning_count):
    path = tmp_path / "config.json"
    path.write_text(json.dumps({"teacher": teacher, "taught": 0.125, "epochs": 3}))
    options = TrainingConfig.from_layers({}, None, path).options
    assert options == TrainingConfig.from_layers({"epochs": 3}, None, None).options
    assert caplog.text.count("teacher is ignored") == expected_warning_count


def test_ablation_study_with_distillation_options_loads(tmp_path):
    path = tmp_path / "study.toml"
    path.write_text('model = "fast"\n[train]\nteacher = "default"\n[vary]\n"train.taught" = [0.125, 0.5]\n')
    study = Study.from_layers(path, {}, None)
    first, second = build_variants(study, is_audio=False, has_custom_classes=False, data_fingerprint="")
    assert first.training_kwargs is not None
    assert first.fingerprint == second.fingerprint

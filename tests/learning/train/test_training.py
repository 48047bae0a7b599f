import numpy as np
import pandas as pd
import pytest

import gwtk
from gwtk.learning.train import trainer
from gwtk.learning.train.config import TrainingConfig
from gwtk.network.model import Model

TWO_CLASS_FLAGS = {"backbone": "compact", "classes": ["Koi_Fish", "No_Glitch"], "sample_rate": 1024, "batch": 4}


@pytest.fixture(scope="module")
def catalogue(tmp_path_factory):
    """Strain with 24 glitches of two classes, and a table in Gravity Spy's format with custom labels."""
    directory = tmp_path_factory.mktemp("catalogue")
    simulation = gwtk.simulate(
        directory, classes=["Blip", "Scattered_Light"], count=24, snr=(25, 60), spacing=5, sample_rate=1024
    )
    custom_labels = {"Blip": "Spike", "Scattered_Light": "=Arch"}
    rows = [(injection.gps, "X1", custom_labels[injection.label]) for injection in simulation.injections] + [
        (1e9, "X1", "Spike")
    ]
    pd.DataFrame(rows, columns=["event_time", "ifo", "ml_label"]).to_csv(directory / "spy.csv", index=False)
    return directory


def test_model_trained_on_simulation_is_usable_in_run(cli, cli_error):
    command = "train --backbone compact --classes Koi_Fish,No_Glitch --samples 60 --epochs 4 --out model --set batch=4"
    assert cli(*command.split(), "--sample-rate", 1024)[0] == 0
    assert Model.from_directory("model").card.training["test_accuracy"] >= 0.8
    assert "already contains a model" in cli_error(*command.split())

    simulation = gwtk.simulate(classes=["Koi_Fish"], count=1, snr=(400, 400), sample_rate=1024)
    row = gwtk.run(simulation.strain, simulation.injections[0].gps, model="model").rows[0]
    assert (row["label"], row["status"]) == ("Koi_Fish", "subtracted")


def test_train_fine_tunes_bundled_model_on_table_with_new_classes(cli, catalogue, tmp_path):
    data = [catalogue / "strain.hdf5", "--triggers", catalogue / "spy.csv"]
    status, stdout, _ = cli("train", *data, "--from", "fast", "--epochs", 12, "--set", "batch=4", "--out", "m")
    assert (status, Model.from_directory("m").card.classes) == (0, ("Spike", "=Arch"))
    assert "1 of the 25 times are outside" in stdout
    assert {path.name for path in (tmp_path / "m").iterdir()} == {
        "model.json",
        "weights.safetensors",
        "curves.png",
        "split.csv",
    }

    status, stdout, _ = cli("evaluate", *data, "--model", "m", "--out", "scores")
    assert "the metrics are optimistically biased" in stdout
    metrics = pd.read_csv("scores/evaluation.csv").set_index("class")
    assert metrics.loc["all", "recall"] >= 0.9
    assert 0.5 < metrics.loc["Spike", "auc_low"] < 1
    assert pd.read_csv("scores/confusion.csv", index_col=0).to_numpy().sum() == 24


def test_train_mixes_class_directories_with_simulation_and_locates_each_glitch(tmp_path):
    for index in range(6):
        label = ["Blip", "Mine"][index % 2]
        simulation = gwtk.simulate(
            classes=[["Blip", "Tomte"][index % 2]], count=1, snr=(40, 40), sample_rate=1024, seed=index
        )
        (tmp_path / "data" / label).mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / "data" / label / f"{index}.npy", simulation.samples[4 * 1024 :])
    options = {"backbone": "compact", "sample_rate": 1024, "simulated": 10, "epochs": 1}
    model = gwtk.train(tmp_path / "data", out=tmp_path / "m", **options)
    assert sum(model.card.training["examples"].values()) == 16
    assert np.allclose(pd.read_csv(tmp_path / "m" / "split.csv").gps, 8, atol=0.05)


def test_interrupted_training_resumes_to_identical_weights(tmp_path, monkeypatch):
    uninterrupted = gwtk.train(out=tmp_path / "uninterrupted", samples=20, epochs=3, **TWO_CLASS_FLAGS)
    save_checkpoint, save_calls = trainer.Trainer._save_checkpoint, []

    def save_and_interrupt(*arguments):
        save_calls.append(save_checkpoint(*arguments))
        if len(save_calls) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer.Trainer, "_save_checkpoint", save_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        gwtk.train(out=tmp_path / "interrupted", samples=20, epochs=3, **TWO_CLASS_FLAGS)
    with pytest.raises(gwtk.GwtkError, match="not a model directory"):
        Model.from_directory(tmp_path / "interrupted")
    resumed = gwtk.train(out=tmp_path / "interrupted", samples=20, epochs=3, **TWO_CLASS_FLAGS)
    assert (len(save_calls), resumed.card.weights_sha256) == (3, uninterrupted.card.weights_sha256)


def test_train_rejects_empty_class_and_single_class(cli_error, catalogue):
    data = [catalogue / "strain.hdf5", "--triggers", catalogue / "spy.csv"]
    assert "class 'Tomte' is empty" in cli_error("train", *data, "--classes", "Spike,Tomte", "--out", "m")
    assert "only the class 'Spike'" in cli_error("train", *data, "--classes", "Spike", "--out", "m")


def test_set_null_overrides_preset_value(cli):
    assert TrainingConfig.from_layers({}, "fast", None).options.learning_rate is not None
    command = "train --preset fast --classes Blip,Tomte --samples 8 --epochs 1 --set batch=4 --out m"
    assert cli(*command.split(), "--set", "learning_rate=null")[0] == 0
    options = Model.from_directory("m").card.training["options"]
    assert (options["learning_rate"], options["redraw"]) == (None, False)  # the preset's other values still apply

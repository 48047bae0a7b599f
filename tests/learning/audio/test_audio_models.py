import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
from sklearn.metrics import roc_auc_score

import gwtk
from tests.learning.audio.synthetic_audio import generate_fault_tone, generate_hum, write_clip


def write_labelled_clips(directory, indices):
    for index in indices:
        write_clip(
            directory / ("abnormal" if index % 2 else "normal") / f"{index}.wav",
            generate_hum(index) + index % 2 * generate_fault_tone(generate_hum(index)),
        )
    return directory


@pytest.fixture(scope="module")
def training_directory(tmp_path_factory):
    return write_labelled_clips(tmp_path_factory.mktemp("training"), range(60))


@pytest.fixture(scope="module", params=["both classes", "normal only"])
def model(request, training_directory, tmp_path_factory):
    data = training_directory if request.param == "both classes" else training_directory / "normal"
    return gwtk.train(data, preset="acoustic", epochs=40, out=tmp_path_factory.mktemp("model")).folder


def test_classify_ranks_and_labels_held_out_clips(cli, model, tmp_path):
    directory = write_labelled_clips(tmp_path / "new", range(100, 130))
    assert cli("classify", directory, "--model", model, "--out", "out")[0] == 0
    table = pd.read_csv("out/results.csv")
    is_abnormal = table.source.str.contains("abnormal")
    assert roc_auc_score(is_abnormal, table.p_abnormal) > 0.98
    assert ((table.label == "abnormal") == is_abnormal).mean() > 0.85
    assert np.allclose(table.p_normal + table.p_abnormal, 1)


def test_classify_accepts_any_sample_rate_duration_and_channel_count(model, tmp_path):
    high_rate_samples, long_samples = generate_hum(200, sample_rate=22050), generate_hum(201, 9)
    write_clip(tmp_path / "a normal.FLAC", high_rate_samples, 22050)
    write_clip(
        tmp_path / "b in antiphase.wav",
        np.stack(
            [
                high_rate_samples + generate_fault_tone(high_rate_samples, 22050),
                high_rate_samples - generate_fault_tone(high_rate_samples, 22050),
            ],
            axis=1,
        ),
        22050,
    )
    write_clip(
        tmp_path / "c only at the end.wav",
        long_samples + generate_fault_tone(long_samples) * (np.arange(len(long_samples)) > 7.5 * 8000),
    )
    write_clip(tmp_path / "d short.wav", (long_samples + generate_fault_tone(long_samples))[:4000])
    assert list(gwtk.classify(tmp_path, model=model).table.label) == ["normal", "abnormal", "abnormal", "abnormal"]


def test_explain_exports_fault_tone(model, tmp_path):
    write_clip(tmp_path / "in" / "$odd$.wav", generate_hum(300) + generate_fault_tone(generate_hum(300)))
    (row,) = gwtk.classify(tmp_path / "in", model=model, explain=True, out=tmp_path / "out").rows
    exported, _ = soundfile.read(tmp_path / "out" / row["explanation"])
    assert row["f_low"] < 2000 < row["f_high"]
    assert (
        np.corrcoef(exported, generate_fault_tone(exported))[0, 1]
        > 0.7
        > 0.3
        > np.corrcoef(generate_hum(300) + generate_fault_tone(exported), generate_fault_tone(exported))[0, 1]
    )
    assert (tmp_path / "out" / row["explanation"]).with_suffix(".png").stat().st_size > 10_000


def test_train_rejects_invalid_dataset_before_writing_output(cli_error, training_directory, tmp_path):
    data = shutil.copytree(training_directory, tmp_path / "data")
    assert "--preset acoustic" in cli_error("train", data, "--out", "m")
    (data / "normal" / "cut.wav").write_bytes(b"RIFF")
    assert "cut.wav cannot be read" in cli_error("train", data, "--preset", "acoustic", "--out", "m")
    shutil.rmtree(data / "abnormal")
    (data / "abnormal").mkdir()
    assert "class 'abnormal' is empty" in cli_error("train", data, "--preset", "acoustic", "--out", "m")
    assert not (tmp_path / "m").exists()


def test_audio_model_rejects_strain_and_incompatible_transform(cli_error, model, training_directory):
    assert "model for audio" in cli_error("run", "--model", model)
    assert "--preset acoustic --transform mfcc" in cli_error(
        "classify", training_directory, "--model", model, "--transform", "mfcc"
    )


def test_mono_model_classifies_multichannel_clips_and_other_formats(tmp_path, rng):
    def write_noise_clip(path, channel_count, tone_amplitude=0.0):
        path.parent.mkdir(parents=True, exist_ok=True)
        samples = 0.05 * rng.standard_normal((16000, channel_count))
        samples[:, -1] += tone_amplitude * np.sin(np.arange(16000))
        soundfile.write(path, samples * np.linspace(1.2, 0.8, channel_count) if tone_amplitude else samples, 16000)

    for index in range(30):
        write_noise_clip(tmp_path / "train" / "normal" / f"c{index}x.wav", 1)
    for name in ("a.wav", "b.flac", "c.aiff"):
        write_noise_clip(tmp_path / "new" / name, 8)
    write_noise_clip(tmp_path / "new" / "d.wav", 2, tone_amplitude=0.04)  # only in the quieter channel
    write_noise_clip(tmp_path / "new" / "e.ogg", 1, tone_amplitude=0.04)
    gwtk.train(tmp_path / "train", preset="acoustic", out=tmp_path / "model")
    assert (
        list(gwtk.classify(tmp_path / "new", model=tmp_path / "model").table.label) == ["normal"] * 3 + ["abnormal"] * 2
    )

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import gwtk
from gwtk.method.localization import classification

STUDY_KEYWORDS = {"preset": "fast", "sample_rate": 1024, "classes": ["Blip"], "snr": [30], "samples": 3}

STUDY_FLAGS = ["--preset=fast", "--sample-rate=1024", "--classes=Blip", "--snr=30", "--samples=3", "--out=out"]


def drop_timing_columns(table):
    return table.drop(columns=table.filter(like="seconds").columns)


def test_ablate_runs_every_combination_and_computes_shared_stages_once(cli, monkeypatch):
    calls, view_classifier = [], classification.ViewClassifier
    monkeypatch.setattr(classification, "ViewClassifier", lambda *args: calls.append(1) or view_classifier(*args))
    vary = ["--vary", "reconstructor=adaptive,gate", "--vary", "scorer=eta,otsu"]
    assert cli("ablate", *vary, "--workers", 1, *STUDY_FLAGS)[0] == 0
    table = pd.read_csv("out/ablation.csv")
    assert list(table.reconstructor + table.scorer) == ["adaptiveeta", "adaptiveotsu", "gateeta", "gateotsu"]
    assert len(calls) == 3
    assert table.mismatch_diff[0] == 0 < table.mismatch_diff_low[2]
    assert ((table.mismatch_low <= table.mismatch) & (table.mismatch <= table.mismatch_high)).all()
    assert "worse" in Path("out/index.html").read_text().partition("<tbody>")[2]


def test_ablate_with_shared_stages_matches_evaluate():
    vary = {"saliency": ["gradcampp", "excess"], "mask.decay": [4, 9], "reconstructor": ["dwt", "adaptive"]}
    ablation_row = gwtk.ablate(vary=vary, **STUDY_KEYWORDS).table.iloc[-3]
    evaluation_row = gwtk.evaluate(saliency="excess", reconstructor="adaptive", **STUDY_KEYWORDS).table.iloc[0]
    metrics = ["accuracy", "coverage", "mismatch", "leftover_snr"]
    assert list(ablation_row[metrics]) == pytest.approx(list(evaluation_row[metrics]), abs=1e-5)


def test_ablate_reproduces_results_when_resumed_or_repeated_on_workers(cli, cli_error):
    command = ["ablate", "--vary", "transform.hop=4,16", *STUDY_FLAGS]
    assert cli(*command)[0] == 0
    expected_table = pd.read_csv("out/ablation.csv")
    Path("out/triggers/trial_00001.json").unlink()
    assert "Resuming: 2 of 3" in cli(*command)[1]
    pd.testing.assert_frame_equal(
        drop_timing_columns(expected_table), drop_timing_columns(pd.read_csv("out/ablation.csv"))
    )
    assert "contains a different run" in cli_error(*command, "--seed", 1)
    assert cli("ablate", "--config", "out/run.json", "--workers", 2, "--out", "repeated")[0] == 0
    pd.testing.assert_frame_equal(
        drop_timing_columns(expected_table), drop_timing_columns(pd.read_csv("repeated/ablation.csv"))
    )


def test_ablate_trains_only_variants_incompatible_with_model(cli):
    Path("study.toml").write_text('train = {samples = 60, epochs = 1}\n[[variant]]\n[[variant]]\ntransform = "stft"')
    assert cli("ablate", "study.toml", *STUDY_FLAGS)[0] == 0
    assert list(pd.read_csv("out/ablation.csv").trained.notna()) == [False, True]
    assert "to train" not in cli("ablate", "study.toml", *STUDY_FLAGS)[1]


def test_ablate_isolates_failing_variant_and_escapes_its_name(tmp_path):
    class FailingScorer:
        def score(self, candidate):
            raise RuntimeError("simulated scorer failure")

    FailingScorer.__name__ = "<b>$x_$"
    table = gwtk.ablate(vary={"scorer": ["eta", FailingScorer]}, out=tmp_path, **STUDY_KEYWORDS).table
    assert (list(table.failed), list(table["count"])) == ([0, 3], [3, 0])
    assert "scorer=&lt;b&gt;$x_$" in (tmp_path / "index.html").read_text()


def test_ablate_shows_gate_removes_more_overlapping_signal_than_adaptive():
    table = gwtk.ablate(
        vary="reconstructor=adaptive,gate", overlap="signal", force=True, mend=False, **STUDY_KEYWORDS | {"samples": 8}
    ).table
    assert table.other_left[1] < table.other_left[0] < 1.1


def test_ablate_evaluates_labelled_glitches_against_their_labels(tmp_path):
    gwtk.simulate(tmp_path, classes=["Blip", "Whistle"], count=4, snr=(30, 30))
    inputs = {"data": tmp_path / "strain.hdf5", "triggers": tmp_path / "injections.csv"}
    table = gwtk.ablate(vary="reconstructor=adaptive,dwt", **inputs).table
    assert (list(table["count"]), list(table.accuracy), table.mismatch.isna().all()) == ([4, 4], [1, 1], True)
    assert table.leftover_snr[0] < 6


def test_ablate_evaluates_audio_on_held_out_clips(tmp_path, rng):
    for index in range(60):
        (class_directory := tmp_path / "in" / ("normal", "abnormal")[index % 2]).mkdir(parents=True, exist_ok=True)
        clip = 0.05 * rng.standard_normal(4000) + index % 2 * 0.1 * np.sin(1.5 * np.arange(4000))
        soundfile.write(class_directory / f"{index}.wav", clip, 8000)
    result = gwtk.ablate(tmp_path / "in", vary="transform=cwth,stft", options={"train.epochs": 20}, out=tmp_path / "o")
    assert (list(result.table.auc), list(result.table["count"])) == ([1, 1], [6, 6])
    split = pd.read_csv(tmp_path / "o" / result.table.trained[0] / "split.csv")
    assert set(result.trials.source) == set(split.source[split.part == "test"])
    shutil.copy(tmp_path / "in/normal/0.wav", tmp_path / "in/normal/new.wav")
    with pytest.raises(gwtk.GwtkError, match="contains a different run"):
        gwtk.ablate(tmp_path / "in", vary="transform=cwth,stft", options={"train.epochs": 20}, out=tmp_path / "o")


def test_ablate_omits_unsupported_plugin_option_from_names_and_cells(cli):
    vary = ["--vary", "reconstructor=adaptive,dwt", "--vary", "reconstructor.wavelet=sym8,db4"]
    assert cli("ablate", *vary, *STUDY_FLAGS)[0] == 0
    table = pd.read_csv("out/ablation.csv", keep_default_na=False)
    assert list(table.variant) == [
        "reconstructor=adaptive",
        "reconstructor=dwt, reconstructor.wavelet=sym8",
        "reconstructor=dwt, reconstructor.wavelet=db4",
    ]
    assert list(table["reconstructor.wavelet"]) == ["", "sym8", "db4"]
    assert table.mismatch.is_unique

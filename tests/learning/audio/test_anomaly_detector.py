import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import gwtk
from tests.learning.audio.synthetic_audio import generate_fault_tone, generate_hum, write_clip


def generate_machine_audio(seed, frequency_hz):
    return generate_hum(seed) + 0.03 * np.sin(2 * np.pi * frequency_hz * np.arange(8000) / 8000)


@pytest.mark.parametrize(
    "pattern", ["fan/train/normal_id_{machine:02}_{clip_index:08}.wav", "normal/press{machine}_{clip_index}.wav"]
)
def test_anomaly_detector_is_fitted_to_every_machine(tmp_path, pattern):
    frequencies_hz = (300, 500, 800, 1300)
    for machine_index, frequency_hz in enumerate(frequencies_hz):
        for index in range(12):
            write_clip(
                tmp_path / "data" / pattern.format(machine=machine_index, clip_index=index),
                generate_machine_audio(100 * machine_index + index, frequency_hz),
            )
        for index in range(3):
            write_clip(
                tmp_path / "new" / f"{machine_index}-{index}.wav",
                generate_machine_audio(1000 + 100 * machine_index + index, frequency_hz),
            )
    model = gwtk.train(tmp_path / "data", preset="acoustic", out=tmp_path / "m").folder
    assert set(gwtk.classify(tmp_path / "new", model=model).table.label) == {"normal"}


@pytest.fixture(scope="module")
def dcase_directories(tmp_path_factory):
    """A dataset in the DCASE 2022 layout, and a model trained on it. Only the faults of section 0 are detectable."""
    directory = tmp_path_factory.mktemp("dcase") / "fan"
    for section, frequency_hz in enumerate((300, 800)):
        for index in range(20):
            write_clip(
                directory / f"train/section_0{section}_source_train_normal_{index:04}_v_1.wav",
                generate_machine_audio(index, frequency_hz),
            )
        for index in range(16):
            domain, is_faulty, samples = (
                ("source", "target")[index % 2],
                index >= 8,
                generate_machine_audio(100 + index, frequency_hz),
            )
            name = f"section_0{section}_{domain}_test_{'anomaly' if is_faulty else 'normal'}_{index:04}.wav"
            write_clip(directory / "test" / name, samples + (is_faulty and section == 0) * generate_fault_tone(samples))
    return directory, gwtk.train(directory, preset="acoustic", out=directory.parent / "m").folder


def test_evaluate_reports_dcase_metrics_per_machine(cli, dcase_directories):
    status, stdout, _ = cli("evaluate", dcase_directories[0], "--model", dcase_directories[1], "--out", "out")
    assert status == 0
    assert "harmonic mean" in stdout
    table, clips = pd.read_csv("out/machines.csv", index_col="machine"), pd.read_csv("out/results.csv")
    assert list(table.loc["fan/section_00", ["normal", "abnormal", "auc", "pauc"]]) == [8, 8, 1, 1]
    clips = clips[clips.source.str.contains("section_01")]
    is_abnormal, row = clips.truth == "abnormal", table.loc["fan/section_01"]
    assert row.auc == pytest.approx(roc_auc_score(is_abnormal, clips.p_abnormal), abs=1e-4)
    assert row.pauc == pytest.approx(roc_auc_score(is_abnormal, clips.p_abnormal, max_fpr=0.1), abs=1e-4)
    is_included = is_abnormal | clips.source.str.contains("_target_")
    assert row.auc_target == pytest.approx(
        roc_auc_score(is_abnormal[is_included], clips.p_abnormal[is_included]), abs=1e-4
    )
    assert row.auc < 0.9
    assert table.auc["harmonic mean"] == pytest.approx(2 / (1 + 1 / row.auc), abs=1e-4)


def test_false_alarm_rate_is_met_on_drifting_machine(tmp_path):
    def generate_drifting_clip(index):  # the frequency and level drift, so consecutive clips are correlated
        level = np.exp(0.5 * np.sin(index / 17))
        return level * (
            generate_hum(0) + generate_machine_audio(index, 500 * np.exp(0.1 * np.sin(index / 11) + index / 2000))
        )

    for index in range(200):
        write_clip(tmp_path / ("normal" if index < 100 else "later") / f"{index}.wav", generate_drifting_clip(index))
    model = gwtk.train(tmp_path / "normal", preset="acoustic", out=tmp_path / "m").folder

    def measure_alarm_rate(**flags):
        return (gwtk.classify(tmp_path / "later", model=model, **flags).table.label == "abnormal").mean()

    assert measure_alarm_rate() < 0.05
    assert 0.1 < measure_alarm_rate(false_alarm_rate=0.3) < 0.6


def test_false_alarm_rate_from_training_is_stored_in_model(dcase_directories, tmp_path):
    sensitive_model = gwtk.train(
        dcase_directories[0], preset="acoustic", false_alarm_rate=0.3, out=tmp_path / "m"
    ).folder
    expected_table = gwtk.classify(
        dcase_directories[0] / "test", model=dcase_directories[1], false_alarm_rate=0.3
    ).table
    assert np.allclose(
        gwtk.classify(dcase_directories[0] / "test", model=sensitive_model).table.p_abnormal, expected_table.p_abnormal
    )


def test_false_alarm_rate_is_rejected_for_network(cli_error):
    assert "applies only to an anomaly detector" in cli_error(
        "train", "--samples", "90", "--false-alarm-rate", "0.01", "--out", "m"
    )

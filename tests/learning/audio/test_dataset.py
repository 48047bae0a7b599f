import numpy as np

from gwtk.learning.data.sources import find_examples
from gwtk.learning.examples import split_examples
from gwtk.learning.options import DataOptions
from tests.learning.audio.synthetic_audio import write_clip


def find_directory_examples(directory, purpose):
    return find_examples("sound", DataOptions(data=[str(directory)]), purpose)


def test_dcase_clip_index_is_not_parsed_as_chunk_suffix(tmp_path):
    for machine_index in range(4):
        for index in range(10):
            write_clip(tmp_path / f"fan/train/normal_id_{machine_index:02}_{index:08}.wav", np.ones(9))
    training = split_examples(find_directory_examples(tmp_path, "training"), seed=0)["training"]
    assert {example.machine_id.split("/")[-1] for example in training} == {"id_00", "id_01", "id_02", "id_03"}


def test_dcase_2021_layout_is_split_and_labelled(tmp_path):
    names = {
        "train/section_00_source_train_normal_0000_0_g_25_mm": "normal",
        "source_test/section_00_source_test_anomaly_0000": "abnormal",
        "source_test/section_00_source_test_normal_0000": "normal",
        "target_test/section_01_target_test_anomaly_0003": "abnormal",
    }
    for name in [*names, "target_test/section_03_target_test_0000"]:
        write_clip(tmp_path / "gearbox" / f"{name}.wav", np.ones(9))
    assert [example.label for example in find_directory_examples(tmp_path, "training")] == ["normal"]
    assert [example.label for example in find_directory_examples(tmp_path, "scoring")] == list(names.values())[1:]


def test_mimii_recording_stays_in_one_split_at_all_snrs(tmp_path):
    for snr in ("-6_dB_fan", "0_dB_fan", "6_dB_fan"):
        for index in range(20):
            write_clip(
                tmp_path / snr / "fan" / f"id_0{index % 2}" / ("normal", "abnormal")[index > 13] / f"{index:08}.wav",
                np.ones(9),
            )
    examples = find_examples("sound", DataOptions(data=[str(tmp_path)]), "training")
    assert [example.label for example in examples].count("abnormal") == 18
    assert (
        sum(
            len({example.id_columns["source"][-12:] for example in split})
            for split in split_examples(examples, 0).values()
        )
        == 20
    )


def test_dcase_uses_train_directory_for_training_and_test_directory_for_scoring(tmp_path):
    names = [
        "train/normal_id_00_00000001",
        "train/section_00_source_train_normal_0002_a",
        "test/anomaly_id_00_00000001",
        "test/normal_id_00_00000003",
    ]
    for name in names:
        write_clip(tmp_path / "fan" / f"{name}.wav", np.ones(9))
    options = DataOptions(data=[str(tmp_path)])
    assert [example.label for example in find_examples("sound", options, "training")] == ["normal", "normal"]
    assert [example.label for example in find_examples("sound", options, "scoring")] == ["abnormal", "normal"]


def test_sibling_directories_of_normal_are_classes(tmp_path):
    for name in ("a/Normal/1", "a/rattle/deep/1", "b/squeal/1", "b/normal/1", "a/unlabelled/1", "stray"):
        write_clip(tmp_path / f"{name}.wav", np.ones(9))
    examples = find_examples("sound", DataOptions(data=[str(tmp_path)]), "tagging")
    assert [example.label for example in examples] == ["normal", "rattle", None, "normal", "squeal", None]


def test_real_recordings_are_found_with_labels(data_directory):
    examples = find_examples("sound", DataOptions(data=[str(data_directory / "audio")]), "training")
    assert [example.label for example in examples].count("normal") == 71
    assert len(examples) == 141

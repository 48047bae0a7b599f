"""Computes Tables I to V of the hop-size paper from MIMII recordings: ``hop_paper.py DIRECTORY [KEY=VALUE]...``.

For each machine type and SNR, a model is trained on two thirds of the recordings and evaluated on the other third.
"""

import re
import sys
import tempfile
from pathlib import Path

import pandas as pd
from common import parse_run_flags, time_calls

import gwtk
from gwtk.evaluation.intervals import compute_auc_interval
from gwtk.io.audio import read_audio
from gwtk.learning.audio.dataset import SNR_DIRECTORY_PATTERN
from gwtk.learning.data.sources import find_examples
from gwtk.learning.options import DataOptions

MACHINES, TRANSFORMS = ("fan", "pump", "slider", "valve"), ("mfcc", "cwth", "cwt")
MIMII_FILE_COUNT = 54_507


def list_clips(directory):
    """Return a table of the recordings, with the machine type, SNR and machine ID from their paths, and the split."""
    rows = []
    for example in find_examples("sound", DataOptions(data=[directory]), "tagging"):
        path_parts = Path(example.id_columns["source"]).parts
        snr = next(
            (match[1].replace("min", "-") for part in path_parts if (match := SNR_DIRECTORY_PATTERN.fullmatch(part))),
            None,
        )
        machine = next((part for part in reversed(path_parts) if part in MACHINES), None)
        machine_id = next((part for part in path_parts if re.fullmatch(r"id_\w+", part)), "id_unknown")
        rows.append(
            example.id_columns
            | {"label": example.label, "machine": machine, "snr": f"{snr} dB" if snr else "unknown", "id": machine_id}
        )
    clips = pd.DataFrame(rows).dropna()
    return clips.assign(is_test=clips.groupby(["machine", "snr", "id", "label"]).cumcount() % 3 == 1)


def score_test_clips(clips, transform, parent_directory):
    """Train on the training split, and return the test split with the column ``p_abnormal``."""
    with tempfile.TemporaryDirectory(dir=parent_directory) as directory:
        train_path, test_path, model_directory = (Path(directory, name) for name in ("train.csv", "test.csv", "model"))
        clips[~clips.is_test].to_csv(train_path)
        clips[clips.is_test].to_csv(test_path)
        gwtk.train(
            triggers=train_path,
            preset="acoustic",
            transform=transform,
            out=model_directory,
            options=parse_run_flags()["options"],
        )
        return clips.merge(gwtk.classify(triggers=test_path, model=model_directory).table[["source", "p_abnormal"]])


def format_auc(clips):
    auc, lower, upper = compute_auc_interval(clips.p_abnormal.to_numpy(), (clips.label == "abnormal").to_numpy())
    return "" if auc is None else f"{auc:.1%} ({lower:.0%} to {upper:.0%})"


def main(directory):
    clips = list_clips(directory)
    with tempfile.TemporaryDirectory() as temporary_directory:
        for numeral, machine in zip(("I", "II", "III", "IV"), MACHINES, strict=True):
            table = {transform: {} for transform in TRANSFORMS}
            for snr, snr_clips in clips[clips.machine == machine].groupby("snr"):
                for transform, column in table.items():
                    test_clips = score_test_clips(snr_clips, transform, temporary_directory)
                    column |= {
                        (snr, machine_id, len(group)): format_auc(group)
                        for machine_id, group in [*test_clips.groupby("id"), ("all", test_clips)]
                    }
            print(f"\nTable {numeral}: AUC for {machine}, by SNR and machine ID, with the number of test clips")
            print(pd.DataFrame(table).to_string(), flush=True)

    def transform_first_file(transform):
        clip = read_audio(Path(clips.source.iloc[0]))
        gwtk.transform(clip.samples[0], clip.sample_rate, transform)

    print("\nTable V: time for one channel of a file, and for all of MIMII")
    for transform in TRANSFORMS:
        duration_s = time_calls(lambda name=transform: transform_first_file(name))[1]
        print(f"{transform:5}{1e3 * duration_s:7.1f} ms {duration_s * MIMII_FILE_COUNT / 60:7.1f} min")


if __name__ == "__main__":
    main(sys.argv[1])

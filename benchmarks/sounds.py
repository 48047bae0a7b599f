"""Detection of injected machine faults: ``sounds.py [planted] [few] [normal]``. Also the audio rows of ``speed.py``."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pywt
import soundfile
from common import DATA_DIRECTORY, parse_run_flags, print_timing_row, run_benchmarks, time_calls
from scipy import signal
from sklearn.metrics import roc_auc_score

import gwtk
from gwtk.config.network_options import AudioSpec
from gwtk.io.audio import read_audio
from gwtk.learning.audio.images import AudioImager
from gwtk.plugins.transforms.cwth import Cwth

RATE, CLIP_DURATION_S = 16000, 2
FAULTS = [("ticks", 300), ("ticks", 6000), ("tone", 180), ("tone", 4000)]
"""Each is a kind and a frequency in Hz."""
RECORDING_PATHS = sorted((DATA_DIRECTORY / "audio").glob("*/*/*/normal/*.flac"))
SHUFFLED_RECORDINGS = [
    (index, RECORDING_PATHS[index]) for index in np.random.default_rng(0).permutation(len(RECORDING_PATHS))
]
"""The last 30 are the test set."""


def generate_fault(kind, frequency_hz, clip, rng):
    """Return a fault within 3% of `frequency_hz`, with the power that `clip` has in that third-octave band."""
    frequency_hz, times = frequency_hz * rng.uniform(0.97, 1.03), np.arange(len(clip)) / RATE
    frequencies, psd = signal.welch(clip, RATE, nperseg=2048)
    band_rms = np.sqrt(psd[np.abs(np.log2(frequencies / frequency_hz + 1e-9)) < 1 / 6].sum() * frequencies[1])
    waveform = np.sin(2 * np.pi * (frequency_hz * times + rng.random()))
    if kind == "ticks":
        period_s = rng.uniform(0.25, 0.5)
        waveform *= np.exp(-((times + rng.uniform(0, period_s)) % period_s) / max(0.002, 3 / frequency_hz))
    return waveform / waveform.std() * band_rms


def write_dataset(directory, recordings, kind, frequency_hz, clip_count, has_faults=True):
    """Write `clip_count` clips of each recording. If `has_faults`, a fault is injected into every second clip."""
    for recording_index, path in recordings:
        samples = soundfile.read(path)[0]
        for clip_index in range(clip_count):
            clip, is_abnormal = (
                samples[clip_index * CLIP_DURATION_S * RATE :][: CLIP_DURATION_S * RATE],
                has_faults and (recording_index + clip_index) % 2,
            )
            clip = (
                clip
                + generate_fault(kind, frequency_hz, clip, np.random.default_rng([recording_index, clip_index]))
                * is_abnormal
            )
            (class_directory := directory / ("abnormal" if is_abnormal else "normal")).mkdir(
                parents=True, exist_ok=True
            )
            soundfile.write(class_directory / f"recording{recording_index}_{clip_index}.wav", clip, RATE, "FLOAT")


def measure_test_auc(kind, frequency_hz, transform, recording_count, clip_count=4):
    """Train on up to `recording_count` recordings, and return the AUC on five clips of each test recording."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        write_dataset(directory / "train", SHUFFLED_RECORDINGS[:-30][:recording_count], kind, frequency_hz, clip_count)
        write_dataset(directory / "test", SHUFFLED_RECORDINGS[-30:], kind, frequency_hz, 5)
        options = parse_run_flags()["options"]
        model = gwtk.train(
            directory / "train", preset="acoustic", transform=transform, out=directory / "model", options=options
        )
        return compute_auc(gwtk.classify(directory / "test", model=model.folder).table)


def compute_auc(table):
    return roc_auc_score(table.source.str.contains("abnormal"), table.p_abnormal)


def print_auc_table(columns):
    """Print a row for each fault. `columns` maps a heading to a function of the fault that returns an AUC."""
    rows = {
        f"{kind} at {frequency_hz} Hz": {
            heading: measure_auc(kind, frequency_hz) for heading, measure_auc in columns.items()
        }
        for kind, frequency_hz in FAULTS
    }
    print(pd.DataFrame(rows).T.round(3).to_string(), flush=True)


def compare_transforms():
    print_auc_table(
        {
            name: lambda *fault, name=name: measure_test_auc(*fault, name, 100)
            for name in ("cwth", "cwt", "decimated", "mfcc")
        }
    )


def evaluate_small_training_set():
    print_auc_table({"cwth, 60 clips": lambda *fault: measure_test_auc(*fault, "cwth", 30, clip_count=2)})


def evaluate_anomaly_detector():
    """Train one model on the normal clips of all machines, and print its AUCs and its false-alarm rate."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory, metrics = Path(directory_name), {}
        write_dataset(directory / "train", SHUFFLED_RECORDINGS[:-30], *FAULTS[0], 5, has_faults=False)
        model_directory = gwtk.train(directory / "train", preset="acoustic", out=directory / "model").folder
        for kind, frequency_hz in FAULTS:
            write_dataset(directory / "test", SHUFFLED_RECORDINGS[-30:], kind, frequency_hz, 5)
            metrics[f"{kind} at {frequency_hz} Hz"] = compute_auc(
                table := gwtk.classify(directory / "test", model=model_directory).table
            )
        paths = [path for _, path in SHUFFLED_RECORDINGS[-30:]] + sorted(
            (DATA_DIRECTORY / "audio").glob("*/*/*/abnormal/*.flac")
        )
        metrics["real faults"] = compute_auc(gwtk.classify(paths, model=model_directory).table)
    metrics["false alarms"] = (table.label != "normal")[~table.source.str.contains("abnormal")].mean()
    print(f"Normal clips only:\n{pd.Series(metrics).round(2).to_string()}")


def time_audio():
    imager, path = AudioImager(Cwth(), AudioSpec(sample_rate=RATE, seconds=10)), RECORDING_PATHS[0]

    def compute_image_with_pywt():
        values, _ = pywt.cwt(soundfile.read(path)[0], 8 * RATE / imager.frequencies, "cmor0.25-8", method="fft")
        return np.log((np.abs(values) ** 2).reshape(128, -1, 128).mean(axis=2))

    gwtk_s, pywt_s = (
        time_calls(lambda: imager.compute_stored_image(read_audio(path)))[1],
        time_calls(compute_image_with_pywt, 2)[1],
    )
    print_timing_row("A 10 s clip, from file to image", gwtk_s, "`pywt.cwt`", pywt_s)
    with tempfile.TemporaryDirectory() as directory:
        epochs = gwtk.train(DATA_DIRECTORY / "audio", preset="acoustic", epochs=8, out=directory).card.training[
            "epochs"
        ]
    totals = pd.DataFrame(epochs).sum()
    note = f"{totals.loading_seconds / totals.seconds:.0%} in data loading"
    print_timing_row("An epoch on 141 clips of 10 s", totals.seconds / len(epochs), note=note)


if __name__ == "__main__":
    run_benchmarks(planted=compare_transforms, few=evaluate_small_training_set, normal=evaluate_anomaly_detector)

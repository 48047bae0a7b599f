"""Builds examples from audio clips in class directories, or in the MIMII and DCASE layouts."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from gwtk.config.network_options import ABNORMAL_LABEL, NORMAL_LABEL, AudioSpec
from gwtk.io import dcase
from gwtk.io.audio import is_audio_file, read_audio, read_audio_header, warn_of_unsupported_clips
from gwtk.io.class_directories import DatasetFile, find_dataset_files
from gwtk.io.file_cache import get_file_signature
from gwtk.io.tables.labels import read_file_labels
from gwtk.learning.examples import Example
from gwtk.learning.options import DataOptions

CONDITION_LABELS = {
    "normal": NORMAL_LABEL,
    "abnormal": ABNORMAL_LABEL,
    "anomaly": ABNORMAL_LABEL,
    "anomalous": ABNORMAL_LABEL,
}
SNR_DIRECTORY_PATTERN = re.compile(r"(-?\d+|min\d+)_?db(_\w+)?", re.IGNORECASE)
"""Matches MIMII's SNR directories, such as ``-6_dB_fan`` or ``min6dB``."""
_CHUNK_SUFFIX_PATTERN = re.compile(
    r"(?<=[^\W_])[-_ .]+(?:part|piece|seg|segment|chunk|clip|slice|[a-z])?[-_ ]?\d+$", re.IGNORECASE
)
_MAX_WINDOW_S = 10.0


def find_audio_examples(options: DataOptions, *, label_by_directory: bool, excluded_split: str | None) -> list[Example]:
    """Return one example per clip. `excluded_split` is omitted if DCASE's train and test splits are both present."""
    labels_by_source = read_file_labels(options.triggers) if options.triggers else {}
    warn_of_unsupported_clips(options.data)
    dataset_files = find_dataset_files(
        options.data or list(labels_by_source),
        is_audio_file,
        "audio",
        _parse_condition_label if label_by_directory else None,
    )
    if {"train", "test"} <= {split for dataset_file in dataset_files for split in _get_dcase_splits(dataset_file)}:
        dataset_files = [
            dataset_file for dataset_file in dataset_files if excluded_split not in _get_dcase_splits(dataset_file)
        ]
    labels_by_path = {Path(source).resolve(): label for source, label in labels_by_source.items()}
    return [
        _build_example(
            dataset_file, labels_by_path.get(dataset_file.path.resolve()) if labels_by_source else dataset_file.label
        )
        for dataset_file in dataset_files
    ]


def fill_spec_defaults(spec: AudioSpec, examples: Sequence[Example]) -> AudioSpec:
    """Return `spec` with its unset fields derived from the clips. Reading every header also detects invalid files."""
    sample_rates, durations_s = zip(
        *(read_audio_header(Path(example.id_columns["source"])) for example in examples), strict=True
    )
    return spec.model_copy(
        update={
            "sample_rate": spec.sample_rate or Counter(sorted(sample_rates)).most_common(1)[0][0],
            "seconds": spec.seconds or min(float(np.median(durations_s)), _MAX_WINDOW_S),
            "mix": spec.mix or "loudest",
        }
    )


def _build_example(dataset_file: DatasetFile, label: str | None) -> Example:
    path, clip_name = dataset_file.path, dcase.parse_clip_name(dataset_file.path.stem)
    # Each DCASE clip is a separate recording.
    recording = path.stem if clip_name else _CHUNK_SUFFIX_PATTERN.sub("", path.stem)
    group_directories = _get_group_directories(dataset_file)
    machine_components = [
        component
        for component in dataset_file.relative_path.parent.parts
        if not _is_class_directory(component, dataset_file) and component.lower() not in dcase.SPLIT_BY_DIRECTORY
    ]
    if clip_name:
        machine_components.append(clip_name.machine)
    return Example(
        {"source": str(path)},
        label,
        partial(read_audio, path),
        get_file_signature(path),
        group_keys=((*group_directories, recording), (*group_directories, path.stem)),
        machine_id="/".join(dict.fromkeys(machine_components)) or "all",
    )


def _get_dcase_splits(dataset_file: DatasetFile) -> set[str]:
    return {
        dcase.SPLIT_BY_DIRECTORY[directory]
        for directory in map(str.lower, dataset_file.relative_path.parent.parts)
        if directory in dcase.SPLIT_BY_DIRECTORY
    }


def _parse_condition_label(relative_path: Path) -> str | None:
    """Return normal or abnormal from the DCASE file name, or else from the innermost condition directory, or None."""
    clip_name = (
        dcase.parse_clip_name(relative_path.stem)
        if relative_path.parent.name.lower() in dcase.SPLIT_BY_DIRECTORY
        else None
    )
    if clip_name and clip_name.condition:
        return CONDITION_LABELS[clip_name.condition]
    return next(
        (
            CONDITION_LABELS[component.lower()]
            for component in reversed(relative_path.parts)
            if component.lower() in CONDITION_LABELS
        ),
        None,
    )


def _get_group_directories(dataset_file: DatasetFile) -> list[str]:
    """Return the clip's parent directories, without the components that specify its class or its SNR."""
    directories = [
        component for component in dataset_file.path.parent.parts if not _is_class_directory(component, dataset_file)
    ]
    group_directories = [component for component in directories if not SNR_DIRECTORY_PATTERN.fullmatch(component)]
    group_directories += [
        match[2][1:] for component in directories if (match := SNR_DIRECTORY_PATTERN.fullmatch(component)) and match[2]
    ]
    return list(dict.fromkeys(group_directories))


def _is_class_directory(directory: str, dataset_file: DatasetFile) -> bool:
    return directory.lower() in (*CONDITION_LABELS, str(dataset_file.label).lower())

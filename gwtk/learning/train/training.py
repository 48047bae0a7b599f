"""``gwtk.train``: trains a model on labelled glitches or audio clips, and writes its directory."""

import hashlib
import logging
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix

from gwtk.config.layers import ConfigLayer, StrPath
from gwtk.core import Array, GwtkError
from gwtk.io.tables.export import write_csv
from gwtk.learning.audio.anomaly_detector import MAX_REFERENCE_COUNT, AnomalyDetector, compute_profiles
from gwtk.learning.audio.images import fit_normalization
from gwtk.learning.data.scalogram_cache import ScalogramCache, map_in_threads
from gwtk.learning.examples import Example, group_by_period, split_examples
from gwtk.learning.inference.predictor import Prediction, Predictor, build_scalogram_cache, load_scalograms
from gwtk.learning.train.config import TrainingConfig
from gwtk.method.conditioning.whitening import UnusableDataError
from gwtk.network.calibration import compute_calibrated_probabilities, compute_calibration_error, fit_temperature
from gwtk.network.model import METADATA_FILENAME, Model, ModelMetadata

log = logging.getLogger("gwtk")

_WORK_DIRECTORY = ".unfinished"
_MAX_CALIBRATION_EXAMPLES = 2000
"""Maximum example count for fitting the audio normalization. The temperature is fitted to half as many."""
_UNRECORDED_OPTIONS = {"data", "triggers", "cache", "image", "sound"}


def train(
    data: StrPath | Sequence[StrPath] | None = None,
    *,
    out: StrPath,
    preset: str | None = None,
    config: StrPath | None = None,
    options: ConfigLayer | None = None,
    progress: bool = False,
    **flags: object,
) -> Model:
    """Train a model, and write it to the directory `out`. Repeating an interrupted call resumes the training.

    `data` is the strain for the table `triggers`, or one directory per class. Without either, glitches are simulated.
    The valid `flags` and dotted keys of `options` are the fields of `TrainOptions`, `transform` and `backbone`.

    >>> sorted(gwtk.train("clips", preset="acoustic", epochs=1, out="model").card.classes)
    ['abnormal', 'normal']
    """
    output_directory = Path(out)
    if (output_directory / METADATA_FILENAME).exists():
        raise GwtkError(f"{output_directory} already contains a model. Choose another --out, or delete the directory.")
    unset_keys = [key for key, value in (options or {}).items() if value is None]
    training_config = TrainingConfig.from_layers({"data": data, **flags, **(options or {})}, preset, config, unset_keys)
    examples = training_config.collect_examples()
    metadata = training_config.build_metadata(examples)
    work_directory = output_directory / _WORK_DIRECTORY
    cache_directory = training_config.options.cache or work_directory / "scalograms"

    cache = build_scalogram_cache(metadata, training_config.transform, cache_directory)
    splits = split_examples(_select_usable_examples(examples, cache, progress), training_config.options.seed)
    if metadata.backbone is None:
        # The anomaly detector cross-validates internally, and would label every held-out machine abnormal.
        splits = {"training": [example for split in splits.values() for example in split], "validation": [], "test": []}
    if metadata.domain == "sound" and not metadata.sound.levels:
        stored_images = map_in_threads(cache.get_image, _sample_examples(splits["training"], _MAX_CALIBRATION_EXAMPLES))
        metadata = metadata.model_copy(update={"sound": fit_normalization(metadata.sound, stored_images)})
        cache = build_scalogram_cache(metadata, training_config.transform, cache_directory)
    log.info("Examples: %s.", ", ".join(f"{len(split)} for {name}" for name, split in splits.items()))

    if metadata.backbone is None:
        model, history = (
            _fit_anomaly_detector(splits["training"], cache, metadata, output_directory),
            list[dict[str, float]](),
        )
    else:
        fingerprint = ascii([metadata, training_config.options, [example.cache_key for example in examples]])
        checkpoint_path = work_directory / f"{hashlib.sha256(fingerprint.encode()).hexdigest()[:16]}.safetensors"
        model, history = _train_network(
            training_config, splits, cache, metadata, output_directory, checkpoint_path, progress
        )
    temperature, metrics = _calibrate_and_test(model, training_config, splits, cache, progress)

    _write_split_and_curves(output_directory, splits, history)
    training_record = {
        "options": training_config.options.model_dump(mode="json", exclude=_UNRECORDED_OPTIONS),
        "epochs": history,
        **metrics,
    }
    model = model.write_metadata(temperature=temperature, training=training_record)
    shutil.rmtree(work_directory, ignore_errors=True)
    return model


def _select_usable_examples(examples: Sequence[Example], cache: ScalogramCache, progress: bool) -> list[Example]:
    """Return the examples whose data is usable. Real examples are cached now, so that errors precede the training."""
    real_examples = [example for example in examples if not example.simulator]
    results = zip(real_examples, load_scalograms(cache, real_examples, "Computing scalograms", progress), strict=True)
    unusable = {example: result for example, result in results if isinstance(result, UnusableDataError)}
    usable_examples = [example for example in examples if example not in unusable]
    labels = {example.label for example in usable_examples}
    for example, error in unusable.items():
        if example.label not in labels:
            raise GwtkError(
                f"The class '{example.label}' has no usable example. {example.id_columns['source']}: {error}."
            )
    for reason, count in Counter(map(str, unusable.values())).items():
        log.info("Skipped %d examples: %s.", count, reason)
    return usable_examples


def _sample_examples(examples: Sequence[Example], count: int) -> list[Example]:
    return [examples[index] for index in np.random.default_rng(0).permutation(len(examples))[:count]]


def _train_network(
    training_config: TrainingConfig,
    splits: dict[str, list[Example]],
    cache: ScalogramCache,
    metadata: ModelMetadata,
    output_directory: Path,
    checkpoint_path: Path,
    progress: bool,
) -> tuple[Model, list[dict[str, float]]]:
    from gwtk.learning.train.initialization import initialize_network
    from gwtk.learning.train.trainer import Trainer

    network = initialize_network(training_config, metadata)
    trainer = Trainer(
        network,
        training_config.backbone.build_plugin(),
        metadata.classes,
        cache,
        training_config.options,
        checkpoint_path,
        progress,
    )
    history = trainer.fit_network(splits["training"], splits["validation"])
    return Model.write_network_weights(output_directory, metadata, network), history


def _fit_anomaly_detector(
    normal_examples: Sequence[Example], cache: ScalogramCache, metadata: ModelMetadata, output_directory: Path
) -> Model:
    log.info("All clips are normal, so the model is an anomaly detector that scores a clip by its distance from them.")
    period_indices = {
        example: period_index
        for period_index, group in enumerate(group_by_period(normal_examples))
        for example in group
    }
    normal_examples = _sample_examples(normal_examples, MAX_REFERENCE_COUNT)
    clip_profiles = list(
        map_in_threads(
            lambda example: [
                compute_profiles(view) for view in cache.preprocessor.build_views(cache.get_image(example))
            ],
            normal_examples,
        )
    )
    window_periods = np.repeat(
        [period_indices[example] for example in normal_examples],
        [len(window_profiles) for window_profiles in clip_profiles],
    )
    stride = -(-len(window_periods) // MAX_REFERENCE_COUNT)
    return Model.write_arrays(
        output_directory,
        metadata,
        AnomalyDetector.from_normal_profiles(
            np.concatenate(clip_profiles)[::stride], window_periods[::stride]
        ).to_arrays(),
    )


def _calibrate_and_test(
    model: Model,
    training_config: TrainingConfig,
    splits: dict[str, list[Example]],
    cache: ScalogramCache,
    progress: bool,
) -> tuple[float, dict[str, Any]]:
    """Return the temperature fitted to the validation split, and the metrics of the test split."""
    classes = model.card.classes
    predictor = Predictor(
        model, training_config.backbone if model.card.backbone else None, cache, training_config.options
    )

    def predict_split(examples: Sequence[Example], description: str) -> tuple[Array, Array]:
        predictions = predictor.predict_examples(examples, description, progress)
        log_probabilities = np.array(
            [prediction.log_probabilities for prediction in predictions if isinstance(prediction, Prediction)]
        )
        return log_probabilities, np.array([classes.index(str(example.label)) for example in examples])

    temperature = 1.0
    if model.card.backbone:
        temperature = fit_temperature(
            *predict_split(_sample_examples(splits["validation"], _MAX_CALIBRATION_EXAMPLES // 2), "Calibrating")
        )
    counts: dict[str, Any] = {"examples": {name: len(split) for name, split in splits.items()}}
    if not splits["test"]:
        return temperature, counts | {"test_accuracy": None}
    log_probabilities, true_classes = predict_split(splits["test"], "Testing")
    confusion = confusion_matrix(true_classes, log_probabilities.argmax(axis=1), labels=range(len(classes)))
    return temperature, counts | {
        "test_accuracy": round(int(np.trace(confusion)) / len(true_classes), 4),
        "calibration_error": round(
            compute_calibration_error(compute_calibrated_probabilities(log_probabilities, temperature), true_classes), 4
        ),
        "confusion": confusion.tolist(),
    }


def _write_split_and_curves(
    output_directory: Path, splits: dict[str, list[Example]], history: Sequence[dict[str, float]]
) -> None:
    rows = [
        example.id_columns | {"label": example.label, "part": name}
        for name, split in splits.items()
        for example in split
        if not example.simulator
    ]
    if rows:
        write_csv(output_directory / "split.csv", list(rows[0]), rows)
    if history:
        from gwtk.report.model_plots import draw_training_curves

        draw_training_curves(output_directory / "curves.png", history)

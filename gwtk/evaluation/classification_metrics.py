"""Classification metrics of a model on labelled glitches or audio clips."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pandas import DataFrame, Index
from sklearn.metrics import confusion_matrix

from gwtk.config.layers import ConfigLayer, StrPath
from gwtk.config.network_options import NORMAL_LABEL
from gwtk.core import Array, GwtkError
from gwtk.evaluation.dcase_metrics import compute_machine_metrics
from gwtk.evaluation.intervals import compute_auc_interval, compute_wilson_interval, format_interval_columns
from gwtk.io.atomic import prepare_output_paths, write_json
from gwtk.io.tables.export import to_dataframe, to_records, write_csv
from gwtk.io.tables.labels import normalize_label
from gwtk.io.tables.text import parse_rows_with_header, read_lines
from gwtk.learning.data.sources import find_examples
from gwtk.learning.examples import Example
from gwtk.learning.inference.classification import tabulate_predictions
from gwtk.learning.inference.config import InferenceConfig
from gwtk.learning.inference.predictor import Prediction
from gwtk.learning.options import InferenceOptions
from gwtk.network.calibration import compute_calibration_error

log = logging.getLogger("gwtk")

_OUTPUT_FILES = ("evaluation.csv", "confusion.csv", "results.csv", "evaluation.png", "evaluation.json", "machines.csv")


@dataclass(frozen=True)
class ClassificationEvaluation:
    table: DataFrame
    """One row of metrics per class, and the summary row ``all``."""
    confusion: DataFrame
    """The confusion matrix, with one row per true class and one column per predicted class."""
    results: DataFrame
    """One row per example."""
    calibration_error: float
    machines: DataFrame | None = None
    """The AUC and partial AUC of each machine. Only for an audio model with the class ``normal``."""


def evaluate_labelled_data(
    flags: ConfigLayer, preset: str | None, config: StrPath | None, out: StrPath | None, progress: bool
) -> ClassificationEvaluation:
    inference_config = InferenceConfig.from_layers(InferenceOptions, flags, preset, config)
    metadata = inference_config.model.card
    examples = find_examples(metadata.domain, inference_config.options, "scoring")
    true_labels = get_true_labels(examples, metadata.classes)
    if not set(true_labels) & set(metadata.classes):
        raise GwtkError(
            f"No label in the data (for example '{true_labels[0]}') is a class of the model. Select another model "
            f"with --model, or use its classes: {', '.join(metadata.classes)}."
        )
    output_paths = prepare_output_paths(out, *_OUTPUT_FILES)
    predictions = list(inference_config.build_predictor().predict_examples(examples, "Classifying", progress))
    classification = tabulate_predictions(examples, predictions, metadata.classes, metadata.domain)
    results = classification.table.assign(truth=true_labels)
    if training_example_count := sum(flag_training_examples(inference_config.model.folder, classification.rows)):
        log.warning(
            "The model was trained or validated on %d of the %d examples, so the metrics are optimistically biased.",
            training_example_count,
            len(true_labels),
        )

    usable_results = results[[isinstance(prediction, Prediction) for prediction in predictions]]
    evaluated_results = usable_results[usable_results["truth"].isin(metadata.classes)]
    if evaluated_results.empty:
        raise GwtkError(f"No example of the model's classes has usable data: {results['reason'].dropna().iloc[0]}.")
    if len(evaluated_results) < len(results):
        log.info(
            "Excluded from the metrics: %d examples without usable data and %d with a label unknown to the model.",
            len(results) - len(usable_results),
            len(usable_results) - len(evaluated_results),
        )
    true_indices = np.array([metadata.classes.index(name) for name in evaluated_results["truth"]])
    probabilities = evaluated_results[[f"p_{name}" for name in metadata.classes]].to_numpy(float)
    metric_rows = compute_class_metrics(metadata.classes, true_indices, probabilities)
    confusion = _compute_confusion_matrix(usable_results, metadata.classes)
    machine_metrics = None
    if metadata.domain == "sound" and NORMAL_LABEL in metadata.classes:
        clip_predictions = [prediction for prediction in predictions if isinstance(prediction, Prediction)]
        machine_metrics = compute_machine_metrics(examples, true_labels, clip_predictions, metadata.classes)
    evaluation = ClassificationEvaluation(
        to_dataframe(list(metric_rows[0]), metric_rows),
        confusion,
        results,
        compute_calibration_error(probabilities, true_indices),
        machine_metrics,
    )
    if output_paths:
        from gwtk.report.model_plots import draw_classifier_metrics

        table_path, confusion_path, results_path, figure_path, record_path, machines_path = output_paths
        write_json(
            record_path,
            inference_config.to_record() | {"calibration_error": evaluation.calibration_error, "scores": metric_rows},
        )
        draw_classifier_metrics(figure_path, confusion, true_indices, probabilities)
        for path, table in (
            (machines_path, machine_metrics),
            (results_path, results),
            (confusion_path, confusion.reset_index()),
            (table_path, evaluation.table),
        ):
            if table is not None:
                write_csv(path, list(table.columns), to_records(table))
    return evaluation


def _compute_confusion_matrix(results: DataFrame, classes: Sequence[str]) -> DataFrame:
    """Return one column per class in `classes`, and one row per true label that occurs, with `classes` first."""
    labels = [*classes, *sorted(set(results["truth"]) - set(classes))]
    counts = confusion_matrix(results["truth"], results["label"], labels=labels)[:, : len(classes)]
    table = DataFrame(counts, Index(labels, name="truth"), Index(classes, name="label"))
    return table[counts.any(axis=1)]


def compute_class_metrics(classes: Sequence[str], true_indices: Array, probabilities: Array) -> list[dict[str, Any]]:
    """Return one-vs-rest metrics for each class, followed by the summary row ``all``.

    In the summary row, the recall is the accuracy and the AUC is the macro average.
    """
    predicted_indices, rows = probabilities.argmax(axis=1), list[dict[str, Any]]()
    for class_index, name in enumerate(classes):
        is_actual, is_predicted = true_indices == class_index, predicted_indices == class_index
        if is_actual.any() or is_predicted.any():
            true_positive_count = int((is_actual & is_predicted).sum())
            rows.append(
                {"class": name, "count": int(is_actual.sum())}
                | format_interval_columns("recall", compute_wilson_interval(true_positive_count, int(is_actual.sum())))
                | format_interval_columns(
                    "precision", compute_wilson_interval(true_positive_count, int(is_predicted.sum()))
                )
                | {"f1": round(2 * true_positive_count / int(is_actual.sum() + is_predicted.sum()), 5)}
                | format_interval_columns("auc", compute_auc_interval(probabilities[:, class_index], is_actual))
            )
    rows_with_auc = [row for row in rows if row["auc"] is not None]
    mean_auc = {
        key: round(float(np.mean([row[key] for row in rows_with_auc])), 5)
        for key in ("auc", "auc_low", "auc_high")
        if rows_with_auc
    }
    return [
        *rows,
        {"class": "all", "count": len(true_indices)}
        | format_interval_columns(
            "recall", compute_wilson_interval(int((predicted_indices == true_indices).sum()), len(true_indices))
        )
        | mean_auc,
    ]


def flag_training_examples(model_directory: Path, rows: Sequence[dict[str, Any]]) -> list[bool]:
    """Return, for each row, whether the example is in the model's training or validation split."""
    split_path = str(model_directory / "split.csv")
    split_rows = (
        parse_rows_with_header(split_path, read_lines(split_path), ["source"]) if Path(split_path).is_file() else None
    )
    training_keys = {
        (Path(row["source"]).resolve(), row.get("gps", "")) for _, row in split_rows or () if row.get("part") != "test"
    }
    return [(Path(row["source"]).resolve(), str(row.get("gps", ""))) in training_keys for row in rows]


def get_true_labels(examples: Sequence[Example], classes: Sequence[str]) -> list[str]:
    """Return each example's label, with the spelling in `classes` if its normalized form matches one."""
    class_by_normalized_name = {normalize_label(name): name for name in classes}
    return [
        class_by_normalized_name.get(normalize_label(str(example.label)), str(example.label)) for example in examples
    ]

"""Evaluation of classification, masking and subtraction on injections with known waveforms."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

from pandas import DataFrame
from pydantic import Field

from gwtk.config.layers import ConfigLayer, StrPath
from gwtk.config.validation import validate_options
from gwtk.evaluation.injection_generator import (
    InjectionOptions,
    SnrLevel,
    SnrLevels,
    format_snr_level,
    generate_injection,
)
from gwtk.evaluation.trial import run_trial
from gwtk.io.atomic import prepare_output_paths, write_json
from gwtk.io.strain.streams import StrainStream
from gwtk.io.tables.export import to_records, write_csv
from gwtk.pipeline.inputs.arguments import extract_paths, extract_recordings
from gwtk.pipeline.inputs.run_data import open_streams
from gwtk.pipeline.scheduling.executors import open_executor
from gwtk.pipeline.setup import RunSetup
from gwtk.report.progress import track_progress

METRIC_NAMES = ("accuracy", "coverage", "mismatch", "leftover_snr", "subtracted")
_OUTPUT_FILES = ("evaluation.csv", "injections.csv", "evaluation.png", "evaluation.json")


class EvaluateOptions(InjectionOptions):
    snr: SnrLevels = (10, 20, 40)
    samples: int = Field(10, ge=1, le=100_000)
    """Number of injections per class and SNR level."""


@dataclass(frozen=True)
class InjectionEvaluation:
    table: DataFrame
    """One row per class and SNR level: the means of `accuracy` and `subtracted`, and medians of the other metrics."""
    injections: DataFrame
    """One row per injection."""


def evaluate_injections(
    data: Any,
    flags: dict[str, Any],
    options: ConfigLayer | None,
    preset: str | None,
    config: StrPath | None,
    out: StrPath | None,
    progress: bool,
) -> InjectionEvaluation:
    channel = flags.pop("channel", None)
    evaluate_flags = {key: value for key in EvaluateOptions.model_fields if (value := flags.pop(key, None)) is not None}
    evaluate_options = validate_options(EvaluateOptions, evaluate_flags)
    input_paths = extract_paths(data)
    input_flags = {
        "inputs.data": input_paths,
        "inputs.sample_rate": evaluate_flags.get("sample_rate"),
        "inputs.channels": [channel] if isinstance(channel, str) else channel,
    }
    setup = RunSetup.from_layers(input_flags | flags | dict(options or {}), preset=preset, config=config)
    series = extract_recordings(data, setup.options.inputs)
    streams = open_streams(setup.options, input_paths, series) if input_paths or series else []
    output_paths = prepare_output_paths(out, *_OUTPUT_FILES)

    trials = DataFrame(_run_trials(setup, evaluate_options, streams, progress))
    evaluation = InjectionEvaluation(_summarize_trials(trials, setup.model.card.classes), trials)
    if output_paths:
        from gwtk.report.evaluation_plot import draw_injection_metrics

        summary_path, injections_path, figure_path, record_path = output_paths
        for path, table in ((injections_path, trials), (summary_path, evaluation.table)):
            write_csv(path, list(table.columns), to_records(table))
        draw_injection_metrics(figure_path, evaluation.table)
        write_json(record_path, setup.to_record() | {"evaluate": evaluate_options.model_dump(mode="json")})
    return evaluation


def _run_trials(
    setup: RunSetup, evaluate_options: EvaluateOptions, streams: Sequence[StrainStream], progress: bool
) -> list[dict[str, Any]]:
    def run_injection(label: str, snr_level: SnrLevel, index: int) -> dict[str, Any]:
        injection = generate_injection(label, snr_level, index, evaluate_options, streams, setup.options)
        return {
            "class": label,
            "snr": format_snr_level(snr_level),
            "injected_snr": injection.snr,
            **run_trial(setup, injection),
        }

    tasks = [
        partial(run_injection, *arguments)
        for arguments in product(evaluate_options.classes, evaluate_options.snr, range(evaluate_options.samples))
    ]
    with open_executor(None, None) as local_executor:
        local_executor.share_objects([run_injection])
        rows_by_index = dict(
            track_progress(
                local_executor.run_tasks(enumerate(tasks), len(tasks)), "Injecting", len(tasks), show=progress
            )
        )
    return [rows_by_index[index] for index in range(len(tasks))]


def _summarize_trials(trials: Any, model_classes: Sequence[str]) -> Any:
    trial_metrics = trials.assign(
        accuracy=(trials["label"] == trials["class"]).where(trials["class"].isin(model_classes)),
        subtracted=trials["status"] == "subtracted",
    ).astype(dict.fromkeys(METRIC_NAMES, float))
    aggregations = {
        metric: (metric, "mean" if metric in ("accuracy", "subtracted") else "median") for metric in METRIC_NAMES
    }
    return (
        trial_metrics.groupby(["class", "snr"], sort=False).agg(count=("label", "size"), **aggregations).reset_index()
    )

"""``gwtk.ablate``, which trains the required models, runs every variant on every trial and compares the results."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from pandas import DataFrame

from gwtk.config.layers import RECORD_FORMAT_VERSION, ConfigLayer, StrPath
from gwtk.core import GwtkError
from gwtk.evaluation.ablation.metrics import list_available_metrics, summarize_variants
from gwtk.evaluation.ablation.study import Study, format_option_value
from gwtk.evaluation.ablation.trials import StudyData, Trial
from gwtk.evaluation.ablation.variants import Variant, VariantConfig, build_variants
from gwtk.io.atomic import write_text
from gwtk.io.tables.export import write_csv
from gwtk.pipeline.checkpoints import CheckpointStore
from gwtk.pipeline.outputs.directory import TRIGGER_DIRECTORY_NAME, lock_output_directory
from gwtk.pipeline.rows import Row
from gwtk.pipeline.scheduling.executors import (
    WORKER_LOST,
    WORKER_LOST_REASON,
    Executor,
    LocalExecutor,
    open_executor,
    validate_executor_options,
)
from gwtk.report.progress import track_progress

log = logging.getLogger("gwtk")

_OUTPUT_FILES = ("trials.csv", "ablation.png", "index.html", "ablation.csv")


@dataclass(frozen=True)
class AblationResult:
    rows: list[Row]
    """One row per variant."""
    trial_rows: list[Row]
    """One row per trial and variant."""

    @property
    def table(self) -> DataFrame:
        """Return the content of ``ablation.csv``."""
        return DataFrame(self.rows)

    @property
    def trials(self) -> DataFrame:
        """Return the content of ``trials.csv``."""
        return DataFrame(self.trial_rows)


def ablate(
    data: StrPath | Sequence[StrPath] | None = None,
    *,
    vary: ConfigLayer | Iterable[str] | None = None,
    config: StrPath | None = None,
    options: ConfigLayer | None = None,
    out: StrPath | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    **flags: object,
) -> AblationResult:
    """Compare every combination of the values in `vary` on the same trials. The first combination is the baseline.

    `config` is a study file, and `variants` is a list with each variant's options. The other keywords are the fields
    of `StudyOptions` and the keywords of `gwtk.run`. A plugin option applies only to the variants whose plugin
    defines it. A repeated call with the same `out` resumes the study.

    >>> list(gwtk.ablate(vary={"scorer": ["eta", "otsu"]}, samples=2, preset="fast").table.variant)
    ['scorer=eta', 'scorer=otsu']
    """
    validate_executor_options(workers, scheduler)
    study = Study.from_layers(config, {"data": data, **flags, **(options or {})}, vary)
    study_data = StudyData.from_study(study)
    variants = build_variants(
        study,
        is_audio=study_data.is_audio,
        has_custom_classes=study_data.has_custom_classes,
        data_fingerprint=study_data.compute_fingerprint(),
    )

    with ExitStack() as exit_stack:
        output_directory = Path(exit_stack.enter_context(TemporaryDirectory()) if out is None else out)
        exit_stack.enter_context(
            _lock_study_directory(output_directory, study, study_data, variants, config, overwrite)
        )
        task_executor = exit_stack.enter_context(open_executor(workers, scheduler))
        _train_models(variants, output_directory.resolve() / "models", task_executor, progress)
        variant_configs = [variant.resolve_config(output_directory / "models") for variant in variants]
        trials = study_data.build_trials(variant_configs)
        rows_by_trial = _run_trials(
            trials, len(variants), CheckpointStore(output_directory / TRIGGER_DIRECTORY_NAME), task_executor, progress
        )
        result = _compare_variants(study, variants, variant_configs, trials, rows_by_trial)
        if out is not None:
            _write_outputs(output_directory, result, study_data.format_description())
    return result


def _compare_variants(
    study: Study,
    variants: Sequence[Variant],
    variant_configs: Sequence[VariantConfig],
    trials: Sequence[Trial],
    rows_by_trial: list[list[Row]],
) -> AblationResult:
    names, rows_by_variant = study.format_variant_names(), list[list[Row]]()
    for variant_index, (name, variant_config) in enumerate(zip(names, variant_configs, strict=True)):
        rows = [
            {"variant": name, "trial": trial_index} | trial.id_columns | rows_by_trial[trial_index][variant_index]
            for trial_index, trial in enumerate(trials)
        ]
        classified_rows = [row for row in rows if "label" in row and row["class"] in variant_config.model.card.classes]
        for row in classified_rows:
            row["right"] = row["label"] == row["class"]
        rows_by_variant.append(rows)
    if all(row["status"] == "skipped" for row in rows_by_variant[0]):
        raise GwtkError(f"No example has usable data: {rows_by_variant[0][0]['reason']}.")
    variant_metrics = summarize_variants(rows_by_variant, variant_configs[0].model.card.classes, study.options.seed)
    varied_keys = _collect_column_names(study.variant_overrides)
    summary_rows = [
        {"variant": name}
        | {key: format_option_value(overrides[key]) if key in overrides else None for key in varied_keys}
        | metrics
        | {"trained": variant.training_kwargs and f"models/{variant.fingerprint}"}
        for name, overrides, metrics, variant in zip(
            names, study.variant_overrides, variant_metrics, variants, strict=True
        )
    ]
    return AblationResult(summary_rows, [row for rows in rows_by_variant for row in rows])


def _lock_study_directory(
    output_directory: Path,
    study: Study,
    study_data: StudyData,
    variants: Sequence[Variant],
    config: StrPath | None,
    overwrite: bool,
) -> AbstractContextManager[None]:
    record = {"format": RECORD_FORMAT_VERSION, "gwtk": metadata.version("gwtk"), "options": study.to_record()}
    digest = hashlib.sha256(
        ascii([record, study_data.compute_fingerprint(), [variant.fingerprint for variant in variants]]).encode()
    )
    input_paths = [str(path) for path in (config, study.options.triggers) if path]
    return lock_output_directory(
        output_directory,
        record | {"fingerprint": digest.hexdigest()[:16], "files": _OUTPUT_FILES},
        input_paths,
        overwrite=overwrite,
    )


def _train_models(variants: Sequence[Variant], models_directory: Path, task_executor: Executor, progress: bool) -> None:
    tasks = dict(
        task
        for variant in variants
        if (task := variant.build_training_task(models_directory, progress and not task_executor.is_remote))
    )
    if tasks:
        log.info(
            "Number of models to train: %d. train.samples and train.epochs determine the training time.", len(tasks)
        )
    # Models in one process are trained sequentially, because torch's random number generator is global.
    for model_directory, model in (task_executor if task_executor.is_remote else LocalExecutor(1)).run_tasks(
        tasks.items(), len(tasks)
    ):
        if model is WORKER_LOST:
            raise GwtkError(
                f"Every worker process that trained {model_directory} terminated unexpectedly. Check the memory limit."
            )


def _run_trials(
    trials: Sequence[Trial],
    variant_count: int,
    checkpoint_store: CheckpointStore,
    task_executor: Executor,
    progress: bool,
) -> list[list[Row]]:
    """Return the result rows, indexed by trial and then by variant. Trials with a checkpoint are not run again."""
    rows_by_trial = [checkpoint_store.load_json(f"trial_{index:05d}") for index in range(len(trials))]
    pending_tasks = [(index, trial.task) for index, trial in enumerate(trials) if rows_by_trial[index] is None]
    if len(pending_tasks) < len(trials):
        log.info("Resuming: %d of %d trials are complete.", len(trials) - len(pending_tasks), len(trials))
    task_executor.share_objects(task for _, task in pending_tasks)
    for index, rows in track_progress(
        task_executor.run_tasks(pending_tasks, len(pending_tasks)), "Running trials", len(pending_tasks), show=progress
    ):
        failure_rows = [{"status": "failed", "reason": WORKER_LOST_REASON}] * variant_count
        rows_by_trial[index] = failure_rows if rows is WORKER_LOST else rows
        # A failed trial has no checkpoint, so that a resumed study retries it.
        if all(row["status"] != "failed" for row in rows_by_trial[index]):
            checkpoint_store.save_json(f"trial_{index:05d}", rows)
    return rows_by_trial


def _write_outputs(output_directory: Path, result: AblationResult, trial_description: str) -> None:
    from gwtk.report.ablation_page import render_ablation_page
    from gwtk.report.ablation_plot import draw_ablation

    trials_path, figure_path, page_path, table_path = (output_directory / name for name in _OUTPUT_FILES)
    write_csv(trials_path, _collect_column_names(result.trial_rows), result.trial_rows)
    metric_names = list_available_metrics(result.rows)
    draw_ablation(figure_path, result.rows, metric_names)
    write_text(page_path, render_ablation_page(result.rows, metric_names, trial_description))
    write_csv(table_path, _collect_column_names(result.rows), result.rows)


def _collect_column_names(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))

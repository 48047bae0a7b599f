"""``gwtk.evaluate``, which dispatches to the evaluation on labelled data or on injections."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from gwtk.config.layers import ConfigLayer, StrPath, build_user_layers, merge_layers
from gwtk.io.tables.labels import normalize_label
from gwtk.network.model import Model, ModelMetadata
from gwtk.pipeline.inputs.arguments import StrainInput

if TYPE_CHECKING:
    from gwtk.evaluation.classification_metrics import ClassificationEvaluation
    from gwtk.evaluation.injections import InjectionEvaluation


def evaluate(
    data: StrainInput | None = None,
    *,
    preset: str | None = None,
    config: StrPath | None = None,
    options: ConfigLayer | None = None,
    out: StrPath | None = None,
    progress: bool = False,
    **flags: object,
) -> InjectionEvaluation | ClassificationEvaluation:
    """Evaluate a model on labelled data, or the pipeline on injections into simulated noise or into `data`.

    The data is labelled if `triggers` is a table, if its directory names match the model's classes, or if the model
    is an audio model. The keywords are then the fields of `InferenceOptions`. For injections they are the fields of
    `EvaluateOptions` and the keywords of `gwtk.run`, and ``whitened=True`` selects white simulated noise.

    >>> float(gwtk.evaluate(classes=["Blip"], snr=[30], samples=2).table.subtracted[0])
    1.0
    >>> list(gwtk.evaluate("frames", triggers="gravity-spy.csv").confusion.index)
    ['Blip', 'Tomte']
    """
    flags = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in flags.items()}
    merged_options = merge_layers(build_user_layers("run", None, config, flags | dict(options or {})))
    if merged_options.get("triggers") or is_labelled(data, Model.from_directory(merged_options.get("model")).card):
        from gwtk.evaluation.classification_metrics import evaluate_labelled_data

        return evaluate_labelled_data({"data": data, **flags, **(options or {})}, preset, config, out, progress)
    from gwtk.evaluation.injections import evaluate_injections

    return evaluate_injections(
        data, {key: value for key, value in flags.items() if value is not None}, options, preset, config, out, progress
    )


def is_labelled(data: object, metadata: ModelMetadata) -> bool:
    """Return True for an audio model, or if a directory in `data` or a direct subdirectory has a class's name."""
    paths = [
        Path(item)
        for item in (data if isinstance(data, list | tuple) else [data])
        if isinstance(item, str | os.PathLike)
    ]
    directories = [
        directory for path in paths if path.is_dir() for directory in (path, *path.iterdir()) if directory.is_dir()
    ]
    return metadata.domain == "sound" or bool(
        {normalize_label(directory.name) for directory in directories} & set(map(normalize_label, metadata.classes))
    )

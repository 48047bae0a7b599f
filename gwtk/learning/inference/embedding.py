"""``gwtk.embed``: a UMAP embedding of the backbone's features, with labels propagated to unlabelled examples."""

import importlib.util
import logging
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import fft

from gwtk.config.layers import ConfigLayer, StrPath
from gwtk.core import Array, GwtkError
from gwtk.io.atomic import prepare_output_paths, write_json
from gwtk.io.tables.export import to_dataframe, write_csv
from gwtk.learning.data.sources import find_examples
from gwtk.learning.data.strain_dataset import SegmentLoader
from gwtk.learning.examples import Example
from gwtk.learning.inference.config import InferenceConfig
from gwtk.learning.inference.predictor import Prediction, Predictor
from gwtk.learning.options import EmbedOptions
from gwtk.report.progress import track_progress

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger("gwtk")

_MIN_EXAMPLE_COUNT = 5
EmbeddingPoint = tuple[dict[str, Any], Array]
"""A table row and its feature vector."""


@dataclass(frozen=True)
class EmbeddingResult:
    tags: DataFrame
    """One row per example. `gwtk.train` accepts it as a table of labels."""
    points: DataFrame
    """One row per point of the embedding."""
    features: Array
    """The feature vectors, with shape (points, features)."""


def embed(
    data: StrPath | Sequence[StrPath] | None = None,
    *,
    out: StrPath | None = None,
    preset: str | None = None,
    config: StrPath | None = None,
    options: ConfigLayer | None = None,
    progress: bool = False,
    **flags: object,
) -> EmbeddingResult:
    """Embed glitches or audio clips, and label the unlabelled ones. `flags` are the fields of `EmbedOptions`.

    >>> len(gwtk.embed("frames", triggers="partly-labelled.csv", preset="fast", extract=False).tags)
    12
    """
    inference_config = InferenceConfig.from_layers(
        EmbedOptions, {"data": data, **flags, **(options or {})}, preset, config
    )
    metadata, embed_options = inference_config.model.card, inference_config.options
    if importlib.util.find_spec("umap") is None:
        raise GwtkError("gwtk embed requires umap-learn. Install gwtk with its extra 'embed'.")
    examples = find_examples(metadata.domain, embed_options, "tagging")
    paths = prepare_output_paths(out, "tags.csv", "embedding.csv", "embedding.png", "embed.json")
    predictor = inference_config.build_predictor()
    results = zip(examples, predictor.predict_examples(examples, "Computing features", progress), strict=True)
    predictions = {example: prediction for example, prediction in results if isinstance(prediction, Prediction)}
    if len(predictions) < _MIN_EXAMPLE_COUNT:
        raise GwtkError(
            f"An embedding requires at least {_MIN_EXAMPLE_COUNT} examples, "
            f"but the data has {len(predictions)} usable ones."
        )
    if len(predictions) < len(examples):
        log.info("Skipped %d triggers that have no usable data.", len(examples) - len(predictions))

    from gwtk.learning.inference.label_propagation import propagate_labels

    features = np.array([prediction.features for prediction in predictions.values()])
    predicted_labels = [metadata.classes[prediction.log_probabilities.argmax()] for prediction in predictions.values()]
    label_rows = propagate_labels(
        features, [example.label for example in predictions], predicted_labels, embed_options.neighbours
    )
    rows = [example.id_columns | label_row for example, label_row in zip(predictions, label_rows, strict=True)]
    points = [(row | {"kind": "original"}, vector) for row, vector in zip(rows, features, strict=True)]
    if embed_options.extract and metadata.domain == "strain":
        points += _compute_subtraction_points(
            inference_config, predictor, dict(zip(predictions, rows, strict=True)), progress
        )
    features = np.array([vector for _, vector in points])
    point_rows = [
        row | {"x": x, "y": y}
        for (row, _), (x, y) in zip(points, _compute_umap_coordinates(features, embed_options.seed), strict=True)
    ]

    columns = [*examples[0].id_columns, "kind", "label", "label_source", "outlier", "x", "y"]
    result = EmbeddingResult(to_dataframe(list(rows[0]), rows), to_dataframe(columns, point_rows), features)
    if paths:
        from gwtk.report.model_plots import draw_embedding

        write_json(paths[3], inference_config.to_record())
        draw_embedding(paths[2], result.points)
        write_csv(paths[1], columns, point_rows)
        write_csv(paths[0], list(rows[0]), rows)
    return result


def _compute_subtraction_points(
    inference_config: InferenceConfig[EmbedOptions],
    predictor: Predictor,
    rows: dict[Example, dict[str, Any]],
    progress: bool,
) -> Iterator[EmbeddingPoint]:
    """Yield three points per subtraction: the glitch estimate plus new noise, the cleaned data, and that noise.

    The network is trained only on glitches in noise, so a noise-free estimate would be an outlier for any morphology.
    """
    from gwtk.dsp.threads import limit_blas_threads
    from gwtk.method.clean import TriggerContext, clean_trigger
    from gwtk.pipeline.setup import RunSetup

    setup = RunSetup.from_layers(
        inference_config.options.model_dump(include={"model", "device", "precision", "whitened"})
        | {kind: plugin_config.to_keyword_argument() for kind, plugin_config in inference_config.plugins.items()}
        | {"registry": inference_config.plugins["transform"].registry}
    )
    rng = np.random.default_rng(inference_config.options.seed)
    for example, row in track_progress(rows.items(), "Extracting", len(rows), show=progress):
        assert isinstance(example.loader, SegmentLoader)
        with limit_blas_threads():
            subtraction = clean_trigger(
                TriggerContext(example.loader.stream, example.loader.gps, setup.load_plugins(), setup.options)
            )
        if subtraction.glitch_strain:
            before, after = subtraction.before, subtraction.after
            sample_count = len(after.samples)
            noise = fft.irfft(fft.rfft(rng.standard_normal(sample_count)) * before.response, sample_count)
            samples_by_kind = {
                "extracted": before.samples - after.samples + noise,
                "cleaned": after.samples,
                "noise": noise,
            }
            for kind, samples in samples_by_kind.items():
                stored_image = predictor.cache.preprocessor.compute_stored_image(after.with_samples(samples))
                yield row | {"kind": kind, "outlier": ""}, predictor.predict_image(stored_image).features


def _compute_umap_coordinates(features: Array, seed: int) -> list[list[float]]:
    # umap warns of optional dependencies, and that a seed disables threads.
    with warnings.catch_warnings(action="ignore"):
        import umap

        initialization = "spectral" if len(features) > 50 else "random"
        reducer = umap.UMAP(
            min(15, len(features) - 1), metric="cosine", min_dist=0.3, init=initialization, random_state=seed
        )
        return list(reducer.fit_transform(features).astype(float).round(4).tolist())

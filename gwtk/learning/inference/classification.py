"""``gwtk.classify``: a label and a probability per class for each glitch or audio clip."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gwtk.config.layers import ConfigLayer, StrPath, get_default_plugin_name
from gwtk.config.network_options import NORMAL_LABEL
from gwtk.config.plugin_config import PluginConfig
from gwtk.core import GwtkError
from gwtk.io.atomic import prepare_output_paths, write_json
from gwtk.io.tables.export import to_dataframe, write_csv
from gwtk.learning.data.sources import find_examples
from gwtk.learning.examples import Example
from gwtk.learning.inference.config import InferenceConfig
from gwtk.learning.inference.predictor import Prediction
from gwtk.learning.options import ClassifyOptions
from gwtk.method.conditioning.whitening import UnusableDataError

if TYPE_CHECKING:
    from pandas import DataFrame

EXPLANATIONS_DIRECTORY = "explanations"


@dataclass(frozen=True)
class ClassificationResult:
    columns: list[str]
    rows: list[dict[str, Any]]

    @property
    def table(self) -> DataFrame:
        return to_dataframe(self.columns, self.rows)


def classify(
    data: StrPath | Sequence[StrPath] | None = None,
    *,
    out: StrPath | None = None,
    preset: str | None = None,
    config: StrPath | None = None,
    options: ConfigLayer | None = None,
    progress: bool = False,
    **flags: object,
) -> ClassificationResult:
    """Classify audio clips, or the glitches in strain. The valid `flags` are the fields of `ClassifyOptions`.

    >>> gwtk.classify("L1.hdf5", gps=1187008881.389).table.label[0]
    'Blip'
    """
    inference_config = InferenceConfig.from_layers(
        ClassifyOptions,
        {"data": data, **flags, **(options or {})},
        preset,
        config,
        saliency=get_default_plugin_name("sound_saliency"),
    )
    metadata, explain = inference_config.model.card, inference_config.options.explain
    if explain and (metadata.domain != "sound" or out is None):
        raise GwtkError("--explain requires an audio model and --out. For strain, gwtk run plots the saliency maps.")
    examples = find_examples(metadata.domain, inference_config.options, "labelling")
    paths = prepare_output_paths(out, "results.csv", "classify.json", EXPLANATIONS_DIRECTORY)
    predictor = inference_config.build_predictor()
    predictions = predictor.predict_examples(examples, "Classifying", progress)
    result = tabulate_predictions(examples, list(predictions), metadata.classes, metadata.domain)
    if explain:
        from gwtk.learning.inference.audio_explanation import EXPLANATION_COLUMNS, write_explanations

        abnormal_clips = [
            (example, row) for example, row in zip(examples, result.rows, strict=True) if row["label"] != NORMAL_LABEL
        ]
        saliency_config = inference_config.plugins["saliency"]
        fallback_config = PluginConfig.from_settings(
            saliency_config.registry, "saliency", {"name": get_default_plugin_name("fallback")}
        )
        write_explanations(
            predictor,
            [
                (plugin_config.name, plugin_config.build_plugin())
                for plugin_config in (saliency_config, fallback_config)
            ],
            abnormal_clips,
            paths[2],
            progress,
        )
        result.columns.extend(EXPLANATION_COLUMNS)
    if paths:
        write_json(paths[1], inference_config.to_record())
        write_csv(paths[0], result.columns, result.rows)
    return result


def tabulate_predictions(
    examples: Sequence[Example],
    predictions: Sequence[Prediction | UnusableDataError],
    classes: Sequence[str],
    domain: str,
) -> ClassificationResult:
    rows = []
    for example, prediction in zip(examples, predictions, strict=True):
        if isinstance(prediction, UnusableDataError):
            rows.append(example.id_columns | {"label": None, "reason": str(prediction)})
            continue
        # The probabilities are not rounded, because that would create ties among the most confident predictions.
        probabilities = dict(zip(classes, prediction.probabilities.tolist(), strict=True))
        label = max(probabilities, key=probabilities.__getitem__)
        probability_columns = {f"p_{name}": probability for name, probability in probabilities.items()}
        rows.append(
            example.id_columns | {"label": label, "confidence": round(probabilities[label], 4)} | probability_columns
        )
    columns = ["label", "confidence", *(f"p_{name}" for name in classes)]
    if domain == "strain":
        columns = ["channel", "ifo", "gps", *columns, "reason"]
    return ClassificationResult(["source", *columns], rows)

"""The ``gwtk train``, ``gwtk classify`` and ``gwtk embed`` commands."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

import gwtk
from gwtk.cli import flags


@flags.add_shared_flags(*flags.DATASET_FLAGS, "classes", "seed", *flags.NETWORK_FLAGS, *flags.CONFIG_FLAGS)
def train(
    out: flags.OutputDirectoryOption,
    data: flags.DatasetArgument = None,
    samples: Annotated[
        int | None, typer.Option(help="Maximum number of examples; without DATA, the number to simulate.")
    ] = None,
    simulated: Annotated[
        int | None, typer.Option(metavar="N", help="Number of simulated examples to add to the data.")
    ] = None,
    start_from: Annotated[
        str | None, typer.Option("--from", metavar="MODEL", help="Initial model: a model directory, default or fast.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(help="Number of passes over the training split.")] = None,
    **shared_flags: Any,
) -> None:
    """Train a model on labelled glitches or audio, or on simulated glitches."""
    model = gwtk.train(**flags.build_keywords(locals()))
    metrics = model.card.training
    if model.card.backbone and metrics["test_accuracy"] is not None:
        print(f"Test accuracy {metrics['test_accuracy']:.1%}, on {metrics['examples']['test']} examples.")
    print(f"The model is in {model.folder}")


@flags.add_shared_flags("model", "gps", *flags.DATASET_FLAGS, *flags.NETWORK_FLAGS, "saliency", *flags.CONFIG_FLAGS)
def classify(
    data: flags.DatasetArgument = None,
    out: Annotated[Path | None, typer.Option(metavar="DIRECTORY", help="Output directory for results.csv.")] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Plot and export the anomalous regions of audio clips.")
    ] = False,
    **shared_flags: Any,
) -> int:
    """Classify audio clips, or the glitches in strain, without subtracting them."""
    result = gwtk.classify(**flags.build_keywords(locals()))
    from gwtk.report.summary import print_truncated_table

    columns = [name for name in ("source", "gps", "label", "confidence", "reason") if name in result.columns]
    print_truncated_table(columns, result.rows, bool(out))
    label_counts = Counter(row["label"] or "skipped" for row in result.rows)
    print(", ".join(f"{count} {label}" for label, count in label_counts.most_common()) or "No triggers")
    if result.rows and not any(row["label"] for row in result.rows):
        return flags.report_error(
            f"Every trigger was skipped. GPS {result.rows[0]['gps']}: {result.rows[0]['reason']}", 1
        )
    return 0


@flags.add_shared_flags("triggers", "model", "seed", *flags.INPUT_FLAGS, "cache", *flags.CONFIG_FLAGS)
def embed(
    out: flags.OutputDirectoryOption,
    data: flags.DatasetArgument = None,
    no_extract: Annotated[bool, typer.Option("--no-extract", help="Embed only the original examples.")] = False,
    **shared_flags: Any,
) -> None:
    """Embed examples with UMAP, propagate labels to the unlabelled ones, and flag outliers."""
    tags = gwtk.embed(**flags.build_keywords(locals())).tags
    input_label_count, label_count = (tags["label_source"] == "given").sum(), tags["label"].notna().sum()
    print(
        f"{input_label_count} examples had labels, {label_count - input_label_count} received propagated labels, "
        f"and {len(tags) - label_count} remain unlabelled."
    )
    print(f"{(tags['outlier'] == 'yes').sum()} are outliers. See tags.csv and embedding.png in {out}")

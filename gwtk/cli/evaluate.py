from pathlib import Path
from typing import Annotated, Any

import typer

import gwtk
from gwtk.cli import flags


@flags.add_shared_flags(*flags.DATASET_FLAGS, *flags.INJECTION_FLAGS, *flags.PIPELINE_FLAGS, *flags.CONFIG_FLAGS)
def evaluate(
    data: Annotated[list[Path] | None, typer.Argument(help="Labelled data, or real noise to inject into.")] = None,
    samples: Annotated[int | None, typer.Option(help="Number of injections per class and SNR.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIRECTORY", help="Output directory for tables and plots.")
    ] = None,
    **shared_flags: Any,
) -> None:
    """Evaluate a model on labelled data, or the whole pipeline on injections."""
    evaluation = gwtk.evaluate(**flags.build_keywords(locals()))
    from gwtk.io.tables.export import to_records
    from gwtk.report.summary import print_table

    tables = (
        [evaluation.confusion.reset_index(), evaluation.table]
        if hasattr(evaluation, "confusion")
        else [evaluation.table]
    )
    if (machine_table := getattr(evaluation, "machines", None)) is not None:
        tables.append(machine_table)
    for table in tables:
        print_table(list(table.columns), to_records(table))

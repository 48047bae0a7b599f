from pathlib import Path
from typing import Annotated, Any

import typer

import gwtk
from gwtk.cli import flags


@flags.add_shared_flags(
    *flags.INJECTION_FLAGS,
    "triggers",
    *flags.INPUT_FLAGS,
    *flags.PIPELINE_FLAGS,
    *flags.CONFIG_FLAGS,
    "workers",
    "scheduler",
)
def ablate(
    data: Annotated[
        list[Path] | None, typer.Argument(help="A study's TOML file, labelled data, or real noise to inject into.")
    ] = None,
    vary: Annotated[list[str] | None, typer.Option(metavar="KEY=A,B", help="Values to compare. Repeatable.")] = None,
    samples: Annotated[
        int | None, typer.Option(help="Total number of trials. Default: 100 injections, or all the data.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option("--config", "--study", metavar="FILE", help="The study's configuration file.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIRECTORY", help="Output directory. An interrupted study in it is resumed.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing study in --out.")] = False,
    **shared_flags: Any,
) -> int:
    """Compare variants of the pipeline on the same injections, glitches or audio clips."""
    if data and config is None and data[0].suffix.lower() == ".toml":
        config, *data = data
    ablation = gwtk.ablate(**flags.build_keywords(locals()))
    from gwtk.evaluation.ablation.metrics import list_available_metrics
    from gwtk.report.summary import print_table

    print_table(["variant", *list_available_metrics(ablation.rows)], ablation.rows)
    if out:
        print(f"Confidence intervals and paired differences are in {out}. Open index.html for the report.")
    if failed_rows := [row for row in ablation.trial_rows if row["status"] == "failed"]:
        first_failure = f"{failed_rows[0]['variant']}: {failed_rows[0]['reason']}"
        return flags.report_error(
            f"{len(failed_rows)} of {len(ablation.trial_rows)} trials failed. First in variant {first_failure}",
            1,
        )
    return 0

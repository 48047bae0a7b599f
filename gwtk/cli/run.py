from pathlib import Path
from typing import Annotated, Any

import typer

import gwtk
from gwtk.cli import flags

_DEFAULT_OUTPUT_PARENT = "gwtk-out"


@flags.add_shared_flags("gps", *flags.INPUT_FLAGS, *flags.PIPELINE_FLAGS, *flags.CONFIG_FLAGS, "workers", "scheduler")
def run(
    data: Annotated[
        list[Path] | None,
        typer.Argument(help="Strain files, directories or caches. Without trigger times, they are scanned."),
    ] = None,
    triggers: Annotated[
        list[Path] | None, typer.Option(metavar="TABLE", help="A trigger table, or a directory of tables. Repeatable.")
    ] = None,
    box: Annotated[
        list[str] | None,
        typer.Option(
            metavar="START,END,LOW,HIGH", help="Subtract the glitch in this box, in GPS seconds and Hz. Repeatable."
        ),
    ] = None,
    min_snr: Annotated[float | None, typer.Option(metavar="SNR", help="Minimum SNR of Omicron triggers.")] = None,
    psd: Annotated[
        list[str] | None,
        typer.Option(metavar="[IFO:]FILE", help="Noise PSD to use instead of an estimate. Repeatable."),
    ] = None,
    save_psd: Annotated[bool, typer.Option("--save-psd", help="Write each trigger's PSD to a text file.")] = False,
    start: Annotated[
        float | None, typer.Option(metavar="T", help="GPS start time of files that do not store one.")
    ] = None,
    segments: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Process only the segments in this segment list.")
    ] = None,
    event: Annotated[str | None, typer.Option(metavar="NAME", help="Fetch an event's strain from GWOSC.")] = None,
    span: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="START END", help="Process this GPS interval; without DATA, fetch it from GWOSC."),
    ] = None,
    detector: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A detector to fetch from GWOSC. Repeatable.")
    ] = None,
    protect: Annotated[
        list[float] | None, typer.Option(metavar="T", help="GPS merger time of a candidate to preserve. Repeatable.")
    ] = None,
    protect_span: Annotated[
        list[str] | None,
        typer.Option(metavar="START,END", help="Keep the samples in this GPS interval bit-identical. Repeatable."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Skip the signal search, and subtract signals like glitches.")
    ] = False,
    draw: Annotated[
        int | None,
        typer.Option(
            metavar="SEED", help="Subtract a random draw from each glitch's uncertainty instead of the best estimate."
        ),
    ] = None,
    no_plots: Annotated[bool, typer.Option("--no-plots", help="Do not render figures.")] = False,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIRECTORY", help=f"Output directory. Default: a new directory in {_DEFAULT_OUTPUT_PARENT}/."
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing run in --out.")] = False,
    **shared_flags: Any,
) -> int:
    """Classify, locate and subtract glitches. Without input data, run on a simulated example."""
    result = gwtk.run(**flags.build_keywords(locals()), out_parent=_DEFAULT_OUTPUT_PARENT)
    from gwtk.report.summary import print_run_summary

    print_run_summary(result.rows, result.outside)
    if result.signal_rows:
        print(f"Signals detected and preserved: {len(result.signal_rows)}. See signals.csv.")
    if disturbance_kinds := ", ".join(sorted({row["kind"] for row in result.disturbance_rows} - {"edge"})):
        print(f"Non-stationary noise and intervals without usable data: {disturbance_kinds}. See disturbances.csv.")
    print("Use <channel>_search for a matched-filter search with time slides, and <channel>_clean for all else.")
    print(f"Results are in {result.out}. Open index.html for the report.")
    failed_rows = [row for row in result.rows if row["status"] == "failed"]
    if failed_rows or (
        result.rows and all(row["status"] == "skipped" and "peak_snr" not in row for row in result.rows)
    ):
        first_row = (failed_rows or result.rows)[0]
        summary = (
            f"{len(failed_rows)} of {len(result.rows)} triggers failed" if failed_rows else "Every trigger was skipped"
        )
        return flags.report_error(f"{summary}. GPS {first_row['gps']}: {first_row['reason']}", 1)
    return 0

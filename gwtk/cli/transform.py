from pathlib import Path
from typing import Annotated, Any

import typer

import gwtk
from gwtk.cli import flags


@flags.add_shared_flags("transform", "channel", "sample_rate", "registry", "config", "assignments")
def transform(
    data: Annotated[list[Path], typer.Argument(help="Audio or strain files, or directories of them.")],
    out: flags.OutputDirectoryOption,
    formats: Annotated[
        list[str] | None, typer.Option("--format", metavar="npz|png", help="Output format. Repeatable.")
    ] = None,
    fmin: Annotated[float | None, typer.Option(metavar="HZ", help="Minimum frequency. Default: 20.")] = None,
    fmax: Annotated[
        float | None, typer.Option(metavar="HZ", help="Maximum frequency. Default: the Nyquist frequency.")
    ] = None,
    rows: Annotated[int | None, typer.Option(help="Number of frequency rows. Default: 128.")] = None,
    **shared_flags: Any,
) -> None:
    """Write scalograms of audio or strain, as arrays or images."""
    paths = gwtk.transform_files(**flags.build_keywords(locals()))
    print(f"Wrote {paths[0]} and {len(paths) - 1} more" if len(paths) > 1 else f"Wrote {paths[0]}")

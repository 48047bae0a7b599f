from typing import Annotated, Any

import typer

import gwtk
from gwtk.cli import flags


@flags.add_shared_flags("classes", "sample_rate", "seed")
def simulate(
    out: flags.OutputDirectoryOption,
    count: Annotated[int | None, typer.Option(help="Number of glitches.")] = None,
    snr: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="SNR range of the glitches.")
    ] = None,
    spacing: Annotated[float | None, typer.Option(help="Interval between glitches, in seconds.")] = None,
    whitened: Annotated[
        bool, typer.Option("--whitened", help="Simulate white noise instead of detector noise.")
    ] = False,
    **shared_flags: Any,
) -> None:
    """Write simulated strain with known glitches."""
    simulation = gwtk.simulate(**flags.build_keywords(locals(), progress=False))
    print(f"Wrote {len(simulation.injections)} injections. To extract them:")
    print(f"gwtk run {out / 'strain.hdf5'} --triggers {out / 'injections.csv'}{' --whitened' if whitened else ''}")

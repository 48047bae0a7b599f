"""``gwtk.run``: from strain and trigger times to a table, a glitch series and cleaned strain."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from gwtk.config.layers import ConfigLayer, StrPath
from gwtk.io.tables.triggers import find_table_files
from gwtk.pipeline.channel import describe_channel
from gwtk.pipeline.checkpoints import CheckpointStore
from gwtk.pipeline.inputs import arguments
from gwtk.pipeline.inputs.run_data import RunData, open_inputs
from gwtk.pipeline.inputs.user_psd import parse_psd_arguments
from gwtk.pipeline.outputs.cleaned_strain import CleanedStrain
from gwtk.pipeline.outputs.directory import (
    TRIGGER_DIRECTORY_NAME,
    compute_checksums,
    compute_fingerprint,
    lock_output_directory,
)
from gwtk.pipeline.outputs.gating import MIN_GATED_SNR
from gwtk.pipeline.outputs.strain_files import plan_hdf5_files
from gwtk.pipeline.outputs.writers import FinishedRun, plan_output_files, write_trigger_psds
from gwtk.pipeline.result import Result
from gwtk.pipeline.rows import to_disturbance_rows
from gwtk.pipeline.scheduling.executors import Executor, open_executor, validate_executor_options
from gwtk.pipeline.scheduling.passes import run_pass, run_search_passes
from gwtk.pipeline.scheduling.scheduler import Scheduler
from gwtk.pipeline.scheduling.signal_catalog import build_signal_row
from gwtk.pipeline.setup import RunSetup
from gwtk.report.progress import track_progress


def run(
    data: arguments.StrainInput | None = None,
    gps: float | Iterable[float] | None = None,
    *,
    triggers: arguments.TriggerInput | None = None,
    box: Sequence[float] | Iterable[Sequence[float] | str] | None = None,
    protect: float | Iterable[float] | None = None,
    protect_span: Sequence[float] | Iterable[Sequence[float] | str] | None = None,
    channel: str | Iterable[str] | None = None,
    sample_rate: float | None = None,
    start: float | None = None,
    segments: StrPath | None = None,
    psd: StrPath | Iterable[StrPath] | Mapping[str, StrPath] | None = None,
    min_snr: float | None = None,
    event: str | None = None,
    span: tuple[float, float] | None = None,
    detector: str | Iterable[str] | None = None,
    model: StrPath | None = None,
    preset: str | None = None,
    config: StrPath | None = None,
    options: ConfigLayer | None = None,
    out: StrPath | None = None,
    out_parent: StrPath | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    **flags: object,
) -> Result:
    """Classify, localize and subtract the glitch at each time or in each `box`. Without either, scan for glitches.

    `data` is a path, a series of gwpy or PyCBC, an array with its `sample_rate`, or a list or a dict of them. Without
    it, a built-in simulated example is used. Keywords, such as ``whitened=True``, are the command line's flags, and the
    dotted keys of `options`, such as ``{"transform.hop": 64}``, are those of a config file. Files are written only to
    `out`, or to a directory under `out_parent` that is named after the run.

    >>> result = gwtk.run("L1.hdf5", gps=[1187008881.389])
    >>> result.table.status[0], result.clean.name
    ('subtracted', 'L1:Strain_clean')
    """
    validate_executor_options(workers, scheduler)
    keywords: dict[str, object] = {"protect": protect, "protect_span": protect_span, "channel": channel, "psd": psd}
    keywords |= {"sample_rate": sample_rate, "start": start, "segments": segments, "min_snr": min_snr}
    inputs = arguments.to_input_options(
        data, gps, triggers, box, keywords | {"event": event, "span": span, "detector": detector}
    )
    overrides = {"model": model and os.fspath(model), "inputs": inputs, **flags, **(options or {})}
    setup = RunSetup.from_layers(overrides, preset=preset, config=config)
    series = arguments.extract_recordings(data, setup.options.inputs)
    run_data = open_inputs(setup.options, series, triggers if arguments.is_table(triggers) else None)
    if out is None and out_parent is None:
        setup = replace(setup, options=setup.options.model_copy(update={"plots": False}))
        with open_executor(workers, scheduler) as executor:
            return _process_triggers(setup, run_data, executor, CheckpointStore(None), progress).result

    record = _build_run_record(setup, run_data)
    provenance = {"gwtk_version": record["gwtk"], "gwtk_run": record["fingerprint"]}
    writers = plan_output_files(run_data.streams, setup.options, provenance)
    default_name = f"{next(iter(writers)).removesuffix('.clean.hdf5')}-{record['fingerprint'][:6]}"
    directory = Path(out_parent or "", default_name) if out is None else Path(out)
    input_paths = [*(entry["path"] for entry in record["inputs"]), *([os.fspath(config)] if config else [])]

    @cache
    def delete_stale_outputs() -> None:
        """Delete the output files of an earlier attempt, which omit the triggers processed in this one."""
        for name in reversed(writers):
            (directory / name).unlink(missing_ok=True)

    with lock_output_directory(directory, record | {"files": list(writers)}, input_paths, overwrite=overwrite):
        with open_executor(workers, scheduler) as executor:
            store = CheckpointStore(directory / TRIGGER_DIRECTORY_NAME, delete_stale_outputs)
            finished = _process_triggers(setup, run_data, executor, store, progress)
        if setup.options.save_psd:
            write_trigger_psds(directory, finished.result)
        for name in track_progress(writers, "Writing", len(writers), show=progress):
            # A cache contains absolute paths, which are stale if the directory has been moved.
            if name.endswith(".lcf") or not (directory / name).exists():
                writers[name](directory / name, finished)
    return replace(finished.result, out=directory)


def _process_triggers(
    setup: RunSetup, run_data: RunData, executor: Executor, store: CheckpointStore, progress: bool
) -> FinishedRun:
    if setup.options.plots:
        import_module("gwtk.report.figure")  # once here, and not in every forked worker
    executor.share_objects([setup, *run_data.streams])
    scheduler = Scheduler(setup, executor, run_data.streams, store, progress=progress)
    network = run_pass(scheduler, run_data)
    signal_rows = [build_signal_row(scheduler, signal) for signal in network.signals]
    strain = CleanedStrain(network, run_search_passes(scheduler, run_data, network, MIN_GATED_SNR), setup.options)
    if setup.options.plots:
        scheduler.render_figures()

    rows = network.list_rows()
    rows += [{"gps": gps, "status": "skipped", "reason": "outside the data"} for gps in run_data.uncovered_times]
    tables = rows, signal_rows, to_disturbance_rows(network.disturbances)
    return FinishedRun(Result(*tables, None, run_data.uncovered_row_count, strain.list_channels(), store), strain)


def _build_run_record(setup: RunSetup, run_data: RunData) -> dict[str, Any]:
    """Return the content of ``run.json``, except for the names of the output files."""
    inputs, streams = setup.options.inputs, run_data.streams
    table_paths = [*find_table_files(inputs.triggers), *parse_psd_arguments(inputs.psd).values()]
    table_paths += [inputs.segments] if isinstance(inputs.segments, str) else []
    file_names = {recording: name for name, group in plan_hdf5_files(streams).items() for recording in group}
    record = setup.to_record() | {
        "inputs": compute_checksums(run_data.recordings, table_paths),
        "channels": [describe_channel(stream, [file_names[item] for item in stream.recordings]) for stream in streams],
        "outside": run_data.uncovered_row_count,
    }
    return record | {"fingerprint": compute_fingerprint(record, run_data.recordings, run_data.triggers)}

"""The tasks that a worker runs for one job. A trigger that raises is marked as failed, and the run continues."""

import logging
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gwtk.config.method_options import MethodOptions
from gwtk.core.errors import format_error
from gwtk.dsp.threads import limit_blas_threads
from gwtk.method.clean import SubtractionResult, TriggerContext, clean_trigger, clean_trigger_in_both_modes
from gwtk.method.conditioning.whitening import UnusableDataError, whiten_detectors, whiten_strain
from gwtk.method.detection.trigger import is_already_subtracted
from gwtk.method.signal_search.search import search_signals
from gwtk.method.subtraction.retest import retest_residual
from gwtk.method.subtraction.standalone_search import list_signals
from gwtk.pipeline.checkpoints import TriggerOutput, TriggerRecord
from gwtk.pipeline.rows import BELOW_THRESHOLD_STATUS, DUPLICATE_STATUS, to_residual_columns, to_trigger_row
from gwtk.pipeline.scheduling.jobs import Job
from gwtk.pipeline.setup import RunSetup
from gwtk.pipeline.trigger_arrays import build_residual_arrays, build_trigger_arrays

log = logging.getLogger("gwtk")


def process_job(setup: RunSetup, job: Job) -> TriggerOutput:
    context = TriggerContext(
        job.stream,
        job.gps,
        setup.load_plugins(),
        setup.options,
        metadata=job.metadata,
        other_streams=job.other_streams,
        subtracted=list(job.subtracted.values()),
        known_signals=job.known_signals,
        protected_gps=setup.options.inputs.protect,
        protected_intervals=setup.options.inputs.protect_span,
    )
    with limit_blas_threads():
        try:
            return _clean_job(job, context)
        except UnusableDataError as error:
            peak = {"peak_snr": tile.snr, "peak_frequency": tile.frequency_hz} if (tile := job.metadata.tile) else {}
            return TriggerOutput(TriggerRecord(job.id_columns | {"status": "skipped", "reason": str(error)} | peak))
        except (Exception, SystemExit) as error:
            log.debug("Trigger %s failed", job.trigger_id, exc_info=True)
            return TriggerOutput(_record_failure(job, context, format_error(error)))


def retest_job(output: TriggerOutput, setup: RunSetup, job: Job) -> TriggerOutput:
    """Return a finished job's `output`, with the residual test and the arrays of the current strain."""
    record, glitches = output.record, [output.glitch_strain] if output.glitch_strain else []
    with limit_blas_threads():
        final = whiten_strain(job.stream, job.gps, setup.options, [*job.subtracted.values(), *glitches])
        before, test = retest_residual(final, output.glitch_strain, record.signals)
        row = record.row | to_residual_columns(test, job.gps, is_subtracted=bool(glitches))
        row["snr"] = round(float(np.linalg.norm(before.samples - final.segment.samples)), 2)
        arrays = build_residual_arrays(
            before, final.segment, test, final.noise_asd, setup.get_imager(), row["duration"]
        )
    record = replace(record, row=row, subtracted_ids=list(job.subtracted))
    return TriggerOutput(record, output.glitch_strain, output.arrays | arrays)


def _clean_job(job: Job, context: TriggerContext) -> TriggerOutput:
    options, tile = context.options, job.metadata.tile
    if tile and job.subtracted and not job.known_signals:
        segment = whiten_strain(job.stream, job.gps, options, context.subtracted).segment
        if is_already_subtracted(tile, segment, options.scan):
            output = TriggerOutput(TriggerRecord(job.id_columns | {"status": DUPLICATE_STATUS}))
            return replace(output, single_detector=output)
    if job.is_shared:
        result, single_result = clean_trigger_in_both_modes(context)
        single = _to_output(job, single_result, options)
    else:
        result, single = clean_trigger(context), None
    output = _to_output(job, result, options)
    is_listed = output.record.row["status"] != BELOW_THRESHOLD_STATUS
    arrays = build_trigger_arrays(result, job.gps, context.plugins.imager) if is_listed else {}
    return replace(output, arrays=arrays, single_detector=single)


def _to_output(job: Job, result: SubtractionResult, options: MethodOptions) -> TriggerOutput:
    glitch, is_optional = result.glitch_strain, job.metadata.is_subthreshold(options.scan) or job.parent_id
    if is_optional and not glitch and not result.is_signal_preserved:
        return TriggerOutput(TriggerRecord(job.id_columns | {"status": BELOW_THRESHOLD_STATUS}, result.signals))
    record = TriggerRecord(
        job.id_columns | to_trigger_row(result, job.gps) | {"split_from": job.parent_id},
        result.signals,
        (glitch.offset, glitch.end) if glitch else None,
        list(job.subtracted),
        result.disturbances,
        result.neighbour,
    )
    return TriggerOutput(record, glitch)


def _record_failure(job: Job, context: TriggerContext, reason: str) -> TriggerRecord:
    """Return a failed trigger's record. It is gated only if a signal search succeeds, which ``searched`` records."""
    row, options = job.id_columns | {"status": "failed", "reason": reason}, context.options
    # If whitening is what failed, the input is invalid, and the exception ends the run.
    strain = whiten_strain(job.stream, job.gps, options, context.subtracted)
    with suppress(ArithmeticError, ValueError, RuntimeError):
        others = whiten_detectors(job.other_streams, job.gps, options)
        search = search_signals(strain, others, options, context.protected_gps, job.metadata, job.known_signals)
        return TriggerRecord(row | {"searched": True}, list_signals(search, options))
    return TriggerRecord(row)

"""Signal searches without a subtraction: at a trigger that failed, and at a protected time that has no trigger."""

from collections.abc import Sequence

from gwtk.config.method_options import MethodOptions
from gwtk.io.strain.streams import StrainStream
from gwtk.method.conditioning.whitening import whiten_detectors
from gwtk.method.signal_search.search import SearchResult, search_signals
from gwtk.method.signal_search.signal_record import SignalRecord
from gwtk.method.subtraction.protection import SignalProtection


def list_signals(search: SearchResult, options: MethodOptions) -> list[SignalRecord]:
    return SignalProtection(search, options.safety.model_error).records


def search_protected_times(
    streams: Sequence[StrainStream],
    protected_gps: Sequence[float],
    existing: Sequence[SignalRecord],
    options: MethodOptions,
) -> list[SignalRecord]:
    """Return the signals around each protected time for which `existing` has no protected signal."""
    records: list[SignalRecord] = []
    for gps in () if options.force else protected_gps:
        if any(record.protected and record.matches_time(gps) for record in (*existing, *records)):
            continue
        if strains := whiten_detectors([stream for stream in streams if stream.contains_gps(gps)], gps, options):
            records += list_signals(search_signals(strains[0], strains[1:], options, [gps]), options)
    return records

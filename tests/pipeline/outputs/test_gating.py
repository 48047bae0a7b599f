from gwtk.pipeline.outputs.gating import find_gates, format_gating_file


def make_row(index, **overrides):
    gps = 1e9 + 40 * index
    defaults = {"gps": gps, "status": "subtracted", "leftover_snr": 4.7, "leftover_gps": gps + 0.5, "p_value": 0.5}
    return defaults | {"t_start": gps - 1, "t_end": gps + 1} | overrides


def test_find_gates_gates_only_loud_residuals_and_failures_far_from_signals():
    rows = [
        make_row(0),
        make_row(1, leftover_snr=12),
        make_row(2, leftover_snr=20, status="kept", signal="yes"),
        make_row(3, leftover_snr=12),
        make_row(4, leftover_snr=30, status="kept"),
        make_row(5, status="failed", searched=True),
        make_row(6, status="failed", searched=False),
    ]
    assert format_gating_file(find_gates(rows, [], protected=[(1e9 + 100, 1e9 + 121)])).splitlines() == [
        "1000000040.5000 0.1250 0.25",
        "1000000160.0000 1.0000 0.25",
        "1000000200.0000 0.1250 0.25",
    ]

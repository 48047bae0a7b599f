import pytest

from gwtk.evaluation.ablation.metrics import summarize_variants


def test_paired_bootstrap_resolves_difference_smaller_than_trial_variation(rng):
    baseline_snrs = rng.uniform(0, 10, 50)
    rows_by_variant = [
        [{"status": "kept", "label": "a", "leftover_snr": snr} for snr in snrs]
        for snrs in (baseline_snrs, baseline_snrs + 0.1)
    ]
    baseline, variant = summarize_variants(rows_by_variant, ["a"], 0)
    assert variant["leftover_snr_low"] < baseline["leftover_snr"] < variant["leftover_snr"]
    assert [variant[f"leftover_snr_diff{suffix}"] for suffix in ("_low", "_high")] == pytest.approx([0.1, 0.1])

from gwtk.report.ablation_page import render_ablation_page

METRICS = ["accuracy", "coverage", "mismatch", "leftover_snr", "clean_rate", "other_left", "seconds"]


def build_variant_row(name, mismatch):
    row = {"variant": name, "count": 80, "failed": 0}
    for metric in METRICS:
        value, baseline = (mismatch, 0.1) if metric == "mismatch" else (0.912345, 0.912345)
        for key, estimate in ((metric, value), (f"{metric}_diff", value - baseline)):
            row |= {key: estimate, f"{key}_low": estimate - 0.01234, f"{key}_high": estimate + 0.01234}
    return row


def test_ablation_page_reports_trials_and_best_variant_without_overflow(page, tmp_path):
    rows = [
        build_variant_row("base", 0.1),
        build_variant_row("a" * 150, 0.3),
        build_variant_row("good", 0.05),
        build_variant_row("optimal", 0.02),
    ]
    (tmp_path / "index.html").write_text(render_ablation_page(rows, METRICS, "blips in noise"), "utf-8")
    page.goto((tmp_path / "index.html").as_uri())
    assert page.inner_text("#conclusion").startswith("Mismatch: optimal is best: 0.02, baseline 0.1.")
    assert "80 trials: blips in noise" in page.inner_text("#trials")
    assert page.locator("h3").all_inner_texts()[:2] == ["Mismatch (lower is better)", "Accuracy (higher is better)"]
    assert (page.locator(".better").count(), page.locator(".worse").count()) == (2, 1)
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_ablation_page_reports_no_difference_within_confidence_interval():
    assert "No variant differs significantly" in render_ablation_page(
        [build_variant_row("base", 0.1), build_variant_row("similar", 0.095)], METRICS, "blips"
    )

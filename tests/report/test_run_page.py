"""Browser tests of a run's HTML report."""

import json
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from PIL import Image
from playwright.sync_api import expect
from skimage.color import deltaE_ciede2000, rgb2lab, rgb2xyz

import gwtk
from gwtk.report.colors import get_label_color
from gwtk.report.run_page import render_run_page
from gwtk.simulation.glitches import CLASS_MODELS

MARKUP = '<img src=x onerror="document.title=1"> {{ 1 }} <!-- #?'
RECORD = json.loads((Path(__file__).parents[1] / "stored" / "0.2.0" / "run" / "run.json").read_text())
SEGMENT_STARTS_GPS = (1_200_000_000, 1_282_000_000)
SIGNAL = {
    "gps": SEGMENT_STARTS_GPS[0] + 51.0,
    "kind": "merger",
    "mass1": 1.4,
    "mass2": 1.3,
    "snr": 24.0,
    "protected": "",
}
SIGNAL |= {"snr_fit_L1": 17.0, "snr_before_L1": 30.0, "snr_after_L1": 16.8}


def build_row(index, **overrides):
    """Return a result row. Rows alternate between two detectors, and between two segments that are years apart."""
    detector, gps = ("H1", "L1")[index % 2], SEGMENT_STARTS_GPS[index // 2 % 2] + 10.0 * index
    return {
        "id": f"{index:05d}", "source": f"directory/{detector}-{index // 2 % 2}.gwf", "channel": f"{detector}:Strain",
        "gps": gps, "status": "subtracted", "label": ["Blip", "Tomte", "Chirp"][index % 3], "confidence": 0.9,
        "snr": 8 + index * 7 % 300, "peak_snr": 8 + index * 7 % 300, "peak_frequency": 20 + index * 37 % 400,
        "verdict": "clean", "leftover_snr": 4.7,
        "leftover_gps": gps + 0.5, "leftover_frequency": 30 + index * 91 % 900, "p_value": 0.5,
        "reason": "coincident in H1" if index % 2 else "",
    } | overrides  # fmt: skip


@pytest.fixture
def open_report(page, tmp_path):
    def render_and_open(rows, signals=(), source="strain.gwf"):
        channels = [
            {"name": f"{name}:Strain", "detector": name, "start": start, "step": 1, "length": 10 * len(rows) + 20}
            | {"sources": [source], "stored_in": ["strain.clean.hdf5"]}
            for start in SEGMENT_STARTS_GPS
            for name in ("H1", "L1")
        ]
        Image.new("RGB", (1100, 640)).save(tmp_path / "one #1.png")
        figure_paths = {row["id"]: "one #1.png" for row in rows if "label" in row} | {"00003": "absent.png"}
        (tmp_path / "index.html").write_text(
            render_run_page(RECORD | {"channels": channels}, rows, signals, [], figure_paths), "utf-8"
        )
        page.goto((tmp_path / "index.html").as_uri())
        return page

    return render_and_open


def get_selected_id(page):
    return page.locator("#rows .selected").get_attribute("data-id")


def get_visible_ids(page):
    return page.locator("#rows tr").evaluate_all("rows => rows.map(row => +row.dataset.id)")


def click_column_header(page, name):
    page.locator("#headers").get_by_role("button", name=name).click()


def test_run_page_lists_signals_and_flags_overlapping_glitch(open_report):
    rows = [build_row(index) for index in range(8)]
    rows[5] = build_row(5, signal="yes")
    rows[4] = build_row(
        4, gps=SEGMENT_STARTS_GPS[0] + 51.0, status="kept", signal="yes", snr=0.0, peak_snr=14.2, verdict=""
    )
    page = open_report(rows, [SIGNAL, SIGNAL | {"gps": SEGMENT_STARTS_GPS[1] + 5.0, "snr_after_L1": 9.0}])
    intact_text, discrepant_text = page.locator("#signals tbody tr").all_inner_texts()
    assert "30.0 → 16.8" in intact_text and "Intact; an overlapping glitch was subtracted" in intact_text
    assert "SNR in L1 differs from the fitted SNR" in discrepant_text
    assert "1 intact, and 1 to review" in page.inner_text("#signal-summary")
    assert "1 overlaps signal" in page.inner_text("#review-summary")
    assert get_selected_id(page) == "00005"
    page.locator("#signals a").first.click()
    assert page.locator("#rows .selected td").all_inner_texts()[5:8] == ["kept", "14.2", ""]


def test_table_filters_by_column(open_report):
    page = open_report([build_row(index) for index in range(24)])
    page.select_option("[name=channel]", "H1:Strain")
    page.select_option("[name=label]", "Chirp")
    assert sorted(get_visible_ids(page)) == [2, 8, 14, 20]
    page.fill("[name=source]", "h1-1")
    assert sorted(get_visible_ids(page)) == [2, 14]
    page.fill("[name=snr]", "> 100")
    assert get_visible_ids(page) == [14]
    page.fill("[name=reason]", "no such reason")
    for selector in ("#no-rows", "#no-figure", "#timelines"):
        expect(page.locator(selector)).to_have_text("No trigger matches these filters.")
    expect(page.locator("#figure")).to_be_hidden()
    page.click("#clear")
    assert len(get_visible_ids(page)) == 24


def test_url_state_restores_selection_filters_and_sort_order(open_report):
    page = open_report([build_row(index) for index in range(24)])
    page.select_option("[name=label]", "Tomte")
    click_column_header(page, "Subtracted")
    click_column_header(page, "Subtracted")
    page.click("#rows tr[data-id='00010']")
    page.click("#review-summary [data-section]")
    page.reload()
    assert (get_visible_ids(page), get_selected_id(page), page.input_value("[name=label]")) == (
        [22, 19, 16, 13, 10, 7, 4, 1],
        "00010",
        "Tomte",
    )
    for expected_id in ("00022", "00001", "00001", "00000"):
        page.go_back()
        expect(page.locator("#rows .selected")).to_have_attribute("data-id", expected_id)
    assert (len(get_visible_ids(page)), page.input_value("[name=label]")) == (24, "")


def test_keyboard_navigation_follows_sort_order_and_enlarges_figure(open_report):
    page = open_report([build_row(index) for index in range(24)])
    click_column_header(page, "Subtracted")
    page.keyboard.press("ArrowDown")
    assert get_selected_id(page) == "00001"
    page.wait_for_function("getElement('figure').naturalWidth === 1100")
    initial_width = page.locator("#figure").bounding_box()["width"]
    page.keyboard.press("Enter")
    page.keyboard.press("ArrowDown")
    assert (get_selected_id(page), page.locator("#figure").bounding_box()["width"] > 1.7 * initial_width) == (
        "00002",
        True,
    )
    page.keyboard.press("Escape")
    assert page.locator("#figure").bounding_box()["width"] == initial_width


@pytest.mark.parametrize("width", [390, 1280])
def test_timeline_markers_select_triggers_and_tick_labels_do_not_overlap(open_report, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    open_report([build_row(index) for index in range(16)], [SIGNAL], source=200 * "x")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert (page.locator("#timelines section").count(), page.locator("#timelines g").count()) == (2, 8)
    for marker in page.locator("#timelines circle").all():
        marker.evaluate("marker => marker.scrollIntoView({block: 'center'})")
        box = marker.bounding_box()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        assert get_selected_id(page) == marker.get_attribute("data-id")
    ticks = [tick.bounding_box() for tick in page.locator("#timelines section").last.locator(".tick").all()]
    assert len(ticks) >= 2
    assert all(first["x"] + first["width"] < second["x"] for first, second in pairwise(ticks))


def test_large_run_is_paginated_and_zooms_on_drag(open_report):
    page = open_report([build_row(index) for index in range(5000)])
    assert len(get_visible_ids(page)) == 100
    page.click("#next-page")
    expect(page.locator("#count")).to_have_text("5000 of 5000 rows, showing 101 to 200")
    page.locator("#timelines svg").first.scroll_into_view_if_needed()
    box = page.locator("#timelines svg").first.bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 60)
    page.mouse.down()
    page.mouse.move(box["x"] + 212, box["y"] + 60)
    page.mouse.up()
    assert 30 < len(get_visible_ids(page)) < 90
    assert page.locator("#timelines circle").count() == 2 * len(get_visible_ids(page))


def test_run_page_explains_missing_figures_and_escapes_markup(open_report):
    assert open_report([]).inner_text("#no-figure") == "The run has no triggers."
    failed = {
        "id": "00000",
        "channel": "H1:Strain",
        "gps": SEGMENT_STARTS_GPS[0] + 1.0,
        "status": "failed",
        "reason": MARKUP,
    }
    outside = {"gps": 5.0, "status": "skipped", "reason": "outside the data"}
    page = open_report([failed, outside, build_row(1, label=MARKUP, reason="</script>"), build_row(3)], source=MARKUP)
    assert (page.inner_text("h1"), page.locator("img").count()) == (MARKUP, 1)
    for message in ("was skipped: outside the data", f"failed: {MARKUP}"):
        expect(page.locator("#no-figure")).to_contain_text(message)
        page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#no-figure")).to_contain_text("absent.png is missing")


def test_run_page_shows_provenance_and_links_to_all_outputs(page, blips, tmp_path):
    gwtk.run(blips.strain, blips.injections[0].gps, preset="fast", out=tmp_path)
    page.goto((tmp_path / "index.html").as_uri())
    links = page.locator("a[href^='./']").evaluate_all("links => links.map(link => link.textContent)")
    assert {*links, "index.html", "triggers"} == {path.name for path in tmp_path.iterdir() if path.name[0] != "."}
    assert all(text in page.text_content("body") for text in (gwtk.__version__, "2015-09-14 09:53:", "scan.snr"))
    page.wait_for_function("getElement('figure').naturalWidth > 0")


def test_label_colors_are_distinct_and_contrast_with_white():
    colors = np.array([to_rgb(get_label_color(label)) for label in CLASS_MODELS])
    assert min(deltaE_ciede2000(*pair) for pair in combinations(rgb2lab(colors), 2)) > 12
    custom_colors = np.array([to_rgb(get_label_color(f"mine {index}")) for index in range(50)])
    assert (1.05 / (rgb2xyz(np.concatenate([colors, custom_colors]))[:, 1] + 0.05) >= 3).all()

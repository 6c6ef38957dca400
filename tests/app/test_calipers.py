"""Readers' calipers and markers, from the page to a study's table."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from monai_siamgap import UserError, predict
from monai_siamgap.app.session import ReviewSession
from monai_siamgap.labels.calipers import ReaderCaliper, read_calipers
from monai_siamgap.measurements import JointSpaceWidth
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.records.measurements import MeasurementResult, Shape
from monai_siamgap.study.summarizing import summarize
from monai_siamgap.study.widths import with_calipers
from tests.app.conftest import row_of
from tests.inference.support import with_planted_outlines
from tests.support import dicom, grey, read_rows, save


@pytest.fixture
def measured(grader, whole_film, tmp_path, monkeypatch):
    """One knee at three visits: with oblong pixels, with square ones, and without a spacing."""
    pixels = grey(whole_film)
    squashed = grey(Image.fromarray(pixels).resize((pixels.shape[1], 2 * len(pixels) // 3)))
    save(dicom(squashed, PixelSpacing=[0.45, 0.3], StudyDate="20200101"), tmp_path / "films/oblong.dcm")
    save(dicom(pixels, PixelSpacing=[0.33, 0.33], StudyDate="20210101"), tmp_path / "films/square.dcm")
    save(dicom(pixels // 2, StudyDate="20220101"), tmp_path / "films/without.dcm")
    predict(tmp_path / "films", tmp_path / "out", with_planted_outlines(grader, monkeypatch), report=False)
    return tmp_path / "out"


@pytest.mark.parametrize(("lateral", "expected"), [(10, {"jsw_medial_mm": 3, "jsw_medial_pct": 4}), (0, {})])
def test_a_closed_joint_without_a_stored_scale_takes_the_other_calipers(lateral, expected):
    heights = {"medial": 0, "lateral": lateral}
    shapes = tuple(Shape.through([(0, 0), (0, it)], "caliper", part) for part, it in heights.items())
    values = {f"jsw_{part}_{unit}": it * by for part, it in heights.items() for unit, by in (("mm", 0.6), ("pct", 0.8))}
    knee = KneeRecord(measurements={"joint_space": MeasurementResult(values, shapes)})
    line = ReaderCaliper("Ann", "", "0", "joint_space", "medial", "moved", "0 0 6 4", aspect="2")
    found, used = with_calipers(knee, 0, [JointSpaceWidth.info], [line])
    assert found.measurements["joint_space"].values == values | expected and bool(used) == bool(expected)
    assert with_calipers(knee, 0, [JointSpaceWidth.info], [replace(line, knee="1")]) == (knee, [])


@pytest.mark.slow
def test_a_study_uses_the_readers_widths_and_says_so(measured, grader, tmp_path):
    summarize(measured, tmp_path / "before")
    before = read_rows(tmp_path / "before/knees.csv")
    ann, bo = (ReviewSession(measured, it) for it in ("Ann", "Bo"))
    oblong, square, without = (row_of(ann, f"{it}.dcm")["id"] for it in ("oblong", "square", "without"))
    for session, rows in ((ann, 10), (bo, 20)):
        session.measure(oblong, "moved", "joint_space", "medial", [200, 300, 200, 300 + rows])
    ann.measure(square, "moved", "joint_space", "lateral", [200, 300, 200, 310])
    bo.measure(square, "rejected", "joint_space", "lateral")
    bo.measure(square, "rejected", "joint_space", "medial")
    assert bo.undo()[0]["undone"] == "the change to the medial caliper"
    for name, mm, words in ((without, 3, r"plateau \d mm wide"), (square, 33, "millimetres already")):
        with pytest.raises(UserError, match=words):
            ann.measure(name, "marker", ends=[0, 0, 60, 80], mm=mm)
    ann.measure(without, "marker", ends=[0, 0, 60, 80], mm=33)

    predict(tmp_path / "films", tmp_path / "again", grader, report=False)
    summary = summarize(tmp_path / "again", tmp_path / "after", labels=measured)
    first, second, third = read_rows(tmp_path / "after/knees.csv")
    assert float(first["jsw_medial_mm"]) == 15 * 0.45 and first["jsw_lateral_mm"] == before[0]["jsw_lateral_mm"]
    lost = {name for name, cell in second.items() if before[1][name] and not cell and not name.endswith("_change")}
    assert lost == {"jlca_deg", *(f"jsw_lateral{it}_{unit}" for it in ("", "_fixed") for unit in ("mm", "pct"))}
    for name in ("jsw_medial", "jsw_lateral_fixed"):
        assert float(third[f"{name}_mm"]) == pytest.approx(float(before[1][f"{name}_mm"]), abs=0.1)
    assert [it["width_source"] for it in (first, second, third)] == ["reader", "reader", "model"]
    assert (third["spacing_source"], second["status"]) == ("marker", "graded")
    assert summary["counts"]["calipers"] == {"moved": 2, "rejected": 1, "marker": 1}
    assert "marker of known length" in (tmp_path / "after/summary.html").read_text()


def drag(page, start, across, down):
    box = page.locator(start).first.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + across, y + down)
    page.mouse.up()


@pytest.mark.slow
def test_the_page_moves_a_caliper_measures_a_marker_and_shows_visits_at_one_scale(page, serve, measured):
    row = row_of(session := ReviewSession(measured, "Ann"), "without.dcm")
    page.goto(f"{serve(session)}/#show=all&row={row['id']}")
    per_pixel = (row["y1"] - row["y0"]) / page.locator("#stage canvas").bounding_box()["height"]
    drag(page, ".handle", 0, -12)
    expect(page.locator("#status")).to_contain_text("Saved your medial caliper")
    moved = read_calipers(measured)[0].points - row["calipers"][0]["ends"]
    assert moved == pytest.approx(np.array([[0, -12 * per_pixel], [0, 0]]), abs=0.05)
    page.keyboard.press("m")
    height = page.wait_for_selector("#stage[data-state=film] canvas").bounding_box()["height"]
    drag(page, "#stage canvas", 0, height / 4)  # 300 of the film's rows
    page.keyboard.type("1080\n")
    expect(page.locator("dialog:modal")).to_contain_text("check the line and its length")
    page.keyboard.type("108")
    page.keyboard.press("Enter")
    expect(page.locator("#measurements")).to_contain_text("Millimetres are by a marker")

    page.goto(serve(pairs := ReviewSession(measured, "Ann", pairs=True)))
    expect(page.locator(".visits")).to_contain_text("in millimetres")
    items = [pairs.item(it["id"]) for it in pairs.page_data()["rows"]]
    mm = [it.knee.box.width * {"2020": 0.3, "2021": 0.33, "2022": 0.36}[it.film.date[:4]] for it in items]
    scales = np.array([it.bounding_box()["width"] for it in page.locator(".visits canvas").all()]) / mm
    assert scales == pytest.approx([scales[0]] * 3, rel=0.02)
    page.locator(".visits > span").nth(1).click()
    page.wait_for_selector("#stage.seen")
    page.keyboard.press("3")
    expect(page.locator(".visits b")).to_have_text(["A", "B: KL-3", "C"])
    assert not page.faults

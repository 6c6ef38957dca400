"""The joint space on the page that the report and review share."""

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from monai_siamgap import predict
from monai_siamgap.app.session import ReviewSession
from tests.app.conftest import rows_of
from tests.inference.support import planted_margins, with_planted_outlines
from tests.support import dicom, grey, read_rows, save

pytestmark = pytest.mark.slow
COMPARTMENTS = ["medial", "lateral"]
WIDTHS = ".measurement:first-child .readouts b"
PLACE_ON_PICTURE = """(shape) => {
  const picture = document.querySelector("#stage .sheet > :first-child").getBoundingClientRect();
  const { x, y, width, height } = shape.getBBox();
  return [[x, y], [x + width, y + height]].map((corner) => {
    const point = new DOMPoint(...corner).matrixTransform(shape.getScreenCTM());
    return [(point.x - picture.x) / picture.width, (point.y - picture.y) / picture.height];
  });
}"""


@pytest.fixture
def films(grader, crops, whole_film, tmp_path):
    """Films on which the knee in review is not the report's crop, or not upright as stored."""
    pixels = grey(whole_film)
    box = grader(whole_film)[0].whole_box
    squashed = grey(Image.fromarray(pixels).resize((pixels.shape[1], 2 * len(pixels) // 3)))
    films = {
        "bordered": dicom(np.pad(grey(crops[0]), ((10, 50), (40, 20)), constant_values=255)),
        "cut": dicom(pixels[round(box.y0 + 0.15 * box.height) :]),
        "oblong": dicom(squashed, PixelSpacing=[0.45, 0.3]),
        "turned": dicom(np.rot90(pixels)),
    }
    return [save(film, tmp_path / f"films/{name}.dcm") for name, film in films.items()]


def assert_drawn(page, knee, shown):
    """The outline and the calipers lie where they belong on a picture of the film's box ``shown``."""
    calipers = {it.part: it.points for it in knee.measurements["joint_space"].shapes}
    shapes = [knee.on_film(planted_margins().outline()), *map(calipers.get, COMPARTMENTS)]
    expect(page.locator("#stage .shapes b")).to_have_text(COMPARTMENTS)
    for points, path in zip(shapes, page.locator("#stage .outline, #stage .caliper").all(), strict=True):
        expected = (np.array([points.min(0), points.max(0)]) - shown[:2]) / (shown.width, shown.height)
        drawn = np.array(path.evaluate(PLACE_ON_PICTURE))
        assert drawn.mean(0) == pytest.approx(expected.mean(0), abs=0.002)
        assert drawn[:, 1] == pytest.approx(expected[:, 1], abs=0.002)


def test_the_drawing_lies_on_each_kind_of_picture(page, serve, grader, films, tmp_path, monkeypatch):
    with_planted_outlines(grader, monkeypatch)
    report = predict(films, tmp_path / "out", grader).report.as_uri()
    predict(films, tmp_path / "plain", grader, report=False)
    plain, full = ReviewSession(tmp_path / "plain", "Ann"), ReviewSession(tmp_path / "out", "Ann")
    knees = [grader(film)[0] for film in films]
    cuts = [plain.item(row["id"]).knee.box for row in rows_of(plain)]
    assert knees[1].crop_box.y0 < -10 < cuts[1].y0
    crops = [it.crop_box for it in knees]
    for url, boxes in ((report, crops), (f"{serve(plain)}#show=all", cuts), (f"{serve(full)}#show=all&map=1", crops)):
        page.goto(url)
        for index, (knee, shown) in enumerate(zip(knees, boxes, strict=True)):
            page.locator("#rows tr").nth(index).click()
            assert_drawn(page, knee, shown)
    assert not page.faults


def test_the_widths_are_told_and_the_drawing_can_be_hidden(page, grader, whole_film, tmp_path, monkeypatch):
    save(dicom(grey(whole_film), PixelSpacing=[0.3, 0.3]), tmp_path / "films/a.dcm")
    predict(tmp_path / "films", tmp_path / "out", with_planted_outlines(grader, monkeypatch))
    save(dicom(grey(whole_film)), tmp_path / "films/b.dcm")
    summary = predict(tmp_path / "films", tmp_path / "out", with_planted_outlines(grader, monkeypatch, doubt=np.inf))
    page.goto(summary.report.as_uri())
    row = read_rows(summary.table)[0]
    widths = [float(row[f"jsw_{name}_mm"]) for name in COMPARTMENTS]
    shown = [float(it.split()[0]) for it in page.locator(WIDTHS).all_inner_texts()]
    assert shown == pytest.approx(widths, abs=0.051)
    expect(page.locator("#measurements")).to_contain_text("Millimetres are by Pixel Spacing")
    labels = page.locator(".shapes b")
    expect(labels).to_have_text(COMPARTMENTS)
    size = labels.first.bounding_box()["width"]
    page.keyboard.press("+")
    assert labels.first.bounding_box()["width"] == pytest.approx(size, abs=0.1)
    page.keyboard.press("j")
    page.reload()
    page.wait_for_selector("#stage img")
    expect(page.locator(".shapes")).to_be_hidden()
    page.get_by_label("Measurements (J)").check()
    expect(page.locator(".shapes")).to_be_visible()
    page.keyboard.press("ArrowDown")
    expect(page.locator("#measurements")).to_contain_text("its outline cannot be trusted")
    page.wait_for_selector("#stage img")
    assert not page.locator(f".shapes, {WIDTHS}").count() and page.is_hidden("#shapes-switch") and not page.faults


def test_a_blind_reading_shows_the_joint_space_only_with_the_answer(
    page, serve, grader, whole_film, tmp_path, monkeypatch
):
    predict(whole_film, tmp_path / "out", with_planted_outlines(grader, monkeypatch), report=False)
    page.goto(serve(ReviewSession(tmp_path / "out", "Ann", 1)))
    page.wait_for_selector("#stage.seen")
    page.keyboard.press("2")
    expect(page.locator("#status")).to_contain_text("Saved")
    page.wait_for_selector("#stage canvas")
    assert not page.locator(".shapes, .readouts b").count() and page.is_hidden("#shapes-switch")
    page.keyboard.press("a")
    page.get_by_role("button", name="Show the answer").click()
    expect(page.locator(".shapes .caliper")).to_have_count(2)
    expect(page.locator(WIDTHS)).to_have_count(2)
    assert not page.faults

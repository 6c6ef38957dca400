"""The report's page as people use it, in Chromium."""

import shutil
from base64 import b64encode
from datetime import date
from statistics import fmean

import pytest
from PIL import Image
from playwright.sync_api import expect

from monai_siamgap import predict
from monai_siamgap.outputs.page import results_page
from monai_siamgap.outputs.report import report_data
from tests.support import read_rows, two_knees

pytestmark = pytest.mark.slow
LONG = "Patient_0042_Mu\u0308ller/2024-02-29 baseline visit/SERIES_0001/IM0001.png"
CHOSEN = "#rows [aria-selected=true]"
NOTHING_OVERFLOWS = "(found) => found.every((it) => it.scrollWidth <= it.clientWidth)"
ADD_A_LONG_FILM = """async () => {
  const [{ addRows, data }, { arrange }] = await Promise.all([import("data.js"), import("list.js")]);
  addRows([{ ...data.rows[0] }, { ...data.rows[0], id: "leg", file: "leg.png", x0: 100, y0: 350, x1: 200, y1: 450 }]);
  arrange();
}"""
MARKUP = "<img src=x> & </script>"


@pytest.fixture(scope="module")
def out(grader, no_knee, crops, whole_film, tmp_path_factory):
    films = tmp_path_factory.mktemp("report") / "films"
    (films / LONG).parent.mkdir(parents=True)
    Image.fromarray(two_knees(whole_film)).save(films / LONG)
    shutil.copy(no_knee, films / "chest.jpg")
    for number, crop in enumerate(crops * 2):
        shutil.copy(crop, films / f"crop {number:02d} {crop.name}")
    for side in (30, 40):
        Image.effect_noise((side, side), 50).save(films / f"tiny{side}.png")
    return predict(films, films.parent / "out", grader).report.parent


@pytest.fixture
def report(page, out):
    page.goto((out / "report.html").as_uri())
    yield page
    assert not page.faults


@pytest.fixture
def show_measurements(page, tmp_path):
    """Opens a report of one knee, whose picture shows the film from 100, 200 to 300, 600."""

    def show(*measurements, crop_box=(100, 200, 300, 600)):
        for name in ("film", "film-0", "film-0-map"):
            Image.new("L", (64, 64)).save(tmp_path / f"{name}.jpg")
        empty = {"version": "", "readouts": [], "remark": "", "shapes": []}
        row = {"id": "knee", "key": "film", "index": 0, "file": "knee.png", "side": "", "grade": 0, "size": [400, 800]}
        row |= {"crop_box": crop_box, "measurements": [empty | it for it in measurements]}
        data = report_data([row]) | {"pictures": "."}
        (tmp_path / "report.html").write_bytes(results_page("report.html", None, data, {"has_table": True}))
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_selector("#stage img")

    yield show
    assert not page.faults


def shape(kind, part, bounds, *points):
    packed = b64encode(bytes(byte for point in points for byte in point)).decode()
    return {"kind": kind, "part": part, "bounds": bounds, "packed": packed}


def files(page):
    return page.locator("#rows td:first-child").all_inner_texts()


def test_the_summary_has_prevalence_date_and_one_line_for_each_reason(report, out):
    p_oa = fmean(float(row["p_oa"]) for row in read_rows(out / "predictions.csv") if row["p_oa"])
    assert report.inner_text("#prevalence b") == f"{round(100 * p_oa)}\u00a0%"
    assert "unchecked" in report.inner_text("#prevalence")
    report.click("#prevalence")
    assert all(words in report.inner_text(".summary") for words in ("OAI readers", "siamgap cohort"))
    assert (date.today() - date.fromisoformat(report.inner_text("time"))).days in (0, 1)
    assert report.locator(".reasons b").all_inner_texts() == ["2", "1"]
    report.click("[data-show=refused]")
    assert report.locator("#rows .chip").all_inner_texts() == ["no knee", "too small", "too small"]
    expect(report.locator("#stage img")).to_be_visible()


def test_the_knee_is_large_and_shown_once_and_boxes_are_labelled(report, out):
    report.set_viewport_size({"width": 1280, "height": 800})
    rows = read_rows(out / "predictions.csv")[:2]
    expect(report.locator("#inset .box")).to_have_text([f"{row['side']} KL-{row['grade']}" for row in rows])
    expect(report.locator("#verdict")).to_contain_text(f"The model gives KL-{rows[0]['grade']}")
    for part in ("#legend", "#stage", "#verdict", "#answer", "#measurements"):
        expect(report.locator(part)).to_be_in_viewport(ratio=0.99)
    assert report.locator("#stage img").bounding_box() == pytest.approx(report.locator("#stage").bounding_box(), abs=1)
    usual = report.locator("#stage img").bounding_box()["width"]
    report.click("#enlarge")
    enlarged = report.locator("#stage img").bounding_box()["width"]
    assert report.locator("#probabilities .bar > div").first.bounding_box()["width"] > 100
    report.click("#zoom-in")
    assert 520 < usual < enlarged == pytest.approx(report.locator("#stage img").bounding_box()["width"] / 1.5)
    report.keyboard.press("Escape")
    report.fill("#search", "crop")
    expect(report.locator("#detail img")).to_have_count(1)
    expect(report.locator("#film-view")).to_be_hidden()
    report.fill("#search", "tiny")
    report.click("#enlarge")
    expect(report.get_by_role("button", name="Close")).to_be_visible()


@pytest.mark.parametrize("width", [1400, 1000, 900, 600])
def test_names_are_whole_and_the_chosen_knee_is_on_screen(report, width):
    report.set_viewport_size({"width": width, "height": 700})
    assert files(report)[0] == LONG
    assert report.locator("td:first-child, html").evaluate_all(NOTHING_OVERFLOWS)
    assert all(report.locator(f"#rows td:nth-child({at})").first.is_visible() for at in (4, 5))
    report.locator("#rows tr").nth(19).click()
    expect(report.locator("#stage")).to_be_in_viewport(ratio=0.95)
    for _ in range(19 if width > 760 else 0):
        report.keyboard.press("ArrowUp")
        expect(report.locator(CHOSEN)).to_be_in_viewport(ratio=0.95)


def test_search_and_filters(report, out):
    for words in ("müller ", " MULLER", "mu\u0308ller"):
        report.fill("#search", words)
        assert files(report) == [LONG, LONG]
    report.fill("#search", "")
    report.select_option("#side", "L")
    report.select_option("#grade", "oa")
    rows = [row for row in read_rows(out / "predictions.csv") if row["side"] == "L" and row["grade"] >= "2"]
    assert rows and files(report) == [row["file"].partition("/films/")[2] for row in rows]


def test_sorting_keeps_the_knee_and_no_control_keeps_a_key(report):
    report.fill("#search", "crop")
    report.keyboard.press("ArrowDown")
    chosen = report.inner_text("#name")
    report.keyboard.press("g")
    report.wait_for_selector("#stage[data-state=knee]")
    report.focus("#search")
    for key in ("Escape", "2"):
        report.keyboard.press(key)
    assert report.input_value("#search") == "crop"
    report.click("[data-sort=p_oa]")
    expect(report.locator(CHOSEN)).to_be_in_viewport(ratio=0.95)
    report.keyboard.press("Space")
    assert report.get_attribute("th[aria-sort]", "aria-sort") == "ascending"
    assert report.inner_text("#name") == chosen


def test_reload_and_back_keep_the_place(report):
    report.fill("#search", "crop 1")
    report.click("[data-sort=p_oa]")
    report.locator("#rows tr").nth(3).click()
    report.uncheck("#map")
    listed, chosen = files(report), report.inner_text("#name")
    report.click("[data-show=refused]")
    for move in (report.go_back, report.reload, lambda: (report.goto("about:blank"), report.go_back())):
        move()
        expect(report.locator("#name")).to_have_text(chosen)
        assert files(report) == listed and report.input_value("#search") == "crop 1" and not report.is_checked("#map")
        assert report.inner_text("[aria-pressed=true]") == "All"


def test_no_picture_stands_under_the_next_films_name(report):
    expect(report.locator("#detail img")).to_have_count(2)
    report.route("**/*.jpg", lambda route: None)  # the next pictures never arrive
    report.locator("#rows tr").nth(5).click()
    expect(report.locator("#name")).to_contain_text(files(report)[5])
    expect(report.locator("#stage")).to_have_text("Loading…")
    assert not report.locator("#detail img").count()


def test_print_has_every_row_the_bars_the_reasons_and_the_filter(report, out):
    report.emulate_media(media="print")
    expect(report.locator("#rows tr")).to_have_count(25)
    expect(report.locator(".summary .bar i").first).to_have_css("print-color-adjust", "exact")
    expect(report.locator(".reasons")).to_be_visible()
    assert all(row["reason"] in report.inner_text("#rows") for row in read_rows(out / "predictions.csv"))
    report.emulate_media(media="screen")
    expect(report.locator("#rows tr")).to_have_count(20)
    report.click("[data-show=refused]")
    report.fill("#search", "tiny")
    report.emulate_media(media="print")
    expect(report.locator("#filter-words")).to_have_text("Filter: Refused; File contains “tiny”")


def test_added_rows_leave_the_chosen_knee_as_it_is(page, show_measurements):
    show_measurements()
    page.keyboard.press("+")
    sheet = page.query_selector("#stage .sheet")
    page.evaluate(ADD_A_LONG_FILM)
    assert files(page) == ["knee.png", "leg.png"]
    assert sheet.is_visible() and "scale(1.5)" in sheet.get_attribute("style")
    page.keyboard.press("ArrowDown")
    label, box = (page.locator(it).bounding_box() for it in ("#inset .box b", "#inset .box"))
    assert label["y"] + label["height"] <= box["y"] + 0.5


def test_measurements_are_told_as_text(page, show_measurements):
    angle = {"title": "Angle", "version": "2+ab", "readouts": [["", "3°"], [MARKUP, MARKUP]], "remark": MARKUP}
    show_measurements(angle, {"title": MARKUP})
    told = [list(filter(None, it.split("\n"))) for it in page.locator(".measurement").all_inner_texts()]
    assert told == [["Angle", "3°", f"{MARKUP} {MARKUP}", MARKUP], [MARKUP]]
    expect(page.get_by_title("Version")).to_have_attribute("title", "Version 2+ab")
    assert page.is_hidden("#shapes-switch")


def test_the_shapes_of_all_measurements_are_drawn_and_hidden_together(page, show_measurements):
    line = shape("line", "axis", [150, 300, 250, 500], (0, 0), (255, 0), (255, 255))
    closed = shape("caliper", MARKUP, [200, 500, 200, 500], (0, 0), (0, 0))
    level = shape("caliper", "width", [120, 240, 280, 240], (0, 0), (255, 0))
    show_measurements({"title": "Angle", "shapes": [line]}, {"title": "Gaps", "shapes": [closed, level]})
    paths = page.locator("#stage .line, #stage .caliper")
    boxes = paths.evaluate_all("(it) => it.map((path) => path.getBBox()).map((b) => [b.x, b.y, b.width, b.height])")
    assert boxes == [pytest.approx(it, abs=0.5) for it in ([25, 25, 50, 50], [48.7, 75, 2.6, 0], [10, 8.7, 80, 2.6])]
    assert paths.first.evaluate("(path) => path.getTotalLength()") == pytest.approx(100)  # it is not closed
    expect(page.locator("#stage b")).to_have_text([MARKUP, "width"])
    expect(page.locator("#stage .faint.caliper")).to_have_count(2)
    page.get_by_text("Gaps").hover()
    expect(page.locator("#stage .faint:not(.halo)")).to_have_class(["line faint"])
    page.keyboard.press("j")
    assert not any(it.is_visible() for it in page.locator("#stage path, #stage b").all())
    page.get_by_label("Measurements (J)").check()
    expect(paths.first).to_be_visible()


def test_a_picture_without_a_place_on_the_film_gets_no_shapes(page, show_measurements):
    line = shape("line", "", [150, 300, 250, 500], (0, 0), (255, 255))
    show_measurements({"title": "Angle", "shapes": [line]}, crop_box=None)
    assert not page.locator("#stage path").count()

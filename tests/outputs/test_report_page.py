"""The report's page as people use it, in Chromium."""

import shutil
from datetime import date
from statistics import fmean

import pytest
from PIL import Image
from playwright.sync_api import expect

from monai_siamgap import predict
from tests.support import read_rows, two_knees

pytestmark = pytest.mark.slow
LONG = "Patient_0042_Mu\u0308ller/2024-02-29 baseline visit/SERIES_0001/IM0001.png"
CHOSEN = "#rows [aria-selected=true]"


@pytest.fixture(scope="module")
def out(grader, data, crops, whole_film, tmp_path_factory):
    films = tmp_path_factory.mktemp("report") / "films"
    (films / LONG).parent.mkdir(parents=True)
    Image.fromarray(two_knees(whole_film)).save(films / LONG)
    shutil.copy(min((data / "views/other-parts").iterdir()), films / "chest.jpg")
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


def files(page):
    return page.locator("#rows td:first-child").all_inner_texts()


def test_the_summary_has_prevalence_date_and_one_line_for_each_reason(report, out):
    p_oa = fmean(float(row["p_oa"]) for row in read_rows(out / "predictions.csv") if row["p_oa"])
    assert report.inner_text("#prevalence b") == f"{round(100 * p_oa)}\u00a0%"
    assert all(words in report.inner_text("#prevalence") for words in ("OAI readers", "unchecked", "siamgap cohort"))
    assert (date.today() - date.fromisoformat(report.inner_text("time"))).days in (0, 1)
    assert report.locator(".reasons b").all_inner_texts() == ["2", "1"]
    report.click("[data-show=refused]")
    assert report.locator("#rows .chip").all_inner_texts() == ["no knee", "too small", "too small"]
    expect(report.locator("#stage img")).to_be_visible()


def test_the_knee_is_large_and_shown_once_and_boxes_are_labelled(report, out):
    rows = read_rows(out / "predictions.csv")[:2]
    expect(report.locator("#inset .box")).to_have_text([f"{row['side']} KL-{row['grade']}" for row in rows])
    expect(report.locator("#legend")).to_be_visible()
    usual = report.locator("#stage img").bounding_box()["width"]
    report.click("#enlarge")
    enlarged = report.locator("#stage img").bounding_box()["width"]
    report.click("#zoom-in")
    assert 450 < usual < enlarged == pytest.approx(report.locator("#stage img").bounding_box()["width"] / 1.5)
    report.keyboard.press("Escape")
    report.fill("#search", "crop")
    expect(report.locator("#detail img")).to_have_count(1)
    expect(report.locator("#film-view")).to_be_hidden()


@pytest.mark.parametrize("width", [1400, 1000, 900, 600])
def test_names_are_whole_and_the_chosen_knee_is_on_screen(report, width):
    report.set_viewport_size({"width": width, "height": 700})
    assert files(report)[0] == LONG
    assert report.evaluate("all('td:first-child, html').every((it) => it.scrollWidth <= it.clientWidth)")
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
    assert report.evaluate("select(5), all('#detail img').length") == 0


def test_print_has_every_row_and_the_bars(report):
    report.emulate_media(media="print")
    expect(report.locator("#rows tr")).to_have_count(25)
    expect(report.locator(".summary .bar i").first).to_have_css("print-color-adjust", "exact")
    report.emulate_media(media="screen")
    expect(report.locator("#rows tr")).to_have_count(20)

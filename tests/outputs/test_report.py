import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw

from monai_siamgap import Grader, predict
from monai_siamgap.outputs.report import report_data
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.results.pictures import silhouette
from tests.inference.support import with_a_missing_knee
from tests.support import dicom, grey, save

NAME = "<img src=x onerror=\"document.title='run'\"> & {{ 7 * 7 }}.png"


def column(page, number):
    return page.locator(f"#rows td:nth-child({number})").all_inner_texts()


@pytest.mark.slow
def test_the_report_works_offline(page, run, phantoms, tmp_path):
    films = shutil.copytree(phantoms / "test", tmp_path / "films")
    next(films.glob("0/*")).rename(films / NAME)
    (films / "note.png").write_text("no picture")
    (films / "AUTORUN.INF").write_text("[autorun]")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    summary = predict(films, tmp_path / "out", grader := Grader(run, locate=False))
    page.goto(summary.report.as_uri())

    page.click(".counts b")
    text = page.inner_text("body")
    assert all(words in text for words in ("Research use only", grader.bundle.version, "not a readable image", NAME))
    assert "1 other file, not an image" in text
    assert page.title() == "Knee grades"
    assert page.locator("#probabilities .bar").count() == 5
    assert page.get_attribute("#stage img", "src").endswith("-map.jpg")
    page.uncheck("#map")
    assert not page.get_attribute("#stage img", "src").endswith("-map.jpg")

    for order in (1, -1):
        page.click("[data-sort=p_oa]")
        shown = [int(cell.strip("<> %")) for cell in column(page, 5) if cell]
        assert shown == sorted(shown)[::order]
    page.click("[data-show=refused]")
    assert column(page, 1) == ["note.png"]
    assert "not a readable image" in page.inner_text("#detail")
    page.click("[data-show=uncertain]")
    assert set(column(page, 6)) == {"second look"}  # a model of a few steps is sure of nothing
    assert all(url.startswith("file:") for url in requests)
    assert not page.faults


def test_text_burnt_into_a_films_margin_cannot_be_read(grader, whole_film, tmp_path):
    film = Image.open(whole_film).convert("L")
    pen = ImageDraw.Draw(film)
    pen.rectangle((0, 0, film.width, 70), fill=0)
    pen.text((20, 20), "DOE^JANE 1950-01-01", fill=255, font_size=24)
    film.save(tmp_path / "film.png")
    predict(tmp_path / "film.png", tmp_path / "out", grader)
    shown = Image.open(min(tmp_path.glob("out/report_files/*"), key=lambda path: len(path.name)))
    assert np.abs(np.diff(np.asarray(shown, float)[:35])).max() < 12


@pytest.mark.parametrize("letters", [14, 40, 80])
def test_only_the_joints_band_of_a_square_image_is_sharp(crops, tmp_path, letters):
    film = Image.open(crops[0]).convert("L").resize((299, 299))
    pen = ImageDraw.Draw(film)
    for top, bottom in ((0, 90), (236, 299)):
        pen.rectangle((0, top, 200, bottom), fill=0)  # all across, it would be cut off as a plain border
        pen.text((8, top - letters // 8), "DOE JANE", fill=255, font_size=letters)
    film.save(tmp_path / "film.png")
    predict(tmp_path / "film.png", tmp_path / "out", Grader(locate=False))
    pictures = sorted(tmp_path.glob("out/report_files/*"))
    assert len(pictures) == 3
    for path in pictures:
        shown = np.asarray(Image.open(path).convert("L"), float)
        for margin in (shown[:96], shown[232:]):
            assert max(np.abs(np.diff(margin, axis=axis)).max() for axis in (0, 1)) < 12
        if "map" not in path.name:
            assert np.corrcoef(shown[99:227].flat, np.asarray(film)[99:227].flat)[0, 1] > 0.99


@pytest.mark.slow
def test_a_knee_without_a_box_and_unwritten_results_are_shown(page, grader, crops, tmp_path, monkeypatch):
    film = save(dicom(grey(crops[0]), SeriesInstanceUID=None), tmp_path / "knee.dcm")
    page.goto(predict(film, tmp_path / "out", with_a_missing_knee(grader, monkeypatch), dicom=True).report.as_uri())
    assert column(page, 6) == ["not found", "incomplete"]
    page.wait_for_selector("#stage[data-state=map]")  # it opens on the first knee with a grade
    assert all(words in page.inner_text("#detail") for words in ("no SeriesInstanceUID", "can still be read"))
    page.keyboard.press("ArrowUp")
    assert "it was not found" in page.inner_text("#detail")
    page.wait_for_selector("#stage[data-state=film]")
    assert page.locator("#stage .box").count() == 1 and not page.locator(".box.chosen").count()
    assert not page.faults


def test_words_that_knees_share_are_stored_once():
    def row(width, remark):
        measured = {"title": "Width", "version": "1", "readouts": [("medial", width)], "remark": remark, "shapes": []}
        return {"measurements": [measured]}

    text = json.dumps(report_data([row("4 mm", "Magnified."), row("5 mm", "Magnified."), row("6 mm", "Corrected.")]))
    assert [text.count(it) for it in ("Magnified.", "Corrected.", "4 mm", "5 mm", "6 mm")] == [1] * 5


@pytest.mark.parametrize("letters", [14, 40])
def test_a_silhouette_keeps_a_leg_and_loses_letters(letters):
    film = Image.new("L", (320, 320))
    pen = ImageDraw.Draw(film)
    pen.rectangle((120, 160, 200, 320), fill=200)
    pen.text((8, 8), "DOE JANE", fill=255, font_size=letters)
    shown = np.asarray(silhouette(film))
    assert shown[:120].max() < 40
    assert shown[250, [80, 160, 240]].tolist() == pytest.approx([0, 200, 0], abs=10)


@pytest.mark.parametrize(("grade", "p", "marked"), [(1, 0.699, 1), (1, 0.7, 0), (0, 0.4, 1), (None, None, 0)])
def test_a_grade_under_70_percent_gets_a_second_look(grade, p, marked):
    assert KneeRecord(grade=grade, probabilities={grade: p} if p else {}).second_look == marked

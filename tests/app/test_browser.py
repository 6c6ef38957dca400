import pytest
from playwright.sync_api import expect

from monai_siamgap.app.session import ReviewSession
from monai_siamgap.labels.readings import read_readings
from tests.app.conftest import row_of, rows_of
from tests.support import read_rows

pytestmark = pytest.mark.slow
MEAN_GREY = """(canvas) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return data.reduce((sum, value, at) => sum + (at % 4 ? 0 : value), 0) / (data.length / 4);
}"""


def press(page, key, then):
    page.wait_for_selector("#stage.seen canvas")
    page.keyboard.press(key)
    expect(page.locator("#detail")).to_contain_text(then, use_inner_text=True)


def test_a_sample_is_read_by_keys(page, out, serve):
    page.goto(serve(session := ReviewSession(out, "Ann", 4)))
    expect(page.locator("#answer")).to_be_hidden()
    press(page, "2", "Saved KL-2 for Knee 1")
    press(page, "p", "Saved replaced for Knee 2")
    page.reload()
    expect(page.locator("#name")).to_have_text("Knee 3")
    press(page, "u", "Undone: “replaced” for Knee 2")
    expect(page.locator("#name")).to_have_text("Knee 2")
    held = []
    page.route("**/side/L", lambda route: held.append(route))
    page.wait_for_selector("#stage.seen canvas")
    page.keyboard.type("l0")  # the grade comes while the side is being saved
    while not held:
        page.wait_for_timeout(10)
    held[0].continue_()
    expect(page.locator("#status")).to_have_text("Saved KL-0 for Knee 2.")
    press(page, "ArrowDown", "Knee 4")
    press(page, "x", "Saved unreadable for Knee 4")
    expect(page.locator("#name")).to_have_text("Knee 3")
    press(page, "4", "Saved KL-4 for Knee 3")
    expect(page.locator("#progress")).to_contain_text("4 of 4")
    items = [session.item(rows_of(session)[at]["id"]) for at in (0, 1, 3, 2)]
    wanted = zip(items, ["2", "0", "unreadable", "4"], ["", "L", "", ""], strict=True)
    assert [(it.film, it.knee, it.verdict, it.side, it.sampled) for it in read_readings(out)] == [
        (item.film.digest, item.name, verdict, side, "1") for item, verdict, side in wanted
    ]
    press(page, "0", "Not saved: you have just given KL-4")
    page.keyboard.press("a")
    expect(page.locator("dialog:modal")).to_contain_text("is final")
    press(page, "Enter", items[-1].film.file)
    press(page, "ArrowUp", "Knee 2")
    press(page, "ArrowDown", items[-1].film.file)
    press(page, "1", "is final")
    assert not page.faults


def test_a_second_tap_does_not_grade_the_next_knee(page, out, serve):
    page.clock.install()
    page.goto(serve(ReviewSession(out, "Ann", 3)))
    page.wait_for_selector("#stage.seen")
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    press(page, "2", "Saved KL-2 for Knee 1")
    expect(page.locator("#stage canvas")).to_be_visible()
    page.keyboard.press("2")
    expect(page.locator("#status")).to_contain_text("only just appeared")
    assert len(read_readings(out)) == 1 and not page.faults


def test_the_queue_and_a_drawn_box(page, out, serve):
    page.goto(serve(ReviewSession(out, "Ann")))
    rows = read_rows(out / "predictions.csv")
    queue = [row["file"][6:] for row in rows if row["second_look"] == "1" or row["reason_code"] == "no_knee"]
    assert page.locator("#rows td:first-child").all_inner_texts() == queue
    page.get_by_text("chest.jpg", exact=True).click()
    film = page.wait_for_selector("#stage[data-state=film] canvas").bounding_box()
    page.keyboard.press("b")
    page.mouse.move(film["x"] + film["width"] / 4, film["y"] + film["height"] / 4)
    page.mouse.down()
    page.mouse.move(film["x"] + film["width"] * 3 / 4, film["y"] + film["height"] * 3 / 4)
    page.mouse.up()
    expect(page.locator("#probabilities .bar")).to_have_count(5, timeout=60_000)
    press(page, "3", "Saved KL-3 for chest.jpg")
    (reading,) = read_readings(out)
    assert list(map(int, reading.box.split())) == pytest.approx([105, 128, 315, 384], abs=2)  # of 420 × 512
    assert sum(map(float, reading.probabilities.split())) == pytest.approx(1, abs=1e-4)
    page.reload()
    expect(page.locator("#rows tr", has_text="drawn box")).to_contain_text("you: KL-3")
    assert not page.faults


def test_the_knee_has_the_films_resolution_and_a_window(page, out, serve):
    row = row_of(session := ReviewSession(out, "Ann"), "both.dcm")
    page.goto(f"{serve(session)}/#show=all&row={row['id']}")
    canvas = page.locator("#stage canvas")
    assert canvas.evaluate("(it) => [it.width, it.height]") == [row["x1"] - row["x0"], row["y1"] - row["y0"]]
    usual = canvas.evaluate(MEAN_GREY)
    page.keyboard.press("i")
    assert canvas.evaluate(MEAN_GREY) == pytest.approx(255 - usual)
    page.click("#fit")
    page.fill("#level", "40")
    assert canvas.evaluate(MEAN_GREY) == pytest.approx(usual - 0.2 * 255, abs=6)
    page.check("#map")
    expect(page.locator("#stage[data-state=map] img")).to_be_visible()
    assert not page.faults


def test_nothing_moves_on_without_its_film_or_its_server(page, out, serve):
    (out.parent / "films/crop0.png").unlink()
    page.goto(f"{serve(ReviewSession(out, 'Ann'))}/#show=all&search=crop")
    expect(page.locator("#stage")).to_contain_text("moved, deleted or changed")
    page.keyboard.press("1")
    expect(page.locator("#status")).to_contain_text("Not saved")
    page.keyboard.press("ArrowDown")
    page.route("**/reading", lambda route: route.abort())
    press(page, "1", "does not answer")
    assert "crop1.png" in page.inner_text("#name") and not read_readings(out)
    assert not page.faults

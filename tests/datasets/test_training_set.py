import numpy as np
import pytest
from PIL import Image

from monai_siamgap.cli import main
from monai_siamgap.transforms import StandardizeCrop
from tests.study.made_up import MadeUp, knee, refused
from tests.support import grey, read_rows


@pytest.mark.slow
@pytest.mark.parametrize("labels", ["results", "results/readings.csv"])
def test_prepare_takes_readings_of_renamed_films_with_their_sides_and_drawn_boxes(tmp_path, crops, labels):
    (made := MadeUp(tmp_path)).films.mkdir()
    for number, crop in enumerate(crops):
        film = Image.new("L", (700, 400)) if number == 0 else Image.new("L", (299, 299))
        film.paste(Image.open(crop).convert("L"), (350, 50) if number == 0 else (0, 0))
        film.save(made.films / (name := f"900000{number}.png"))
        made.add(name, refused("no_knee") if number == 0 else knee("R", 0, size=299))
        if 0 < number < 9:
            made.read(name, "replaced" if number == 8 else number % 2, side="L" if number == 1 else "")
    made.read("9000000.png", 4, "drawn-0", box="350 50 649 349")
    (made.films / "9000001.png").rename(made.films / "renamed.png")
    output = tmp_path / "dataset"
    assert main(["prepare", str(made.films), "--labels", str(tmp_path / labels), "--output", str(output)]) == 3
    rows = read_rows(output / "labels.csv")
    assert [(it["patient"], it["grade"], it["side"]) for it in rows[:3]] == [
        ("9000000", "4", ""),
        ("9000001", "1", "L"),
        ("9000002", "0", "R"),
    ]
    assert len(rows) == 8
    assert [it["why"] for it in read_rows(output / "unmatched.csv")] == ["the readers call the knee replaced"]
    expected = np.asarray(StandardizeCrop()(grey(crops[0])[None].astype(np.float32)))[0]
    assert np.abs(grey(output / rows[0]["file"]) - expected.astype(float)).max() <= 1


@pytest.mark.slow
def test_prepare_gives_no_doubtful_side_and_keeps_a_box_beside_a_replaced_knee(tmp_path, crops):
    (made := MadeUp(tmp_path)).films.mkdir()
    for name, crop in (("pair.png", crops[0]), ("missed.png", crops[-1])):
        Image.open(crop).save(made.films / name)
    made.add("pair.png", knee("R", 0), knee("L", 0, left=150))
    made.read("pair.png", 0, side="L")
    made.read("pair.png", 1, "1")
    made.add("missed.png", refused("no_knee"))
    made.read("missed.png", 3, "drawn-0", sampled=False, side="R", box="0 0 200 200")
    made.read("missed.png", "replaced", side="L")
    assert main(["prepare", str(made.films), "--labels", str(made.results), "--output", str(tmp_path / "out")]) == 3
    rows = read_rows(tmp_path / "out/labels.csv")
    assert sorted((it["grade"], it["side"]) for it in rows) == [("0", ""), ("1", ""), ("3", "R")]

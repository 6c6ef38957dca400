"""The joint space in the journal, and on the film."""

import json

import numpy as np
from monai_siamgap.outputs.outlines import outline_note
from monai_siamgap.results.format_1 import upgrade_entry
from PIL import Image

from monai_siamgap import predict
from monai_siamgap.app.session import ReviewSession
from monai_siamgap.measurements.joint_space import JSW_COLUMNS
from monai_siamgap.outputs.drawing import film_joint_space
from monai_siamgap.prediction.predicting import merge
from monai_siamgap.records.boxes import Box
from monai_siamgap.results.journal import read_journal
from monai_siamgap.results.layout import JOURNAL
from monai_siamgap.study.summarizing import summarize
from tests.app.conftest import rows_of
from tests.inference.support import planted_reading
from tests.support import dicom, read_rows


def test_a_knee_takes_under_400_bytes_of_the_journal(tmp_path):
    film = dicom(np.eye(2400, dtype=np.uint8), PixelSpacing=[0.1, 0.1])
    note = outline_note(planted_reading(film, tmp_path, Box(1000.123, 1100.456, 2000.789, 2100.987)))
    assert len(note["outlines"][0]["calipers"]) == 8 and note["spacing_source"] == "PixelSpacing"
    assert len(json.dumps(note["outlines"])) < 400


def test_the_mask_lies_on_the_films_pixels_also_where_the_box_does_not(tmp_path):
    reading = planted_reading(dicom(np.eye(700, dtype=np.uint8)), tmp_path, Box(-30, 20, 568, 917))
    expected = np.kron(reading.findings[0].joint_space.numpy(), np.ones((3, 2), bool))[:680, 30:]
    assert (film_joint_space(reading) != np.pad(expected, ((20, 0), (0, 132)))).sum() <= 6  # rounded corners


def test_rows_of_release_0_1_have_empty_widths():
    (row,) = upgrade_entry({"rows": [{"reason": "", "grade": 2, "p_kl2": 0.8}]}, 0)["rows"]
    assert [row[name] for name in JSW_COLUMNS] == [None] * 4


def test_a_journal_without_widths_still_opens(grader, crops, tmp_path):
    Image.open(crops[0]).save(film := tmp_path / "knee.png")
    predict(film, out := tmp_path / "out", grader)
    request, entry = read_journal(out)
    del entry["outlines"]
    entry["rows"] = [{name: cell for name, cell in entry["rows"][0].items() if name not in JSW_COLUMNS}]
    (out / JOURNAL).write_text(f"{json.dumps(request)}\n{json.dumps(entry)}\n")
    (out / "predictions.csv").unlink()
    summarize(out, tmp_path / "study")
    for table in (predict(film, out, grader).table, merge([out], tmp_path / "all").table, tmp_path / "study/knees.csv"):
        assert [(row["status"], row["jsw_medial_pct"]) for row in read_rows(table)] == [("graded", "")]
    assert "outline" not in rows_of(ReviewSession(out, "Ann"))[0]

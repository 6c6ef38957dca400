"""The joint space in the journal, and on the film."""

import json
import shutil

import numpy as np

from monai_siamgap import predict
from monai_siamgap.app.session import ReviewSession
from monai_siamgap.measurements.joint_space import JointSpaceWidth
from monai_siamgap.outputs.drawing import film_mask
from monai_siamgap.prediction.predicting import merge
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.records.rows import KNEE_COLUMNS, measured_cells
from monai_siamgap.results.journal import film_line, parse_film
from monai_siamgap.results.migration import upgrade_film
from monai_siamgap.study.summarizing import summarize
from tests.app.conftest import rows_of
from tests.inference.support import edited_bundle, planted_reading, without_measurements
from tests.support import dicom, read_rows


def test_a_knees_shapes_take_under_650_bytes_of_the_journal(tmp_path):
    film = dicom(np.eye(2400, dtype=np.uint8), PixelSpacing=[0.1, 0.1])
    (knee,) = planted_reading(film, tmp_path, Box(1000.123, 1100.456, 2000.789, 2100.987)).findings
    line = film_line(FilmRecord(file="knee", knees=(knee.record,)))
    stored = parse_film(line).knees[0].measurements["joint_space"]
    assert stored == knee.measurements["joint_space"] and stored.mask is None
    assert [it.kind for it in stored.shapes] == ["outline", "caliper", "caliper"]
    assert stored.values["spacing_source"] == "PixelSpacing"
    assert len(json.dumps(json.loads(line)["knees"][0]["measurements"]["joint_space"]["shapes"], separators=",:")) < 650


def test_the_mask_lies_on_the_films_pixels_also_where_the_box_does_not(tmp_path):
    result = planted_reading(dicom(np.eye(700, dtype=np.uint8)), tmp_path, Box(-30, 20, 568, 917))
    expected = np.kron(result.findings[0].joint_space.numpy(), np.ones((3, 2), bool))[:680, 30:]
    assert (film_mask(result, "joint_space") != np.pad(expected, ((20, 0), (0, 132)))).sum() <= 6  # rounded corners


def test_rows_of_release_0_1_have_empty_widths():
    row = dict.fromkeys(KNEE_COLUMNS) | {"reason": "", "side": "", "side_source": "", "grade": 2, "p_kl2": 0.8}
    (knee,) = upgrade_film({"rows": [row], "stamp": []}, 0).knees
    assert list(measured_cells(knee, [JointSpaceWidth.info]).values()) == [None] * 4


def test_a_folder_without_widths_goes_on_with_its_table_in_place(grader, crops, tmp_path):
    (films := tmp_path / "films").mkdir()
    shutil.copy(crops[0], films)
    table = predict(films, out := tmp_path / "out", edited_bundle(tmp_path / "bundle", without_measurements)).table
    (before,) = read_rows(table)
    assert "jsw_medial_pct" not in before
    summarize(out, tmp_path / "early")

    shutil.copy(crops[2], films)
    predict(films, out, grader)
    assert before.items() < read_rows(table)[0].items()
    summarize(out, tmp_path / "study")
    for path in (table, merge([out], tmp_path / "all").table, tmp_path / "study/knees.csv"):
        found = [(row["status"], bool(row["jsw_medial_pct"])) for row in read_rows(path)]
        assert found == [("graded", False), ("graded", True)]
    rows = sorted(rows_of(ReviewSession(out, "Ann")), key=lambda row: row["file"])
    assert [len(row["measurements"][0]["shapes"]) for row in rows] == [0, 3]

"""The journal gives back what it was given."""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from monai_siamgap import UserError, predict
from monai_siamgap.errors import ReasonCode
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.records.knees import KneeRecord, SideSource
from monai_siamgap.records.measurements import Column, MeasurementInfo, MeasurementResult, Shape
from monai_siamgap.records.models import ModelInfo
from monai_siamgap.results import Request, ResultsFolder
from tests.inference.support import snapshot
from tests.results.support import without_grading

ANGLE = MeasurementInfo("angle", "Angle", (Column("angle_deg", "An angle", "deg"),))
REQUEST = Request(inputs=("key",), model=ModelInfo("0.3.0+12345678", "abcdef01", (0, 2)), measurements=(ANGLE,))
NOT_UNICODE = os.fsdecode(b"M\xfcller.webp")


def tuples_of(elements, least=0):
    return st.lists(elements, min_size=least, max_size=3).map(tuple)


words, names = st.text(max_size=8), st.text() | st.binary().map(os.fsdecode)
numbers, chances = st.floats(-1e6, 1e6), st.floats(0, 1)
boxes = st.builds(Box, numbers, numbers, numbers, numbers)
shapes = st.builds(
    Shape.through, tuples_of(st.tuples(numbers, numbers), 2), st.sampled_from(["outline", "line", "caliper"]), words
)
measured = st.builds(
    MeasurementResult,
    st.dictionaries(words, st.integers() | numbers | words | st.just("12"), max_size=3),
    tuples_of(shapes),
    words,
    st.sampled_from([None, np.ones((3, 3), bool)]),
    words,
)
found = st.builds(
    KneeRecord,
    side=st.sampled_from(["R", "L", ""]),
    side_source=st.sampled_from(SideSource),
    side_conflict=st.booleans(),
    box=st.none() | boxes,
    crop_box=st.none() | boxes,
    measurements=st.dictionaries(words, measured, max_size=2),
)
graded = st.builds(KneeRecord.graded, found, st.just(range(5)), st.tuples(*[chances] * 5))
refused = st.builds(replace, found, reason_code=st.sampled_from(ReasonCode), reason=st.text(min_size=1))
films = st.builds(
    FilmRecord,
    **dict.fromkeys(("key", "digest", "patient", "date", "image", "pixels"), words),
    marks=tuples_of(words),
    body_part=st.sampled_from(["knee", "other", ""]),
    file=names,
    base=names,
    knees=tuples_of(graded | refused, 1),
    stamp=tuples_of(st.integers(0, 2**64)),
    turns=st.integers(0, 3),
    size=st.none() | st.tuples(st.integers(1), st.integers(1)),
    is_crop=st.booleans(),
    unwritten=tuples_of(words),
)


@given(st.lists(films, max_size=2))
@example([FilmRecord(file=NOT_UNICODE, base=f"/{NOT_UNICODE}\n", knees=(KneeRecord().graded([0, 2], [1.0, 0.0]),))])
def test_records_survive_the_journal_unchanged(records):
    with tempfile.TemporaryDirectory() as name:
        with ResultsFolder.writing(folder := Path(name), REQUEST) as results:
            for record in records:
                results.add(record)
        written = snapshot(folder)
        with ResultsFolder.writing(folder, REQUEST) as results:
            assert (results.request, results.stored_films()) == (REQUEST, records)
            results.keep_only(results.stored_films())
        assert snapshot(folder) == written  # so no 1 became 1.0, which equals it


def test_a_file_whose_name_is_not_unicode_is_graded_once_and_found_again(grader, crops, tmp_path, monkeypatch):
    (tmp_path / "films").mkdir()
    file = shutil.copy(crops[0], tmp_path / "films" / NOT_UNICODE)
    assert predict(file.parent, tmp_path / "out", grader).graded == 1
    assert predict(file.parent, tmp_path / "out", without_grading(grader, monkeypatch)).graded == 1
    results = ResultsFolder(tmp_path / "out")
    assert list(map(results.find_film, results.films())) == [file]


def test_a_measurement_cannot_take_over_the_column_of_an_earlier_one(tmp_path):
    with ResultsFolder.writing(tmp_path, REQUEST):
        other = replace(REQUEST, measurements=(replace(ANGLE, name="tilt"),))
    with pytest.raises(UserError, match="differ in measurements"), ResultsFolder.writing(tmp_path, other):
        pass

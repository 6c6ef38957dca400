"""The manual's measurement is added from outside the package, with one module and one line."""

import json
import re
import sys
from contextlib import contextmanager
from dataclasses import replace

import mlflow
import pandas as pd
import pydicom
import pytest

from monai_siamgap import Bundle, Grader, UserError, predict
from monai_siamgap.measurements import Column, Measurement, MeasurementInfo, MeasurementResult
from monai_siamgap.measurements.base import Measurements
from monai_siamgap.results import ResultsFolder
from monai_siamgap.study.summarizing import summarize
from tests.support import ROOT, dicom, dicom_errors, grey, read_rows, save, train

MANUAL = (ROOT / "docs/measurements.md").read_text()
LINE = re.search(r"^  - \{_target_: band.*\n", MANUAL, re.M)[0]


def bundle_with(line, folder):
    Bundle().copy_to(folder)
    config = folder / "configs/inference.yaml"
    config.write_text(re.sub("(ConvergenceAngle.*\n)", lambda match: match[1] + line, config.read_text()))
    return folder


def add_film(folder, crop, patient, year):
    film = dicom(grey(crop), PatientID=patient, StudyDate=f"{year}0101", ImageLaterality="R", PixelSpacing=[0.32] * 2)
    return save(film, folder / f"{patient}-{year}.dcm")


@contextmanager
def without_its_code():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "band", None)
        yield


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    (folder / "band.py").write_text(re.search(r"```python\n(.*?)```", MANUAL, re.S)[1])
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield bundle_with(LINE, folder / "model")


@pytest.fixture(scope="module")
def with_band(model):
    return Grader(model, "cpu")


@pytest.fixture(scope="module")
def results(with_band, crops, tmp_path_factory):
    """Two patients at two visits."""
    folder = tmp_path_factory.mktemp("study")
    for number, crop in enumerate(crops[::2][:4]):
        add_film(folder / "films", crop, "AB"[number // 2], 2020 + number % 2)
    predict(folder / "films", folder / "results", with_band, dicom=True)
    return folder / "results"


def band_of(results):
    return [float(row["band_grey_pct"]) for row in read_rows(results / "predictions.csv")]


def test_it_is_the_last_measured_column_of_the_table(results, grader):
    rows = read_rows(results / "predictions.csv")
    assert list(rows[0])[-3:] == ["jlca_deg", "band_grey_pct", "side_conflict"]
    crops = [grader(row["file"])[0].crop for row in rows]
    assert band_of(results) == pytest.approx([it[0, 150:200].numpy().mean() / 2.55 for it in crops], abs=0.006)


def test_it_is_on_the_page(results, page):
    page.goto((results / "report.html").as_uri())
    page.wait_for_selector("#stage svg")
    text = " ".join(page.inner_text("#detail").split())
    assert f"Mean grey of the band {band_of(results)[0]:.1f} % White is 100 %." in text
    assert page.locator("#stage path.outline").count() == 2
    assert not page.faults


def test_it_is_in_a_valid_structured_report(results):
    film = ResultsFolder(results).films()[0]
    report = pydicom.dcmread(path := results / f"dicom/{film.key}-sr.dcm")
    items = [item for group in report.ContentSequence[-1].ContentSequence for item in group.ContentSequence]
    (number,) = [it for it in items if it.ConceptNameCodeSequence[0].get("CodeValue") == "BAND_GREY_PCT"]
    measured = number.MeasuredValueSequence[0]
    assert float(measured.NumericValue) == band_of(results)[0]
    assert measured.MeasurementUnitsCodeSequence[0].CodeValue == "%"
    (place,) = [it for it in number.ContentSequence if it.ValueType == "SCOORD"]
    assert place.GraphicData == pytest.approx([0, 150, 299, 150, 299, 200, 0, 200, 0, 150], abs=0.01)
    assert film.knees[0].measurements["band"].version in [it.get("TextValue") for it in items]
    assert not dicom_errors(path)


def test_a_cohort_follows_it_without_its_code(results, tmp_path):
    with without_its_code():
        summary = summarize(results, tmp_path)
    first, second, third, fourth = band_of(results)
    changes = [float(row["band_grey_pct_change"]) for row in read_rows(tmp_path / "knees.csv")]
    assert changes == pytest.approx([0, second - first, 0, fourth - third])
    assert summary["band_change"]["band_grey_pct"]["mean"]["value"] == pytest.approx(sum(changes) / 2, abs=1e-4)
    page = (tmp_path / "summary.html").read_text()
    assert "Mean grey of the band" in page and "The mean grey was taken in a band" in page


def test_it_is_in_the_signature_and_the_answer_of_the_mlflow_model(model, phantoms, crops, tmp_path):
    run = train(phantoms, tmp_path / "run", bundle=model, epochs=1)
    (logged,) = run.glob("mlartifacts/*/artifacts/model")
    loaded = mlflow.pyfunc.load_model(str(logged))
    column = loaded.metadata.get_output_schema().inputs[-2]
    assert (column.name, column.type.name) == ("band_grey_pct", "double")
    assert 0 < loaded.predict(pd.DataFrame({"file": [str(crops[0])]}))["band_grey_pct"][0] < 100


def test_a_folder_goes_on_when_it_is_added_improved_and_removed(grader, with_band, crops, tmp_path, caplog):
    improved = Grader(bundle_with(LINE.replace("}", ", top: 140}"), tmp_path / "improved"), "cpu")
    assert grader.pipeline.version == with_band.pipeline.version == improved.pipeline.version
    before = []
    for year, used in enumerate((grader, with_band, improved, grader), 2020):
        add_film(tmp_path / "films", crops[0], "A", year)
        summary = predict(tmp_path / "films", tmp_path / "results", used)
        rows = read_rows(summary.table)
        assert all(old.items() <= row.items() for old, row in zip(before, rows[:-1], strict=True))
        before = rows
    assert [bool(row["band_grey_pct"]) for row in before] == [False, True, True, False]
    assert "Band: 1 knees keep the values of another version" in caplog.text

    summarize(tmp_path / "results", tmp_path / "study")
    knees = read_rows(tmp_path / "study/knees.csv")
    versions = [it.pipeline.measurements.infos[-1].version for it in (with_band, improved)]
    assert [row["band_version"] for row in knees] == ["", *versions, ""] and len(set(versions)) == 2
    assert [row["band_grey_pct_change"] for row in knees] == ["", "0.0", "", ""]
    assert [row["jsw_medial_mm_change"] for row in knees] == ["0.0"] * 4
    cautions = json.loads((tmp_path / "study/summary.json").read_text())["cautions"]
    assert any("band has no change, because different versions" in it for it in cautions)


class Giving(Measurement):
    info = MeasurementInfo("given", "Given", (Column("number", "A number"), Column("count", "A count", kind="long")))

    def __init__(self, **values):
        self.values = values

    def __call__(self, knee, film):
        return MeasurementResult(self.values)


def test_results_are_held_to_their_declaration(grader, crops):
    (result,) = grader.read(crops[0])

    def values(**given):
        return Measurements([Giving(**given)])(result.findings[0], result.film).measurements["given"].values

    assert values(number=1.2345, count=2.0) == {"number": 1.23, "count": 2}
    assert values(number=float("nan"), count=None) == {}
    with pytest.raises(UserError, match="'nubmer', which is none of its columns"):
        values(nubmer=1)


@pytest.mark.parametrize(
    "name",
    ["grade", "patient", "side_conflict", "is_knee", "jsw_medial_mm", "jsw_medial_mm_change", "joint_space_version"],
)
def test_a_column_cannot_take_the_name_of_another_in_any_table(name):
    clashing = Giving()
    clashing.info = replace(clashing.info, columns=(Column(name, "Another"),))
    with pytest.raises(UserError, match=f"{name}' is taken"):
        Measurements([*Bundle().build("measurements"), clashing])

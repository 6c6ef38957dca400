"""What a radiologist sees of a Structured Report in OHIF."""

from dataclasses import replace
from itertools import combinations

import pytest
from pydicom.encaps import encapsulate
from pydicom.uid import JPEG2000Lossless

from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.grades import KL_NAMES
from monai_siamgap.outputs.dicom.writing import write_refusal_report
from monai_siamgap.records.measurements import Column, MeasurementInfo, MeasurementResult
from tests.inference.support import with_planted_outlines
from tests.outputs.ohif import ohif
from tests.support import dicom, dicom_errors, grey, save, two_knees

SHAPELESS = MeasurementInfo(
    "more", "More", (Column("tilt_deg", "Tilt", "deg"), Column("rim_mm", "Rim", "mm"), Column("score", "Score"))
)


def with_more_values(result):
    found = {"more": MeasurementResult({"tilt_deg": -2, "rim_mm": 0, "score": 2.5}, version="1")}
    knees = [replace(knee, measurements=knee.measurements | found) for knee in result.findings]
    return replace(result, findings=knees, measurements=(*result.measurements, SHAPELESS))


def labels_of(knee, unit, suffix):
    first = [
        f"{'Right' if knee.side == 'R' else 'Left'} knee, KL-{knee.grade} ({KL_NAMES[knee.grade]}):",
        f"Probability: {100 * knee.probabilities[knee.grade]:.2f} %",
        *(
            f"Joint space, {part}: {knee.value('joint_space', f'jsw_{part}_{suffix}'):.2f} {unit}"
            for part in ("medial", "lateral")
        ),
        f"Severity, expected grade: {knee.value('severity', 'severity'):.2f} {{unitless}}",
    ]
    second = [
        *(
            f"Fixed-place width, {part}: {knee.value('fixed_width', f'jsw_{part}_fixed_{suffix}'):.2f} {unit}"
            for part in ("medial", "lateral")
        ),
        f"Rim distance, medial: {knee.value('rim', f'rim_distance_{suffix}'):.2f} {unit}",
        f"Convergence angle, opens laterally by: {knee.value('convergence', 'jlca_deg'):.2f} deg",
    ]
    return [first, second]


def are_apart(one, other):
    return any(one[edge + 2] <= other[edge] or other[edge + 2] <= one[edge] for edge in (0, 1))


@pytest.mark.slow
def test_ohif_shows_sides_grades_widths_and_reasons(grader, whole_film, tmp_path, monkeypatch):
    with_planted_outlines(grader, monkeypatch)
    study = {"StudyInstanceUID": "1.2.3"}
    films = {
        "one": dicom(grey(whole_film), Laterality="L", **study),
        "two": dicom(two_knees(whole_film), PixelSpacing=[0.3, 0.3], **study),
        "half": dicom(two_knees(whole_film), PixelSpacing=[0.3, 0.3], **study),
        "lateral": dicom(grey(whole_film), ViewPosition="LL", **study),
        "damaged": dicom(grey(whole_film), PixelData=encapsulate([b"\0\0"]), **study),
    }
    films["damaged"].file_meta.TransferSyntaxUID, films["damaged"]["PixelData"].VR = JPEG2000Lossless, "OB"
    for number, film in enumerate(films.values(), 1):  # OHIF starts with the first
        film.SeriesNumber = number
    paths = [save(film, tmp_path / f"{name}.dcm") for name, film in films.items()]
    results = dict(zip(films, grader.read(paths), strict=True))
    results["two"] = with_more_values(results["two"])
    right, left = results["half"].findings
    refused = replace(right, grade=None, measurements={}).refused(Refusal(ReasonCode.REPLACED, "an implant; look"))
    results["half"] = replace(results["half"], findings=[refused, left])
    reports = {name: tmp_path / f"{name}-sr.dcm" for name in films}
    for name, result in results.items():
        assert write_refusal_report(result, result.header, "1", tmp_path, name).unwritten == ()
        assert dicom_errors(reports[name]) == []

    more = ["Tilt: -2.00 deg", "Rim: 0.00 mm", "Score: 2.50 {unitless}"]
    clauses = [f"{it}:" for it in results["lateral"].findings[0].reason.split("; ")]
    expected = {
        "one": labels_of(results["one"].findings[0], "%", "pct"),
        "two": [*(it for knee in results["two"].findings for it in labels_of(knee, "mm", "mm")), more, more],
        "half": [["Right knee, not graded:", "an implant:", "look:", "Grades given:  {none}"]],
        "lateral": [["Not graded:", *clauses, "Grades given:  {none}"]],
    }
    expected["half"] += labels_of(left, "mm", "mm")
    with ohif() as viewer:
        viewer.load([*paths, *reports.values()])
        for name, labels in expected.items():
            drawn = viewer.show(reports[name], labels[0][0] if name != "two" else more[0])
            assert sorted(it["lines"] for it in drawn) == sorted(labels)
            joints = [knee.box.part(0, 0.39, 1, 0.68) for knee in results[name].findings if knee.grade is not None]
            boxes = [it["box"] for it in drawn] + [viewer.on_screen(joint) for joint in joints]
            assert all(are_apart(*pair) for pair in combinations(boxes, 2))
        viewer.show(reports["damaged"], results["damaged"].findings[0].reason)
        assert all(url.startswith((viewer.url, f"blob:{viewer.url}", "data:")) for url in viewer.requests)

import json
import shutil
import subprocess

import highdicom as hd
import numpy as np
import pydicom
import pytest

from monai_siamgap import predict
from monai_siamgap.outputs.dicom.writing import write_refusal_report
from tests.support import Manual, dicom, dicom_errors, grey, needs, on_loopback_only, save

ANONYMISED = dict.fromkeys(("PatientName", "PatientID", "StudyID", "StudyDate", "StudyTime", "SpecificCharacterSet"))
JAPANESE = {"SpecificCharacterSet": ["", "ISO 2022 IR 87"], "PatientName": "Yamada^Tarou=山田^太郎"}


@pytest.mark.parametrize("tags", [{"Laterality": "R", "PatientOrientation": ["L", "F"]}, JAPANESE, ANONYMISED])
def test_results_are_valid_and_keep_the_patient(grader, crops, tmp_path, tags):
    source = dicom(grey(crops[0]), **tags)
    predict(save(source, tmp_path / "knee"), tmp_path / "out", grader, report=False, dicom=True)
    files = sorted(tmp_path.glob("out/dicom/*.dcm"))
    assert len(files) == 2
    for file in files:
        assert dicom_errors(file) == []
        result = pydicom.dcmread(file)
        assert str(result.PatientName) == str(source.get("PatientName", ""))
        assert result.StudyInstanceUID == source.StudyInstanceUID
        assert source.SOPInstanceUID in {
            it.value for it in result.iterall() if it.keyword == "ReferencedSOPInstanceUID"
        }
    again = predict(tmp_path / "out/dicom", tmp_path / "again", grader, report=False)
    assert (again.graded, again.refused) == (0, 2)


@pytest.mark.parametrize("tags", [{}, {"ViewPosition": "LL"}, {"PixelData": b"\0\0"}])
def test_a_refusal_report_is_valid_and_says_why(grader, tmp_path, tags):
    source = dicom(np.random.default_rng(0).integers(0, 255, (128, 128), np.uint8), **tags)
    (result,) = grader.read(save(source, tmp_path / "film"))
    assert write_refusal_report(result, source, "1", tmp_path, "refused").unwritten == ()
    assert dicom_errors(tmp_path / "refused-sr.dcm") == []
    texts = [it.value for it in pydicom.dcmread(tmp_path / "refused-sr.dcm").iterall() if it.keyword == "TextValue"]
    assert any(text.startswith(f"Refused: {result.findings[0].reason}.") for text in texts)


@pytest.mark.slow
def test_orthanc_stores_the_results_in_the_sources_study(study, grader, tmp_path):
    orthanc = needs(shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin"), "Orthanc")
    manual = Manual("dicom.md", tmp_path)
    manual.run("siamgap predict", status=3)
    (tmp_path / "orthanc.json").write_text(json.dumps({"DicomServerEnabled": False}))
    script = f"""
        {orthanc} orthanc.json & trap "kill $!" EXIT
        curl -s --retry 30 --retry-connrefused --retry-delay 1 --data-binary @knee.dcm http://127.0.0.1:8042/instances
        {manual.block("/instances")}
        curl -s http://127.0.0.1:8042/statistics > statistics.json
    """
    subprocess.run(on_loopback_only("bash", "-ec", script), cwd=tmp_path, check=True)
    stored = json.loads((tmp_path / "statistics.json").read_text())
    assert (stored["CountPatients"], stored["CountStudies"], stored["CountInstances"]) == (1, 1, 5)

    reports = [
        hd.sr.srread(path).content.get_planar_roi_measurement_groups()
        for path in tmp_path.glob("results/dicom/*-sr.dcm")
    ]
    for knee, row in zip(max(reports, key=len), study.expected["two"], strict=True):
        assert knee.finding_sites[0].laterality.meaning[0] == row["side"]
        assert knee.get_qualitative_evaluations()[0].value.value == f"KL{row['grade']}"
        told = {it.name.value.lower(): it.value for it in knee.get_measurements()}
        assert told == pytest.approx({name: p for name, p in row.items() if name.startswith("p_")}, abs=0.001)
        assert knee.roi.value[[0, 2]].flatten().tolist() == [row[edge] for edge in ("x0", "y0", "x1", "y1")]
        assert grader.bundle.version in str(knee[0])

"""DICOM results for sources that break the standard."""

import highdicom as hd
import pydicom
import pytest
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from monai_siamgap import predict
from monai_siamgap.outputs.dicom import writing as writer
from tests.inference.support import planted_reading, with_a_missing_knee
from tests.support import dicom, dicom_errors, grey, save

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def results(grader, crops, tmp_path):
    """Grades a film with some tags, and some more as a VR and raw bytes; gives the capture and the report."""

    def results(raw=(), valid=True, **tags):
        source = pydicom.dcmread(path := save(dicom(grey(crops[0]), Laterality="L", **tags), tmp_path / "knee.dcm"))
        for name, vr, value in raw:
            source[Tag(name)] = RawDataElement(Tag(name), vr, len(value), value, 0, False, True)
        source.save_as(path)
        summary = predict(path, tmp_path / "out", grader, report=False, dicom=True)
        assert (summary.graded, summary.unwritten) == (1, ())
        files = sorted(tmp_path.glob("out/dicom/*.dcm"))
        for file in files if valid else ():
            assert dicom_errors(file) == []
        capture, report = map(pydicom.dcmread, files)
        return capture, report

    return results


@pytest.mark.parametrize(
    ("name", "vr", "value", "expected"),
    [
        ("ExposureTimeInms", "FD", b"12.5", None),
        (0x00191010, "FD", b"0.125 ", None),
        ("PregnancyStatus", "US", b"123", None),
        ("StudyInstanceUID", "UI", b"1.2.3\\1.2.4\0", "1.2.3"),
        ("StudyDate", "DA", b"2024.02.29", "20240229"),
        ("StudyTime", "TM", b"12:30:00", "123000"),
        ("PatientBirthDate", "DA", b"00000000", ""),
        ("PatientSex", "CS", b"female", "F"),
        ("PatientSex", "CS", b"U ", ""),
        ("PatientAge", "AS", b"61", None),
        ("PatientWeight", "DS", b"heavy ", None),
        ("StudyID", "SH", b"x" * 20, ""),
        ("StudyDescription", "LO", b"knee\\left ", None),
        ("PatientID", "SH", b"4712", "4712"),
        ("OtherPatientIDsSequence", "LO", b"none", None),
    ],
)
def test_a_malformed_tag_is_mended_or_left_out(results, name, vr, value, expected):
    for result in results([(name, vr, value)]):
        assert (result[name].value if name in result else None) == expected
        assert result.PatientName == "Müller^Jürgen"


@pytest.mark.parametrize("character_set", ["ISO-IR 100", "LATIN1", "nonsense", None])
def test_a_bad_character_set_stays_and_adds_no_error_to_the_sources(results, character_set, tmp_path):
    for result in results(valid=False, SpecificCharacterSet=character_set):
        assert (result.get("SpecificCharacterSet"), result.PatientName) == (character_set, "Müller^Jürgen")
        assert set(dicom_errors(result.filename)) <= set(dicom_errors(tmp_path / "knee.dcm"))


def test_a_private_class_is_referred_to(results):
    private = "1.2.392.200036.9125.1.1.2"
    for result in results(SOPClassUID=private, Modality="CR"):
        assert {it.value for it in result.iterall() if it.keyword == "ReferencedSOPClassUID"} == {private}
        assert result.PatientID == "4711"


def test_identifiers_stay_as_the_archive_has_them(results):
    for result in results([("StudyInstanceUID", "UI", b"1.02.abc"), ("PatientID", "LO", b"7" * 70)], valid=False):
        assert (result.StudyInstanceUID, result.PatientID) == ("1.02.abc", "7" * 70)


def test_the_capture_keeps_what_is_known_of_the_pixels(results):
    tags = {"BurnedInAnnotation": "YES", "LossyImageCompression": "01"}
    tags |= {"LossyImageCompressionRatio": 10, "LossyImageCompressionMethod": "ISO_10918_1"}
    capture, _ = results(**tags)
    assert {name: capture.get(name) for name in tags} == tags


def test_a_knee_without_a_box_is_not_graded(results, grader, monkeypatch):
    with_a_missing_knee(grader, monkeypatch)
    capture, report = results()
    content = hd.sr.ComprehensiveSR.from_dataset(report).content
    (missing,) = (it for it in content.get_image_measurement_groups() if not it.finding_type)
    assert missing.get_qualitative_evaluations()[0].value.value == "NOT_GRADED"
    assert (len(content.get_planar_roi_measurement_groups()), capture.ImageLaterality) == (1, "B")


def test_a_result_that_cannot_be_built_is_reported_on_every_run(grader, crops, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(writer, "_report", lambda *_: int("Müller"))
    film = save(dicom(grey(crops[0])), tmp_path / "knee.dcm")
    for runs in (1, 2):
        summary = predict(film, tmp_path / "out", grader, report=False, dicom=True)
        assert (summary.graded, [file for file, _ in summary.unwritten]) == (1, [str(film)])
        assert caplog.text.count("no Structured Report") == runs
    assert "ller" not in caplog.text
    assert [path.name[-6:] for path in tmp_path.glob("out/dicom/*")] == ["sc.dcm"]


@pytest.mark.parametrize("missing", ["StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID"])
def test_a_source_without_a_uid_has_no_results(crops, tmp_path, missing):
    result = planted_reading(dicom(grey(crops[0])), tmp_path)
    del (header := pydicom.dcmread(result.path))[missing]
    report, (why,) = writer.write_refusal_report(result, header, "1", tmp_path, "knee")
    assert report is None and missing in why and not list(tmp_path.glob("knee*"))

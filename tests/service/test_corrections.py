import pydicom
import pytest
from pydicom import uid

from monai_siamgap import predict
from monai_siamgap.app.session import ReviewSession
from monai_siamgap.labels.readings import ReaderGrade, add_reading
from monai_siamgap.results import ResultsFolder
from monai_siamgap.service.settings import Settings
from monai_siamgap.service.store import Store
from monai_siamgap.study.loading import open_study
from tests.service.support import archive, corrected, encoded, found, health, send, settled, table, upload
from tests.support import dicom, free_port, grey, save, wait_for


def reports(results):
    return [it for it in results if it.Modality == "SR"]


def replaced_by(report):
    return [
        it for item in report.get("PredecessorDocumentsSequence", []) for it in found(item, "ReferencedSOPInstanceUID")
    ]


def transcoded(film):
    """As an archive may pass it on."""
    copy = corrected(film, InstanceAvailability="ONLINE", PatientComments="")
    copy.private_block(0x0009, "ARCHIVE", create=True).add_new(1, "LO", "touched")
    copy.compress(uid.RLELossless, generate_instance_uid=False)
    return copy


def test_each_correction_replaces_the_version_before_it(service, store, knee, caplog):
    versions = [knee]
    for tags in (
        {"PatientID": "4712"},
        {"StudyDate": "20200202"},
        {"PatientName": "Right^Name"},
        {"AccessionNumber": "A2"},
        {"ImagerPixelSpacing": [0.3, 0.3]},
        {"StudyInstanceUID": uid.generate_uid()},
    ):
        versions.append(corrected(versions[-1], **tags))
    with archive() as (pacs, results), service(send_to=pacs) as running:
        for film in versions:
            send(running.dicom_port, film)
            assert settled(running.url)["films"] == 1
        rows = table(store)
        send(running.dicom_port, *versions, *map(transcoded, versions))
        settled(running.url)
        assert upload(running.url, encoded(knee)).json()["knees"][0]["file"] == rows[0]["file"]
    assert table(store) == rows
    assert len({it.SOPInstanceUID for it in results}) == len(results) == 2 * len(versions)
    uids = [it.SOPInstanceUID for it in reports(results)]
    assert [sorted(replaced_by(it)) for it in reports(results)] == [sorted(uids[:at]) for at in range(len(uids))]
    assert caplog.text.count("still in the PACS") == len(versions) - 1
    (seen,) = open_study(ResultsFolder(store)).knees
    assert (seen.film.patient, seen.film.date, bool(rows[0]["jsw_medial_mm"])) == ("4712", "2020-02-02", True)
    assert [len(list(store.glob(it))) for it in ("films/*/*/*", "dicom/*", "report_files/*")] == [1, 2, 3]


def test_other_pixels_are_another_film_and_a_refusal_can_be_corrected(service, store, knee, crops):
    with service() as running:
        send(running.dicom_port, corrected(knee, ViewPosition="LL"), transcoded(knee))
        send(running.dicom_port, dicom(grey(crops[1]), SOPInstanceUID=knee.SOPInstanceUID))
        settled(running.url)
    assert [row["status"] for row in table(store)] == ["graded"] * 2
    assert [len(it.replaced) for it in ResultsFolder(store).films()] == [1, 0]


def test_the_wrong_patients_results_are_not_sent_after_the_correction(service, lateral, caplog):
    port = free_port()
    with service(send_to=f"ARCHIVE@127.0.0.1:{port}") as running:
        send(running.dicom_port, lateral, corrected(lateral, PatientID="4712"))
        wait_for(lambda: not health(running.url)["waiting"])
    with archive(port) as (pacs, results), service(send_to=pacs) as running:
        settled(running.url)
    assert [it.PatientID for it in results] == ["4712"]
    assert "still in the PACS" not in caplog.text


def test_a_correction_keeps_its_readings_and_its_place_in_the_sample(service, store, knee, grader, tmp_path):
    with service() as running:
        send(running.dicom_port, knee)
        settled(running.url)
        session = ReviewSession(store, "Ann", sample=1)
        session.read(session._listed[0].id, "3")
        send(running.dicom_port, corrected(knee, PatientID="4712"), corrected(knee, PatientID="4713"))
        settled(running.url)
    predict(store / "films", tmp_path / "again", grader, report=False)
    for study in (open_study(ResultsFolder(store)), open_study(ResultsFolder(tmp_path / "again"), store)):
        (seen,) = study.knees
        assert (seen.film.patient, seen.blind, study.lost_readings) == ("4713", {"Ann": "3"}, 0)
        assert [list(it.knees) for it in study.draws] == [[seen.id]]
    assert b'"verdict":"3"' in ReviewSession(store, "Ann").page().replace(b" ", b"")


@pytest.mark.parametrize("failing", ["results.folder.ResultsFolder.exchange", "service.index.Index._note"])
def test_a_correction_that_is_cut_short_is_finished_once(service, store, lateral, failing, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    with service() as running:
        send(running.dicom_port, lateral)
        settled(running.url)
        with monkeypatch.context() as patch:
            patch.setattr(f"monai_siamgap.{failing}", fail)
            assert upload(running.url, encoded(corrected(lateral, StudyDate="20200202"))).status_code == 507
        assert settled(running.url)["films"] == 1
    assert [(it.date, len(it.replaced)) for it in ResultsFolder(store).films()] == [("2020-02-02", 1)]
    assert len(list(store.glob("films/*/*/*"))) == 1


def test_predict_follows_a_file_that_was_corrected_in_place(knee, grader, tmp_path):
    def report():
        predict(file, results := tmp_path / "results", grader, report=False, dicom=True)
        return pydicom.dcmread(next(results.glob("dicom/*-sr.dcm")))

    file = save(knee, tmp_path / "film.dcm")
    first = report()
    add_reading(
        tmp_path / "results", ReaderGrade("Ann", ResultsFolder(tmp_path / "results").films()[0].digest, "0", "3")
    )
    save(corrected(knee, PatientID="4712"), file)
    second = report()
    assert (second.PatientID, replaced_by(second)) == ("4712", [first.SOPInstanceUID])
    assert second.SOPInstanceUID != first.SOPInstanceUID
    assert [it.verdicts for it in open_study(ResultsFolder(tmp_path / "results")).knees] == [{"Ann": "3"}]


def test_no_version_overtakes_an_earlier_one_and_no_result_its_correction(service, store, grader, lateral):
    right = corrected(lateral, PatientID="RIGHT")
    with Store(Settings(store), grader) as opened:
        opened.inbox.add(encoded(lateral), ".dcm", is_upload=False)
        opened.inbox.postpone(*opened.inbox.first(0), "a full GPU")
        opened.inbox.add(encoded(right), ".dcm", is_upload=True)
        opened.inbox.add(encoded(right), ".dcm", is_upload=False)
    with archive() as (pacs, results), service(send_to=pacs) as running:
        assert settled(running.url)["films"] == 1
    assert [it.PatientID for it in results] == ["RIGHT"]
    assert [it.film.patient for it in open_study(ResultsFolder(store)).knees] == ["RIGHT"]


def test_a_description_undoes_no_correction_and_a_view_can_be_mended(service, store, knee):
    right = corrected(knee, PatientID="RIGHT")
    with archive() as (pacs, results), service(send_to=pacs) as running:
        for film in (knee, right, corrected(knee, StudyDescription="Knee"), corrected(right, ViewPosition="LL")):
            send(running.dicom_port, film)
            settled(running.url)
        assert "NOT_GRADED" in found(reports(results)[-1], "CodeValue")
        send(running.dicom_port, corrected(right, ViewPosition="AP"))
        settled(running.url)
    assert [it.PatientID for it in reports(results)] == [knee.PatientID, *["RIGHT"] * 3]
    assert [row["status"] for row in table(store)] == ["graded"]

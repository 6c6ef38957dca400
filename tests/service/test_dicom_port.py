import numpy as np
import pydicom
import pytest
from pydicom import uid
from pynetdicom import AE, _config
from pynetdicom.sop_class import Verification

from tests.radiographs.formats import FORMATS
from tests.service.peers import small_pacs
from tests.service.support import (
    another,
    archive,
    encoded,
    found,
    health,
    results_for,
    send,
    settled,
    table,
    upload,
)
from tests.support import dicom, grey, probabilities, rows_by, save, wait_for


def test_each_kind_of_object_gets_what_it_is_owed_once(service, store, grader, knee, lateral, tmp_path):
    same_uid = another(lateral, SOPInstanceUID=lateral.SOPInstanceUID, PixelData=bytes(range(256)) * 16)
    same_uid.AccessionNumber = "2"  # or the two refusals would be the same report
    damaged = another(knee, PixelData=b"\0\0", SOPClassUID="1.2.3.4", BodyPartExamined="KNEE")
    chest = another(lateral, BodyPartExamined="CHEST")
    ct = another(knee, Modality="CT", SOPClassUID=uid.CTImageStorage)
    document = another(lateral, Modality="OT", SOPClassUID=uid.EncapsulatedPDFStorage)
    del document.Rows, document.PixelData
    transcoded = another(knee, SOPInstanceUID=knee.SOPInstanceUID)
    transcoded.compress(uid.RLELossless, generate_instance_uid=False)
    films = [knee, knee, transcoded, lateral, same_uid, damaged, chest, ct, document]

    with archive() as (pacs, results), service(send_to=pacs) as running:
        for group in (films[:3], films[3:5], films[5:]):  # a film waits for others of its UID, and may be overtaken
            assert send(running.dicom_port, *group) == [0] * len(group)
            settled(running.url)
        assert settled(running.url)["films"] == 4
        anonymised = another(results_for(knee, results)["OT"], ManufacturerModelName="", Manufacturer="")
        assert set(send(running.dicom_port, *results, anonymised, knee, lateral)) == {0}
        assert settled(running.url)["films"] == 4

    rows = table(store)
    assert [row["reason_code"] for row in rows] == ["", "view", "view", "damaged"]
    assert {store / row["file"] for row in rows} == {it for it in store.glob("films/**/*") if it.is_file()}
    expected = rows_by(grader, save(knee, tmp_path / "knee.dcm"))
    assert probabilities(rows[:1]) == pytest.approx(probabilities(expected), abs=0.001)
    assert rows[0]["side_source"] == expected[0]["side_source"]
    assert len(results) == len({it.SOPInstanceUID for it in results}) == 5
    assert results_for(knee, results).keys() == {"SR", "OT"}
    for film, row in ((lateral, rows[1]), (damaged, rows[3])):
        (report,) = results_for(film, results).values()
        assert row["reason"] in " ".join(found(report, "TextValue"))


@pytest.mark.slow
@pytest.mark.parametrize("deleted", ["nothing", "*.dcm"])
def test_an_uploads_results_reach_the_pacs_only_if_the_pacs_sends_it_too(service, store, knee, deleted):
    with archive() as (pacs, results), service(send_to=pacs) as running:
        assert upload(running.url, encoded(knee)).json()["knees"][0]["status"] == "graded"
        settled(running.url)
        assert results == []
        for path in (store / "dicom").glob(deleted):
            path.unlink()
        send(running.dicom_port, knee)
        assert (settled(running.url)["films"], len(results)) == (1, 2)


def test_echo_is_answered_and_a_lossless_syntax_is_preferred(service):
    entity = AE()
    entity.add_requested_context(Verification)
    entity.add_requested_context(uid.ComputedRadiographyImageStorage, ["1.2.3.4", uid.JPEG2000, uid.RLELossless])
    with service() as running:
        assert entity.associate("127.0.0.1", running.dicom_port, ae_title="OTHER").is_rejected
        association = entity.associate("127.0.0.1", running.dicom_port, ae_title="SIAMGAP")
        assert association.send_c_echo().Status == 0
        assert association.accepted_contexts[1].transfer_syntax == [uid.RLELossless]
        association.release()


def test_health_names_a_class_that_the_pacs_does_not_take(service, lateral, monkeypatch):
    with (
        small_pacs(takes=[uid.SecondaryCaptureImageStorage]) as (address, received),
        service(send_to=address) as running,
    ):
        monkeypatch.setattr(_config, "UNRESTRICTED_STORAGE_SERVICE", False)  # or the PACS would take any class too
        running._store.inbox.add(encoded(lateral), ".dcm", is_upload=False)
        (problem,) = wait_for(lambda: health(running.url)["problems"], 30)
    assert "the PACS takes no Structured Reports" in problem
    assert received == []


def test_a_film_past_the_size_limit_is_not_taken(service, store, lateral):
    just_over, far_over, deflated = (dicom(np.zeros((side, side), np.uint8)) for side in (400, 2000, 2000))
    deflated.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    with service(max_upload_mb=0.1) as running:
        assert send(running.dicom_port, just_over, deflated, lateral, far_over) == [0xA700, 0xA700, 0, None]
        padded = another(lateral, ImageComments="", EncapsulatedDocument=bytes(90_000))
        assert send(running.dicom_port, *[padded] * 14) == [0] * 14  # the limit is each film's, and not the call's
        assert upload(running.url, encoded(deflated)).status_code == 413
        assert settled(running.url)["films"] == 2


@pytest.mark.slow
def test_every_transfer_syntax_gives_what_predict_does(service, store, grader, crops, tmp_path, monkeypatch):
    monkeypatch.setattr(_config, "STORE_SEND_CHUNKED_DATASET", True)
    files = {}
    for name, write in FORMATS.items():
        if name.endswith(".dcm"):
            write(grey(crops[0]), tmp_path / name)
            if syntax := pydicom.dcmread(tmp_path / name, force=True).file_meta.get("TransferSyntaxUID"):
                files.setdefault(syntax, tmp_path / name)
    assert len(files) >= 12
    with service() as running:
        assert send(running.dicom_port, *files.values()) == [0] * len(files)
        settled(running.url)
    assert probabilities(table(store)) == pytest.approx(probabilities(rows_by(grader, *files.values())), abs=0.001)

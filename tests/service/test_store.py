import os
import subprocess
import sys
import time
from pathlib import Path

import pydicom
import pytest
from pydicom import uid

from monai_siamgap import Grader, UserError, predict
from monai_siamgap.app.session import ReviewSession
from monai_siamgap.labels.readings import ReaderGrade, add_reading
from monai_siamgap.results.folder import ResultsFolder
from monai_siamgap.service.naming import film_key
from monai_siamgap.service.serving import Service
from monai_siamgap.service.settings import Settings
from monai_siamgap.study.loading import open_study
from tests.results.support import new_cells
from tests.service.support import (
    another,
    archive,
    corrected,
    encoded,
    health,
    results_for,
    send,
    settled,
    table,
    upload,
)
from tests.support import dicom, grey, save, wait_for

STORE_OF_0_2 = """
import sys, threading
from pathlib import Path
from monai_siamgap import Grader
from monai_siamgap.integrations.service.settings import Settings
from monai_siamgap.integrations.service.store import Store
from monai_siamgap.integrations.service.worker import Worker

folder, sent, unsent, lateral, waiting, interrupted = map(Path, sys.argv[1:])
grader = Grader(device="cpu")
with Store(Settings(folder), grader) as store:
    add = lambda film: store.inbox.add(film.read_bytes(), ".dcm", is_upload=False)
    work = Worker(store, grader, True, threading.Event())._work
    work([add(sent)])
    while len(store.outbox):
        store.outbox.close(store.outbox.take())
    work([add(unsent), add(lateral)])
    add(waiting)
    add(interrupted).count_attempts(1)
"""


def test_results_and_readings_outlast_films_and_a_move(service, store, knee, lateral, tmp_path, caplog):
    with service() as running:
        send(running.dicom_port, knee, another(lateral, PatientID="4712"))
        settled(running.url)
        wait_for((store / "report.html").exists)
        assert [it.film.patient for it in open_study(ResultsFolder(store)).knees] == ["4711", "4712"]
    store = store.rename(tmp_path / "moved")
    seen = open_study(ResultsFolder(store)).knees
    assert [it.film.patient for it in seen] == ["4711", "4712"]
    assert len(ReviewSession(store, "Ann")) == 2
    add_reading(store, ReaderGrade("Ann", seen[0].film.record.digest, "0", "3"))

    old, young = (store / row["file"] for row in table(store))
    os.utime(old, (0, time.time() - 31 * 86400))
    os.utime(young, (0, time.time() - 29 * 86400))
    with service(store=store) as running:
        wait_for(lambda: not old.exists())
        later = upload(running.url, encoded(another(lateral, StudyDate="20250101"))).json()["knees"][0]
    assert young.exists()
    assert len(ReviewSession(store, "Ann")) == 3
    assert len(ReviewSession(store, "Bob", sample=5)) == 0  # laterals are no knees to read
    first, _, third = open_study(ResultsFolder(store)).knees
    assert (first.verdicts, first.record.status, third.film.record.file) == ({"Ann": "3"}, "graded", later["file"])
    assert first.film.patient == third.film.patient
    assert "unfinished" not in caplog.text


def test_films_need_not_be_kept_and_the_table_may_be_taken_away(service, store, lateral):
    with service(keep_days=0) as running:
        upload(running.url, b"")
        (store / "predictions.csv").unlink()
        assert send(running.dicom_port, lateral, lateral) == [0, 0]
        settled(running.url)
    assert [row["reason_code"] for row in table(store)] == ["empty", "view"]
    assert list(store.glob("films/*/*/*")) == []


def test_dicom_results_expire_with_their_films_once_the_pacs_has_them(service, store, knee, lateral):
    with archive(status=lambda result: 0xC000 * (result.Modality == "OT")) as (pacs, results):
        with service(send_to=pacs) as running:
            send(running.dicom_port, knee, lateral)
            wait_for(lambda: len(results) == 2 and health(running.url)["unsent"] == 1)
        os.utime(store / table(store)[0]["file"], (0, 0))
        with service(send_to=pacs) as running:
            wait_for(lambda: len(list(store.glob("dicom/*"))) == 2)
            assert sorted(pydicom.dcmread(it).Modality for it in store.glob("dicom/*")) == ["OT", "SR"]
            send(running.dicom_port, knee)
            wait_for(lambda: not health(running.url)["waiting"])
            assert health(running.url)["unsent"] == 1
    assert len(results) == 2


def test_only_knees_get_a_report_and_other_parts_are_not_kept(service, store, no_knee):
    described = {"CXR": None, "KUB": None, "RX TORAX": None, "Scanned consent form": [], "": [], "Knie re": ["SR"]}
    films = {text: dicom(grey(no_knee), StudyDescription=text) for text in described}
    with archive() as (pacs, results), service(send_to=pacs) as running:
        send(running.dicom_port, *films.values(), another(films["CXR"], ViewPosition="LL"))
        assert upload(running.url, encoded(films["KUB"])).json()["knees"][0]["reason_code"] == "no_knee"
        assert settled(running.url)["films"] == 3
    assert {text: list(results_for(film, results)) for text, film in films.items()} == {
        text: sent or [] for text, sent in described.items()
    }
    assert [len(list(store.glob(it))) for it in ("films/*/*/*", "report_files/*", "dicom/*")] == [3, 3, 1]
    assert store.stat().st_mode & 0o077 == 0


def test_a_store_is_one_services_alone(service, store, grader, crops, tmp_path):
    predict(crops[0], tmp_path / "predicted", grader, report=False)
    with service() as running:
        for options, words in (
            ({}, "another process"),
            ({"store": tmp_path}, "not an empty folder"),
            ({"store": tmp_path / "predicted"}, "results of siamgap predict"),
            ({"store": tmp_path / "new", "dicom_port": running.dicom_port}, "another with --dicom-port"),
        ):
            with pytest.raises(UserError, match=words), service(**options):
                pass
    with pytest.raises(UserError, match="differ in inputs"):
        predict(crops[0], store, grader)


@pytest.mark.slow
def test_a_store_refuses_another_model(service, store, run):
    with service():
        pass
    with pytest.raises(UserError, match="differ in model"), Service(Settings(store, 0, 0), Grader(run)):
        pass


@pytest.mark.slow
def test_a_store_of_release_0_2_continues(release_0_2, service, store, crops, lateral, tmp_path):
    sent, unsent, waiting, interrupted = (dicom(grey(crop)) for crop in crops[:4])
    films = [sent, unsent, lateral, waiting, interrupted]
    files = [save(film, tmp_path / f"{index}.dcm") for index, film in enumerate(films)]
    environment = os.environ | {"PYTHONPATH": release_0_2}
    subprocess.run([sys.executable, "-c", STORE_OF_0_2, store, *files], cwd=tmp_path, env=environment, check=True)
    before = [row | new_cells(row) for row in table(store)]
    assert [len(list(store.glob(f".service/{it}/*"))) for it in ("sent", "outbox", "inbox")] == [2, 3, 2]

    transcoded = another(unsent, SOPInstanceUID=unsent.SOPInstanceUID)
    transcoded.compress(uid.RLELossless, generate_instance_uid=False)
    with archive() as (pacs, results), service(send_to=pacs) as running:
        assert settled(running.url)["films"] == 5
        assert send(running.dicom_port, sent, transcoded) == [0, 0]
        answers = [upload(running.url, it.read_bytes()).json()["knees"][0] for it in files[:3]]
        assert settled(running.url)["films"] == 5
    both = ["OT", "SR"]
    assert [sorted(results_for(film, results)) for film in films] == [[], both, ["SR"], both, both]
    assert len(results) == 7
    assert table(store)[:3] == before
    assert [{name: "" if cell is None else str(cell) for name, cell in row.items()} for row in answers] == before
    assert [row["status"] for row in table(store)[3:]] == ["graded"] * 2
    assert {it.film.patient for it in open_study(ResultsFolder(store)).knees} == {"4711"}
    assert len({it.patient for it in ResultsFolder(store).films()}) == 1
    assert (store / "report.html").is_file()
    assert [it.name for it in store.glob(".service/*")] == ["store.sqlite"]
    assert store.stat().st_mode & 0o077 == 0

    results_of_0_2 = {path for row in before for path in store.glob(f"dicom/{film_key(Path(row['file']).name)}-*")}
    with archive() as (pacs, corrections), service(send_to=pacs) as running:
        (store / before[0]["file"]).unlink()
        send(running.dicom_port, *(corrected(it, PatientID="4712") for it in (sent, lateral)))
        send(running.dicom_port, corrected(sent, InstanceAvailability="ONLINE"))
        assert settled(running.url)["films"] == 5
    reports = [it for it in corrections if it.Modality == "SR"]
    assert [(it.PatientID, len(it.PredecessorDocumentsSequence)) for it in reports] == [("4712", 1)] * 2
    with service(keep_days=0):
        wait_for(lambda: len(list(store.glob("dicom/*"))) == 2)
    assert set(store.glob("dicom/*")) < results_of_0_2

import os
import time

import pytest

from monai_siamgap import Grader, UserError, predict
from monai_siamgap.app.session import ReviewSession
from monai_siamgap.labels.readings import ReaderGrade, add_reading
from monai_siamgap.service.serving import Service
from monai_siamgap.service.settings import Settings
from monai_siamgap.study.loading import open_study
from tests.service.support import another, encoded, send, settled, table, upload
from tests.support import wait_for


def test_results_and_readings_outlast_films_and_a_move(service, store, knee, lateral, tmp_path, caplog):
    with service() as running:
        send(running.dicom_port, knee, another(lateral, PatientID="4712"))
        settled(running.url)
        wait_for((store / "report.html").exists)
        assert [it.film.patient for it in open_study(store).observations] == ["4711", "4712"]
    store = store.rename(tmp_path / "moved")
    seen = open_study(store).observations
    assert [it.film.patient for it in seen] == ["4711", "4712"]
    assert len(ReviewSession(store, "Ann")) == 2
    add_reading(store, ReaderGrade("Ann", seen[0].film.entry["digest"], "0", "3"))

    old, young = (store / row["file"] for row in table(store))
    os.utime(old, (0, time.time() - 31 * 86400))
    os.utime(young, (0, time.time() - 29 * 86400))
    with service(store=store) as running:
        wait_for(lambda: not old.exists())
        later = upload(running.url, encoded(another(lateral, StudyDate="20250101"))).json()["knees"][0]
    assert young.exists()
    assert (len(ReviewSession(store, "Ann")), len(ReviewSession(store, "Bob", sample=5))) == (
        3,
        0,
    )  # laterals are no knees to read
    first, _, third = open_study(store).observations
    assert (first.verdicts, first.row["status"], third.row["file"]) == ({"Ann": "3"}, "graded", later["file"])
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

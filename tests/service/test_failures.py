import errno
import os
import resource
import signal
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import Mock

import pydicom
import pytest
import requests
import torch
from pydicom import uid
from pydicom.encaps import encapsulate

from monai_siamgap.service.naming import film_name
from monai_siamgap.service.settings import Settings
from monai_siamgap.service.store import Store
from tests.service.support import (
    another,
    archive,
    command,
    encoded,
    found,
    health,
    results_for,
    send,
    settled,
    table,
    upload,
)
from tests.support import free_port, wait_for

FAULTY_DECODERS = """
import ctypes, imagecodecs, os, pathlib, threading

def once_out_of_memory(*_, **__):
    if not (mark := pathlib.Path(__file__).with_name("killed")).exists():
        mark.touch()
        os.kill(os.getpid(), 9)
    raise ValueError

imagecodecs.jpegls_decode = lambda *_, **__: ctypes.string_at(0)
imagecodecs.jpeg2k_decode = lambda *_, **__: threading.Event().wait()
imagecodecs.jpeg8_decode = once_out_of_memory
"""


@pytest.fixture
def faulty_decoders(tmp_path, monkeypatch):
    """Gives a film in the syntax of a decoder that crashes, hangs or is killed in any process that starts later."""
    (folder := tmp_path / "site").mkdir()
    (folder / "sitecustomize.py").write_text(FAULTY_DECODERS)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))

    def film_in(film, syntax):
        film = another(film, PixelData=encapsulate([b"\xff\xda\xff\xd9"]))
        film.file_meta.TransferSyntaxUID, film["PixelData"].VR = syntax, "OB"
        return film

    return film_in


@contextmanager
def files_up_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def queue(store, grader, films):
    """Leave a store as a kill does, with acknowledged films."""
    with Store(Settings(store), grader) as opened:
        for film in films:
            opened.inbox.add(encoded(film), ".dcm", is_upload=False)


@pytest.mark.slow
def test_results_wait_for_the_pacs_and_one_it_refuses_holds_up_no_other(service, lateral):
    port, films = free_port(), [another(lateral, PatientID=name) for name in "abc"]
    with service(send_to=f"ARCHIVE@127.0.0.1:{port}") as running:
        send(running.dicom_port, *films)
        wait_for(lambda: (it := health(running.url))["problems"] and it["unsent"] == 3)
        assert health(running.url)["status"] == "ok"
    unwanted = {"a"}
    with (
        service(send_to=f"ARCHIVE@127.0.0.1:{port}") as running,
        archive(port, lambda result: 0xC000 * (result.PatientID in unwanted)) as (_, results),
    ):
        wait_for(lambda: health(running.url)["unsent"] == 1)
        assert sorted(it.PatientID for it in results) == ["b", "c"]
        unwanted.clear()
        assert settled(running.url)["problems"] == []
    assert sorted(it.PatientID for it in results) == ["a", "b", "c"]


def test_a_pacs_that_stalls_does_not_keep_the_service_from_stopping(service, store, lateral, monkeypatch):
    monkeypatch.setattr("monai_siamgap.service.sender.TIMEOUT", None)
    stalled, released, answered = (threading.Event() for _ in range(3))

    def stall(_):
        stalled.set()
        released.wait(60)
        answered.set()
        return 0

    with archive(free_port(), stall) as (pacs, _):
        with service(send_to=pacs) as running:
            send(running.dicom_port, lateral)
            assert stalled.wait(60)
        has_waited = answered.is_set()
        released.set()
    assert not has_waited
    with service() as running:
        assert health(running.url)["unsent"] == 1


def test_a_full_disk_refuses_films_and_loses_none(service, store, lateral, monkeypatch):
    def append_in_part(path, content, sync):
        path.write_bytes(path.read_bytes() + content[:10])
        raise OSError(errno.ENOSPC, "No space left on device")

    with service() as running:
        with files_up_to(2000):
            assert send(running.dicom_port, lateral) == [0xA700]
            assert upload(running.url, encoded(lateral)).status_code == 507
            assert requests.get(f"{running.url}/health").status_code == 503
        wait_for(lambda: health(running.url)["status"] == "ok")
        with monkeypatch.context() as patch:  # there is room for this file, and for a part of its record
            patch.setattr("monai_siamgap.results.folder._append", append_in_part)
            assert upload(running.url, b"%PDF").status_code == 507
        assert send(running.dicom_port, lateral) == [0]
        assert settled(running.url)["films"] == 2
    with service():
        assert [row["reason_code"] for row in table(store)] == ["unsupported", "view"]


@pytest.mark.parametrize(
    ("step", "error", "kind"),
    [
        ("service.decoders.Decoders.__call__", ImportError("Müller"), "ImportError"),
        ("service.decoders.Decoders.__call__", OSError(errno.EIO, "I/O error", "Müller"), "OSError (I/O error)"),
        ("inference.Grader.grade", torch.OutOfMemoryError("Müller"), "OutOfMemoryError"),
        ("service.store.write_attachments", KeyError("Müller"), "KeyError"),
    ],
)
def test_a_fault_of_ours_refuses_no_film(service, store, knee, step, error, kind, monkeypatch, caplog):
    monkeypatch.setattr("monai_siamgap.service.inbox._FIRST_PAUSE", 0.001)
    with service() as running:
        with monkeypatch.context() as patch:
            patch.setattr(f"monai_siamgap.{step}", failing := Mock(side_effect=error))
            answer = upload(running.url, encoded(knee))
            assert (answer.status_code, kind in answer.json()["detail"]) == (503, True)
            wait_for(lambda: failing.call_count > 7)
            state = health(running.url)
        assert (state["status"], state["films"], state["waiting"]) == ("failing", 0, 1)
        assert state["problems"] == [f"films wait after {kind}: 1; see the log"]
        assert settled(running.url)["problems"] == []
    assert [row["status"] for row in table(store)] == ["graded"]
    assert caplog.text.count(f"failed with {kind}") == 1
    assert "ller" not in caplog.text + answer.text


def test_a_film_that_cannot_be_read_holds_up_no_other(service, store, grader, lateral, monkeypatch):
    first, bad, last, later = (another(lateral) for _ in range(4))
    queue(store, grader, [first, bad, last])
    name, path_open = film_name(encoded(bad), ".dcm"), Path.open

    def open_all_but_one(path, *arguments, **options):
        if path.name == name:
            raise OSError(errno.EIO, "I/O error")
        return path_open(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", open_all_but_one)
        with service() as running:
            assert send(running.dicom_port, later) == [0]
            wait_for(lambda: (it := health(running.url))["films"] == 3 and it["waiting"] == 1)
            state = health(running.url)
            assert (state["status"], ["I/O error" in it for it in state["problems"]]) == ("failing", [True])
    with service() as running:
        assert settled(running.url)["problems"] == []
    assert [row["reason_code"] for row in table(store)] == ["view"] * 4


def test_a_film_that_the_service_did_not_outlive_waits_longer_and_is_not_refused(
    service, store, grader, lateral, monkeypatch
):
    queue(store, grader, [lateral])
    for _ in range(7):
        with Store(Settings(store), grader) as opened, monkeypatch.context() as patch:
            patch.setattr(time, "time", Mock(return_value=time.time() + 3600))
            films = opened.inbox.first(0)
            patch.undo()
            (unfinished := opened.inbox.working_on(films)).__enter__()
        del unfinished  # the database is closed, as after a kill
    with service() as running:
        assert send(running.dicom_port, another(lateral)) == [0]
        state = wait_for(lambda: (it := health(running.url))["films"] == it["waiting"] == 1 and it)
        assert state["problems"] == ["films wait after repeated ends of the service: 1; see the log"]
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 300)
        assert settled(running.url)["problems"] == []
    assert [row["reason_code"] for row in table(store)] == ["view"] * 2


def test_a_full_disk_does_not_stop_the_deletion_of_old_films(service, store, grader, lateral):
    with service() as running:
        send(running.dicom_port, lateral)
        settled(running.url)
    queue(store, grader, [another(lateral)])
    os.utime(old := store / table(store)[0]["file"], (0, 0))
    with files_up_to(0), service() as running:
        wait_for(lambda: not old.exists() and health(running.url)["status"] == "failing")
    with service() as running:
        assert settled(running.url)["films"] == 2


@pytest.mark.parametrize("keep_days", [30, 0])
def test_a_deleted_result_does_not_count_as_sent(service, store, knee, keep_days):
    port = free_port()
    with service(send_to=f"ARCHIVE@127.0.0.1:{port}", keep_days=keep_days) as running:
        send(running.dicom_port, knee)
        wait_for(lambda: (it := health(running.url))["unsent"] == 2 and not it["waiting"])
        next(store.glob("dicom/*-sc.dcm")).unlink()
        with archive(port) as (_, results):
            if not keep_days:
                wait_for(lambda: any("was deleted" in it for it in health(running.url)["problems"]))
                assert (health(running.url)["unsent"], len(results)) == (1, 1)
                send(running.dicom_port, knee)
            assert settled(running.url)["problems"] == []
    assert sorted(it.Modality for it in results) == ["OT", "SR"]


@pytest.mark.slow
def test_a_decoder_that_is_killed_is_tried_again_and_one_that_hangs_does_not_delay_a_stop(
    service, store, knee, faulty_decoders
):
    with service() as running:
        answer = upload(running.url, encoded(faulty_decoders(knee, uid.JPEGLosslessSV1)))
        assert (answer.status_code, "DecoderEndedError" in answer.text) == (503, True)
        assert settled(running.url)["films"] == 1
        send(running.dicom_port, faulty_decoders(knee, uid.JPEG2000))
        time.sleep(1)
    assert ["crashed" in row["reason"] for row in table(store)] == [False]


@pytest.mark.slow
def test_decoders_that_crash_and_hang_cost_only_their_films(store, grader, knee, tmp_path, faulty_decoders):
    knee.BodyPartExamined = "KNEE"
    crashing, hanging = (faulty_decoders(knee, syntax) for syntax in (uid.JPEGLSLossless, uid.JPEG2000))
    odd = another(knee)
    odd.add(pydicom.DataElement("StudyDate", "DA", "Müller", validation_mode=pydicom.config.IGNORE))
    queue(store, grader, [knee, crashing, hanging, odd])
    log, ports = tmp_path / "log", ["--dicom-port", port := free_port(), "--http-port", http := free_port()]
    options, url = ["--store", store, "--film-timeout", 3, *ports], f"http://127.0.0.1:{http}"
    with archive() as (pacs, results), command(log, *options, "--send-to", pacs) as process:
        wait_for(lambda: len(results) == 6 or process.poll() is not None)
        assert send(port, another(odd, ViewPosition="LL")) == [0]
        assert upload(url, encoded(crashing)).json()["knees"][0]["reason_code"] == "damaged"
        assert upload(url, b"", "Müller.png").status_code == 200
        settled(url)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert [row["reason_code"] for row in table(store)][:4] == ["", "damaged", "damaged", ""]
    for film in (crashing, hanging):
        assert "crashed or stalled" in " ".join(found(results_for(film, results)["SR"], "TextValue"))
    assert log.read_text().count("Stop with") == 1
    assert [word for word in ("ller", knee.StudyInstanceUID, odd.SOPInstanceUID) if word in log.read_text()] == []

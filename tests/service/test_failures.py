import errno
import resource
import signal
import threading
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import Mock

import pydicom
import pytest
import requests
import torch
from pydicom import uid
from pydicom.encaps import encapsulate

from monai_siamgap.radiographs.reading import read_radiograph
from monai_siamgap.service.naming import film_name
from monai_siamgap.service.settings import Settings
from monai_siamgap.service.store import Store
from monai_siamgap.service.worker import Worker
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
import ctypes, imagecodecs, threading
imagecodecs.jpegls_decode = lambda *_, **__: ctypes.string_at(0)
imagecodecs.jpeg2k_decode = lambda *_, **__: threading.Event().wait()
"""


@contextmanager
def files_up_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def queue(store, grader, films, attempts=0):
    """Leave a store as a kill does, with acknowledged films."""
    with Store(Settings(store), grader) as opened:
        for film in films:
            opened.inbox.add(encoded(film), ".dcm", is_upload=False).count_attempts(attempts)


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
    assert len(list(store.glob(".service/outbox/*"))) == 1


def test_a_full_disk_refuses_films_and_loses_none(service, store, lateral):
    with service() as running:
        with files_up_to(2000):
            assert send(running.dicom_port, lateral) == [0xA700]
            assert upload(running.url, encoded(lateral)).status_code == 507
            assert requests.get(f"{running.url}/health").status_code == 503
        wait_for(lambda: health(running.url)["status"] == "ok")
        journal = (store / "siamgap-journal.jsonl").read_bytes()
        with files_up_to(len(journal) + 10):  # there is room for this file, and for a part of its record
            assert upload(running.url, b"%PDF").status_code == 507
        assert send(running.dicom_port, lateral) == [0]
        assert settled(running.url)["films"] == 2
    with service():
        assert [row["reason_code"] for row in table(store)] == ["unsupported", "view"]


@pytest.mark.parametrize(
    ("step", "error", "kind"),
    [
        ("anatomy.finder.read_radiograph", ImportError("Müller"), "ImportError"),
        ("anatomy.finder.read_radiograph", OSError(errno.EIO, "I/O error", "Müller"), "OSError (I/O error)"),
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
            wait_for(lambda: failing.call_count > 7)  # more often than a film may crash
            state = health(running.url)
        assert (state["status"], state["films"], state["waiting"]) == ("ok", 0, 1)
        assert state["problems"] == [f"a film waits, since work on it failed with {kind}; see the log"]
        assert settled(running.url)["problems"] == []
    assert [row["status"] for row in table(store)] == ["graded"]
    assert caplog.text.count(f"failed with {kind}") == 1
    assert "ller" not in caplog.text + answer.text


@pytest.mark.parametrize("attempts", [0, 3])
def test_a_film_that_cannot_be_read_holds_up_no_other(service, store, grader, lateral, attempts, monkeypatch):
    """After three crashes only a film's tags are read."""
    first, bad, last, later = (another(lateral) for _ in range(4))
    queue(store, grader, [first])
    queue(store, grader, [bad], attempts)
    queue(store, grader, [last])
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
            assert (state["status"], ["I/O error" in it for it in state["problems"]]) == ("ok", [True])
    with service() as running:
        assert settled(running.url)["problems"] == []
    assert [row["reason_code"] for row in table(store)] == ["view"] * 3 + ["damaged" if attempts else "view"]


def test_an_upload_does_not_fail_for_another_in_its_batch(store, grader, lateral, monkeypatch):
    with Store(Settings(store), grader) as opened:
        bad, good = (opened.inbox.add(encoded(another(lateral)), ".dcm", is_upload=True) for _ in range(2))

        def read_all_but_one(file, threads):
            if file.name == bad.film.name:
                raise MemoryError
            return read_radiograph(file, threads)

        monkeypatch.setattr("monai_siamgap.anatomy.finder.read_radiograph", read_all_but_one)
        stop = threading.Event()
        good.answer.add_done_callback(lambda _: stop.set())
        Worker(opened, grader, False, stop).run()
    assert good.answer.result().knees[0].reason_code == "view"
    assert str(bad.answer.exception(0)) == "MemoryError"


@pytest.mark.parametrize(("attempts", "code", "reports"), [(2, "view", 1), (3, "damaged", 1), (6, "damaged", 0)])
def test_a_film_is_refused_only_if_it_ends_the_process_again_and_again(
    service, store, grader, lateral, attempts, code, reports
):
    queue(store, grader, [lateral], attempts)
    with service():
        assert [row["reason_code"] for row in table(store)] == [code]
    assert len(list(store.glob("dicom/*-sr.dcm"))) == reports


@pytest.mark.slow
def test_decoders_that_crash_and_hang_cost_only_their_films(store, grader, knee, tmp_path):
    crashing, hanging = (another(knee, PixelData=encapsulate([b"\0\0"])) for _ in range(2))
    for film, syntax in ((crashing, uid.JPEGLSLossless), (hanging, uid.JPEG2000)):
        film.file_meta.TransferSyntaxUID, film["PixelData"].VR = syntax, "OB"
    odd = another(knee)
    odd.add(pydicom.DataElement("StudyDate", "DA", "Müller", validation_mode=pydicom.config.IGNORE))
    queue(store, grader, [knee, crashing, hanging, odd])
    log, ports = tmp_path / "log", ["--dicom-port", port := free_port(), "--http-port", http := free_port()]
    options, url = ["--store", store, "--film-timeout", 8, *ports], f"http://127.0.0.1:{http}"
    with archive() as (pacs, results), command(log, *options, "--send-to", pacs, prelude=FAULTY_DECODERS) as process:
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
    assert [word for word in ("ller", knee.StudyInstanceUID, odd.SOPInstanceUID) if word in log.read_text()] == []

"""Both ends of the service: a sender, a small PACS, and the service as a process."""

import io
import re
import subprocess
import sys
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

import pydicom
import requests
from pydicom.uid import generate_uid
from pynetdicom import AE, AllStoragePresentationContexts, evt

from tests.support import read_rows, wait_for


def another(film, **tags):
    """A film's pixels under a new UID."""
    copy = deepcopy(film)
    copy.update({"SOPInstanceUID": generate_uid()} | tags)
    return copy


def corrected(film, **tags):
    """A film under its own UID, with other tags."""
    return another(film, SOPInstanceUID=film.SOPInstanceUID, **tags)


def encoded(film):
    film.save_as(stream := io.BytesIO(), enforce_file_format=True)
    return stream.getvalue()


def send(port, *films, calling="PACS", called="SIAMGAP", **options):
    """Each film's status; None if it got none. A path is sent as it is, where pynetdicom is told to."""
    entity = AE(calling)
    headers = [pydicom.dcmread(it, stop_before_pixels=True) if isinstance(it, Path) else it for it in films]
    for context in {(it.SOPClassUID, it.file_meta.TransferSyntaxUID) for it in headers}:
        entity.add_requested_context(*context)
    association = entity.associate("127.0.0.1", port, ae_title=called, **options)
    statuses = [association.send_c_store(it).get("Status") if association.is_established else None for it in films]
    association.release()
    return statuses


def upload(url, content, name="film.dcm", **options):
    return requests.post(f"{url}/predict", files={"file": (name, content)}, **options)


def health(url, **options):
    return requests.get(f"{url}/health", **options).json()


def settled(url, **options):
    """The health check's answer, once both queues are empty."""
    return wait_for(lambda: (it := health(url, **options))["waiting"] + it["unsent"] == 0 and it)


def table(store):
    return read_rows(store / "predictions.csv")


def found(result, keyword):
    return [it.value for it in result.iterall() if it.keyword == keyword]


def results_for(film, results):
    """By modality, the results that refer to a film."""
    return {it.Modality: it for it in results if film.SOPInstanceUID in found(it, "ReferencedSOPInstanceUID")}


@contextmanager
def archive(port=0, status=lambda result: 0, tls=None):
    """A PACS on 127.0.0.1, as its address and the list of what it has stored."""
    stored = []

    def store(event):
        if not (code := status(event.dataset)):
            stored.append(event.dataset)
            stored[-1].file_meta = event.file_meta
        return code

    entity = AE("ARCHIVE")
    entity.supported_contexts = AllStoragePresentationContexts
    server = entity.start_server(("127.0.0.1", port), False, tls, [(evt.EVT_C_STORE, store)])
    try:
        yield f"ARCHIVE@127.0.0.1:{server.server_address[1]}", stored
    finally:
        entity.shutdown()


@contextmanager
def command(log, *arguments):
    """``siamgap serve`` as a process, once it listens."""
    script = "import sys\nfrom monai_siamgap.cli import main\nsys.exit(main())"
    log.touch()
    starts = len(re.findall("Stop with", log.read_text()))
    with log.open("a") as stream:
        words = [sys.executable, "-c", script, "serve", *map(str, arguments)]
        process = subprocess.Popen(words, stdout=stream, stderr=stream)
    try:
        wait_for(lambda: process.poll() is not None or log.read_text().count("Stop with") > starts)
        assert process.poll() is None
        yield process
    finally:
        process.kill()
        process.wait()
        print(log.read_text()[-3000:])

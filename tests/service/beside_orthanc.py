"""Run by ``test_orthanc.py``, where 127.0.0.1 is the only address and the usual ports are free."""

import io
import json
import re
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import pydicom
import pytest
import requests

from monai_siamgap import predict
from tests.service.support import (
    another,
    command,
    encoded,
    found,
    health,
    results_for,
    settled,
    table,
)
from tests.support import Manual, dicom, grey, needs, probabilities, read_rows, save, wait_for

ORTHANC, SERVICE = "http://127.0.0.1:8042", "http://127.0.0.1:8000"
FILMS, SENDERS = 500, 4


@pytest.fixture(autouse=True)
def program():
    assert "lo" in dict(socket.if_nameindex()).values() and not Path("/proc/net/route").read_text().splitlines()[1:]
    return needs(shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin"), "Orthanc")


def instances(modality):
    query = {"Level": "Instance", "Query": {"Modality": modality}}
    return requests.post(f"{ORTHANC}/tools/find", json=query).json()


def stored(modality):
    files = (requests.get(f"{ORTHANC}/instances/{it}/file").content for it in instances(modality))
    return [pydicom.dcmread(io.BytesIO(it), stop_before_pixels=True) for it in files]


def test_the_manual(study, tmp_path):
    orthanc, manual = Manual("serve.md", tmp_path), Manual("serve.md", tmp_path)
    orthanc.port, manual.port = 8042, 8000
    shaft = study.films["shaft"]
    missed = dicom(shaft.pixel_array[::-1], StudyInstanceUID=shaft.StudyInstanceUID, BodyPartExamined="KNEE")
    films = study.films | {"missed": missed}
    with manual.serving("--send-to"), orthanc.serving("orthanc.json"):
        requests.post(f"{ORTHANC}/modalities/siamgap/echo").raise_for_status()
        manual.run("/instances")
        for film in films.values():
            requests.post(f"{ORTHANC}/instances", encoded(film)).raise_for_status()
        wait_for(lambda: len(instances("SR")) + len(instances("OT")) == 5)
        wait_for(lambda: {it["State"] for it in requests.get(f"{ORTHANC}/jobs?expand").json()} == {"Success"})
        settled(SERVICE)
        results = stored("SR") + stored("OT")
        kinds = {name: sorted(results_for(film, results)) for name, film in films.items()}
        assert kinds == {"one": ["OT", "SR"], "two": ["OT", "SR"], "missed": ["SR"], "shaft": [], "ct": []}
        assert requests.get(f"{ORTHANC}/statistics").json()["CountStudies"] == 1

        knees = json.loads(manual.run("/predict"))["knees"]
        assert probabilities(knees) == pytest.approx(probabilities(study.expected["one"]), abs=0.001)
        assert json.loads(manual.run("/health")).items() >= {"status": "ok", "films": 4, "unsent": 0}.items()
        manual.run("siamgap cohort")
    assert {row["patient"] for row in read_rows(tmp_path / "summary/knees.csv")} == {"4711"}


@contextmanager
def orthanc_in(folder, program):
    settings = {"DicomModalities": {"siamgap": ["SIAMGAP", "127.0.0.1", 11112]}, "ConcurrentJobs": SENDERS}
    (folder / "orthanc.json").write_text(json.dumps(settings | {"SyncStorageArea": False, "SaveJobs": False}))
    with subprocess.Popen([program, "orthanc.json"], cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: not subprocess.call(["curl", "-so/dev/null", f"{ORTHANC}/system"]))
            yield
        finally:
            process.kill()
    shutil.rmtree(folder / "OrthancStorage")


def megabytes(process):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def test_500_films_from_four_senders_and_a_kill(program, grader, data, tmp_path):
    crops = sorted(data.glob("oai-crops/val/*/*"))[::8][: FILMS // 5]
    kinds = [dicom(grey(crop), PatientID=str(number), BodyPartExamined="KNEE") for number, crop in enumerate(crops)]
    for film in kinds[::2]:  # knees come in two views
        film.ViewPosition = "LL"
    for film in kinds:
        save(film, tmp_path / "films" / f"{film.PatientID}.dcm")
    predicted = read_rows(predict(tmp_path / "films", tmp_path / "predicted", grader, report=False).table)
    expected = {Path(row["file"]).stem: row for row in predicted}
    films = [another(film) for _ in range(5) for film in kinds]
    store, log = tmp_path / "store", tmp_path / "log"
    options = ["--store", store, "--send-to", "ORTHANC@127.0.0.1:4242", "--allow", "ORTHANC@127.0.0.1"]

    def forward(names):
        """Those that were not acknowledged. None that was is sent again."""
        return [it for it in names if not requests.post(f"{ORTHANC}/modalities/siamgap/store", it).ok]

    with orthanc_in(tmp_path, program), ThreadPoolExecutor(SENDERS) as senders:
        names = [requests.post(f"{ORTHANC}/instances", encoded(film)).json()["ID"] for film in films]
        with command(log, *options) as process:
            left = senders.map(forward, [names[number::SENDERS] for number in range(SENDERS)])
            wait_for(lambda: (it := health(SERVICE))["films"] and it["films"] + it["waiting"] >= FILMS / 2)
            process.kill()
        left = list(left)
        assert len(table(store)) < FILMS - sum(map(len, left)) < FILMS
        with command(log, *options) as process:
            assert not any(list(senders.map(forward, left)))
            memory = {}
            while (state := health(SERVICE))["waiting"]:
                memory[state["films"]] = megabytes(process)
                time.sleep(0.5)
            assert settled(SERVICE)["films"] == FILMS
        reports, captures = stored("SR"), instances("OT")
    shutil.rmtree(store / "dicom")

    by_film = {found(it, "ReferencedSOPInstanceUID")[0]: it for it in reports}
    assert len(reports) == FILMS and by_film.keys() == {film.SOPInstanceUID for film in films}
    assert len(captures) == sum(expected[film.PatientID]["status"] == "graded" for film in films) > 0.45 * FILMS
    for report in reports:
        if (row := expected[report.PatientID])["status"] == "graded":
            assert found(report, "NumericValue")[:5] == pytest.approx(probabilities([row])[0], abs=0.001)
    assert len(table(store)) == len(list(store.glob("films/*/*/*"))) == FILMS
    sizes, quarter = list(memory.values()), len(memory) // 4
    early, late = median(sizes[quarter : 2 * quarter]), median(sizes[-quarter:])
    print(f"Memory: {early:.0f} MB early, {late:.0f} MB late, {max(sizes):.0f} MB at most")
    assert late < early + 50
    assert "ller" not in log.read_text()

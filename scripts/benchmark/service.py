"""``siamgap serve``: the wait for an upload's answer, and the rate at which films from C-STORE are finished."""

import re
import statistics
import subprocess
import time
from pathlib import Path

import requests
from pydicom import uid
from pynetdicom import AE

from scripts.benchmark.inputs import Inputs
from scripts.timing import SIAMGAP, seconds


def serve(inputs: Inputs) -> None:
    command: list = [SIAMGAP, "serve", "--store", inputs.new_folder(), "--dicom-port", "0", "--http-port", "0"]
    log = inputs.new_folder() / "log"
    with log.open("w") as stream, subprocess.Popen(command, stdout=stream) as process:
        try:
            while not (found := re.search(r"port (\d+)\n.*(http://\S+)/docs", log.read_text())):
                assert process.poll() is None
                time.sleep(0.2)
            _time_uploads(found[2], "crop", inputs.crops[:21])
            _time_uploads(found[2], "large film", inputs.films[:6])
            _time_stores(int(found[1]), found[2], [inputs.film(index) for index in range(12, 28)])
        finally:
            process.terminate()


def _time_uploads(url: str, name: str, files: list[Path]) -> None:
    def upload(file: Path) -> None:
        requests.post(f"{url}/predict", files={"file": (file.name, file.read_bytes())}).raise_for_status()

    times = [seconds(lambda file=file: upload(file), 1) for file in files]  # type: ignore[misc]
    print(f"serve, POST /predict with a {name}: {statistics.median(times[1:]):.2f} s")


def _time_stores(port: int, url: str, files: list[Path]) -> None:
    sender = AE()
    sender.add_requested_context(uid.DigitalXRayImageStorageForPresentation, uid.ExplicitVRLittleEndian)
    association, began = sender.associate("127.0.0.1", port, ae_title="SIAMGAP"), time.perf_counter()
    for file in files:
        assert association.send_c_store(file).Status == 0
    association.release()
    while requests.get(f"{url}/health").json()["waiting"]:
        time.sleep(0.05)
    print(f"serve, {len(files)} large films by C-STORE: {(time.perf_counter() - began) / len(files):.2f} s each")

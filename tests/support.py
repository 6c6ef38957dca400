"""What several test modules share."""

import csv
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import DigitalXRayImageStorageForPresentation, generate_uid

from monai_siamgap import Bundle
from monai_siamgap.workflow import run_config

ROOT = Path(__file__).parents[1]
CONFIGS = Bundle().configs
SIAMGAP = str(Path(sys.executable).with_name("siamgap"))
QUICK = {"epochs": 2, "batch_size": 8, "resolutions": 16, "device": "cpu", "check_crops": False}
PROBABILITIES = [f"p_kl{grade}" for grade in range(5)]


def needs(thing, name):
    """Skip without something that is not on every machine; but fail in CI, which has everything."""
    if not thing:
        (pytest.fail if os.environ.get("SIAMGAP_NO_SKIPS") else pytest.skip)(f"needs {name}")
    return thing


def train(dataset, output, *overlays, bundle=None, **overrides):
    run_config(Bundle(bundle), "train.yaml", *overlays, dataset_dir=dataset, output_dir=output, **QUICK | overrides)
    return output


def bundle_command(run_id, *configs, **overrides):
    flags = [word for name, value in overrides.items() for word in (f"--{name}", str(value))]
    return [sys.executable, "-m", "monai.bundle", "run", run_id, "--config_file", str(list(map(str, configs))), *flags]


def weights_of(folder):
    return torch.load(Bundle(folder).weights, weights_only=True)


def same_weights(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)


def read_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def probabilities(rows):
    return np.array([[float(row[name]) for name in PROBABILITIES] for row in rows])


def rows_by(grader, *files):
    return [row for reading in grader.read(files) for row in reading.rows()]


def grey(picture):
    return np.asarray((picture if isinstance(picture, Image.Image) else Image.open(picture)).convert("L"))


def two_knees(film):
    """A film of a left leg, with its mirror image as the right leg."""
    pixels = grey(film)
    return np.hstack([pixels[:, ::-1], pixels])


def dicom(pixels, photometric="MONOCHROME2", **tags):
    """A DX image of some pixels. A tag of None is left out."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.set_pixel_data(np.ascontiguousarray(pixels), photometric, 8 * pixels.itemsize)
    usual = {
        "SOPClassUID": DigitalXRayImageStorageForPresentation,
        "Modality": "DX",
        "StudyInstanceUID": generate_uid(),
        "SeriesInstanceUID": generate_uid(),
        "SpecificCharacterSet": "ISO_IR 100",
        "PatientName": "Müller^Jürgen",
        "PatientID": "4711",
        "StudyID": "1",
        "StudyDate": "20240229",
        "StudyTime": "120000",
    }
    dataset.update({name: value for name, value in (usual | tags).items() if value is not None})
    return dataset


def save(dataset, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def dicom_errors(path):
    """Where a file breaks the standard, by ``dciodvfy``."""
    checked = subprocess.run([needs(shutil.which("dciodvfy"), "dicom3tools"), path], capture_output=True)
    return [line for line in checked.stderr.splitlines() if line.startswith(b"Error")]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def on_loopback_only(*command):
    """A command in a network of its own, for a server that cannot be told to bind to 127.0.0.1 alone."""
    works = shutil.which("unshare") and shutil.which("ip") and not subprocess.call(["unshare", "-rn", "true"])
    needs(works, "network namespaces, and ip")
    return ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *command]


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


class Manual:
    """Runs the ``bash`` blocks of a page under docs/ as written, but on a free port."""

    def __init__(self, page, folder, python=sys.executable, port=None):
        text = (ROOT / "docs" / page).read_text()
        self.port = free_port()
        self.blocks = re.findall(r"```bash\n(.*?)```", text.replace(str(port), str(self.port)) if port else text, re.S)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.port}"
        self.environment = os.environ | {"PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"}

    def block(self, words):
        """The one block that has these words."""
        (block,) = [block for block in self.blocks if words in block]
        return block

    def _shell(self, words, **options):
        command = ["bash", "-euo", "pipefail", "-c", self.block(words)]
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, text=True, **options)

    def run(self, words, status=0):
        """Run the one block that has these words, and return what it printed."""
        process = self._shell(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        printed, complained = process.communicate()
        assert process.returncode == status, printed[-2000:] + complained[-4000:]
        return printed

    @contextmanager
    def serving(self, words):
        """Run the block that has these words as a server."""
        with tempfile.TemporaryFile() as log:
            process = self._shell(words, stdout=log, stderr=log, start_new_session=True)
            try:
                wait_for(lambda: self._is_up(process))
                yield self.url
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                log.seek(0)
                print(log.read().decode(errors="replace")[-6000:])

    def _is_up(self, server):
        assert server.poll() is None, "the server has stopped"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

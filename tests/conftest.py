import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings
from PIL import Image

from monai_siamgap import Bundle, Grader
from monai_siamgap.datasets.phantoms import write_phantoms
from monai_siamgap.demo import mean_knee, one_leg
from tests.support import ROOT, SIAMGAP, needs, train

os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"  # its idle workers take a minute to start
os.environ.pop("MLFLOW_TRACKING_URI", None)
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    return Path(needs(os.environ.get("SIAMGAP_DATA"), "SIAMGAP_DATA, the folder of real radiographs")).resolve()


@pytest.fixture(scope="session")
def crops(tmp_path_factory):
    """Two averaged knees of each grade, in grade folders. They have made-up names like the OAI's, with true sides."""
    folder, paths = tmp_path_factory.mktemp("crops"), []
    for index, name in enumerate(("1L", "1R", "2L", "2R", "3R", "4R", "4L", "5L", "6R", "7R")):
        grade, variant = divmod(index, 2)
        paths.append(folder / f"{grade}/900000{name}.webp")
        paths[-1].parent.mkdir(exist_ok=True)
        Image.fromarray(mean_knee(grade, variant, name[-1])).save(paths[-1], lossless=True)
    return paths


@pytest.fixture(scope="session")
def whole_film(tmp_path_factory):
    """A left leg of 500 × 1200 pixels around an averaged knee, alone in its folder."""
    path = tmp_path_factory.mktemp("film") / "leg.png"
    Image.fromarray(one_leg(mean_knee(0))).save(path)
    return path


@pytest.fixture(scope="session")
def no_knee(tmp_path_factory):
    """A picture of 420 × 512 pixels that shows only the shaft of a bone."""
    path = tmp_path_factory.mktemp("shaft") / "shaft.jpg"
    Image.fromarray(one_leg(mean_knee(0))[-500:]).resize((420, 512)).save(path)
    return path


@pytest.fixture(scope="session")
def real_crops(data):
    """Two real validation crops of each grade."""
    return [path for grade in range(5) for path in sorted((data / f"oai-crops/val/{grade}").iterdir())[:2]]


@pytest.fixture(scope="session")
def real_film(data):
    return sorted((data / "whole-films").iterdir())[1]


@pytest.fixture(scope="session")
def grader():
    return Grader(Bundle(), "cpu")


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phantoms")
    write_phantoms(folder, {"train": 4, "val": 2, "test": 2})
    for path in sorted((folder / "train/4").iterdir())[2:]:  # unbalanced, as real cohorts are
        path.unlink()
    return folder


@pytest.fixture(scope="session")
def run(phantoms, tmp_path_factory):
    """A finished training of a few steps, in a folder with a space in its name."""
    return train(phantoms, tmp_path_factory.mktemp("runs") / "first run")


@pytest.fixture(scope="session")
def two_grade_run(phantoms, tmp_path_factory):
    return train(phantoms, tmp_path_factory.mktemp("runs") / "two", "paper.yaml", grades="0,2")


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's folder and what it printed."""
    folder = tmp_path_factory.mktemp("demo")
    done = subprocess.run([SIAMGAP, "demo"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder / "siamgap-demo", done.stdout


def unpack_release(commit, folder):
    """The source and bundle of a release. Run it with this folder as PYTHONPATH, from outside the checkout."""
    git = needs(shutil.which("git"), "git")
    archive = subprocess.run([git, "archive", commit, "monai_siamgap", "bundle"], cwd=ROOT, capture_output=True)
    subprocess.run(["tar", "-x"], input=needs(archive.stdout, "the repository's history"), cwd=folder, check=True)
    return folder


@pytest.fixture(scope="session")
def release_0_1(tmp_path_factory):
    return unpack_release("40a7452", tmp_path_factory.mktemp("release-0.1"))


@pytest.fixture(scope="session")
def release_0_2(tmp_path_factory):
    return unpack_release("0694196", tmp_path_factory.mktemp("release-0.2"))


@pytest.fixture
def page():
    """A Chromium page on which no script may fail, and from which nothing may leave the machine."""
    from playwright.sync_api import sync_playwright

    chromium = needs(shutil.which("chromium"), "chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1400, "height": 1000})
        page.faults = []
        page.on("pageerror", lambda error: page.faults.append(error))
        page.route(lambda url: not url.startswith(("file:", "data:", "http://127.0.0.1")), lambda route: route.abort())
        yield page


@pytest.fixture(scope="session")
def gamma_run(phantoms, tmp_path_factory):
    """A training with a further transform, which every route must then apply."""
    folder = tmp_path_factory.mktemp("runs")
    step = {"_target_": "AdjustContrastd", "keys": "image", "gamma": "@gamma"}
    (folder / "gamma.json").write_text(json.dumps({"gamma": 4, "+train#preprocessing#transforms": [step]}))
    return train(phantoms, folder / "gamma", folder / "gamma.json")

"""Each route runs with a new home folder, in a network that has only a loopback."""

import os
import subprocess
import sys

import pytest

from tests.support import CONFIGS, QUICK, SIAMGAP, bundle_command, on_loopback_only

pytestmark = pytest.mark.slow

IDLE = 15  # ONNX Runtime calls home about nine seconds after its import
MLFLOW_ID = ".config/mlflow/telemetry.json"
# Whatever is meant for another machine has no route here, or meets the closed port of a local resolver.
COUNTED = """
import subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
lines = [line.split() for line in open("/proc/net/snmp")]
counts = {name: count for names, row in zip(lines[::2], lines[1::2]) for name, count in zip(names, row)}
print(int(counts["OutNoRoutes"]) + int(counts["NoPorts"]))
"""


@pytest.fixture
def traces(tmp_path):
    """Runs a command, and gives its packets for other machines and the ids that it wrote."""

    def run(*command):
        (home := tmp_path / "home").mkdir()
        bare = {"HOME": str(home), "PATH": os.environ["PATH"]}  # no variable of CI's, which MLflow would obey
        counted = on_loopback_only(sys.executable, "-c", COUNTED, *map(str, command))
        done = subprocess.run(counted, env=bare, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        names = [path.relative_to(home).as_posix() for path in home.rglob("*") if path.is_file()]
        return int(done.stdout), [it for it in names if any(word in it for word in ("Microsoft", "telemetry"))]

    return run


def test_these_tests_see_onnx_runtime_when_nothing_stops_it(traces):
    packets, ids = traces(sys.executable, "-c", f"import onnxruntime, time; time.sleep({IDLE})")
    assert packets and any(it.endswith("deviceid") for it in ids)


def test_the_command(traces, phantoms):
    assert traces(SIAMGAP, "predict", phantoms / "val", "--no-locator", "--output", "out") == (0, [])


def test_the_python_api(traces, phantoms):
    grade = f"predict({str(phantoms / 'val')!r}, 'out', Grader(locate=False))"
    script = f"from monai_siamgap import Grader, predict; import time; {grade}; time.sleep({IDLE})"
    assert traces(sys.executable, "-c", script) == (0, [])


def test_a_training_leaves_only_the_id_that_mlflow_writes_before_the_package_is_imported(traces, phantoms):
    command = bundle_command("training", CONFIGS / "train.yaml", dataset_dir=phantoms, **QUICK)
    assert traces(*command) == (0, [MLFLOW_ID])


def test_the_service(traces, phantoms):
    film = next((phantoms / "val/2").iterdir())
    script = f"""
        "$0" serve --store store & service=$!
        curl -sS --fail --retry 120 --retry-delay 1 --retry-connrefused --form "file=@$1" 127.0.0.1:8000/predict
        status=$?; sleep {IDLE}; kill $service; wait $service; exit $status
    """
    assert traces("sh", "-c", script, SIAMGAP, film) == (0, [])

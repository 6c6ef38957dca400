import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, on_loopback_only


@pytest.mark.slow
def test_beside_orthanc(tmp_path):
    """Orthanc listens on every address, so its tests run in a network of their own."""
    tests = Path(__file__).with_name("beside_orthanc.py")
    words = [sys.executable, "-m", "pytest", tests, "-rP", "--basetemp", tmp_path / "runs", "-p", "no:cacheprovider"]
    assert subprocess.run(on_loopback_only(*words), cwd=ROOT).returncode == 0

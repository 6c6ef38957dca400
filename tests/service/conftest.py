import numpy as np
import pytest

from monai_siamgap.service.serving import Service
from monai_siamgap.service.settings import TOKEN_VARIABLE, Settings
from tests.integrations.conftest import study  # noqa: F401 (a fixture)
from tests.support import dicom, grey


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "left knees"  # a name that must not give any film a side


@pytest.fixture
def service(grader, store):
    """Makes a service on free ports of 127.0.0.1."""
    return lambda **options: Service(Settings(**{"store": store, "dicom_port": 0, "http_port": 0} | options), grader)


@pytest.fixture
def knee(crops):
    return dicom(grey(crops[0]))


@pytest.fixture
def lateral():
    """It is refused by its tags, which takes no time."""
    return dicom(np.zeros((64, 64), np.uint8), ViewPosition="LL", BodyPartExamined="KNEE")

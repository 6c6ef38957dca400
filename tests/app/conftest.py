import json
import re
import shutil
import threading
from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image

from monai_siamgap import predict
from monai_siamgap.app.server import listen, server_of
from tests.support import dicom, grey, save, two_knees


def data_of(page):
    """What a page's scripts are given."""
    return json.loads(re.search(rb'type="application/json">(.*?)</script>', page)[1])


def rows_of(session):
    return data_of(session.page())["rows"]


def row_of(session, name):
    return next(row for row in rows_of(session) if row["file"].endswith(name))


@pytest.fixture(scope="package")
def graded(grader, crops, whole_film, no_knee, tmp_path_factory):
    """Nine knees, of which one was not found, and a file that cannot be read."""
    films = tmp_path_factory.mktemp("review") / "films"
    save(dicom(two_knees(whole_film).astype(np.uint16) * 16), films / "both.dcm")
    shutil.copy(no_knee, films / "chest.jpg")
    for number, crop in enumerate(crops[::2]):
        Image.open(crop).save(films / f"crop{number}.png")
    Image.fromarray(np.rot90(grey(whole_film))).save(films / "turned.png")
    (films / "empty.png").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(films.parent)
        predict("films", "out", grader)
    return films.parent


@pytest.fixture
def out(graded, tmp_path):
    """A copy of the results, with the films beside it, which takes the place of the original."""
    shutil.copytree(graded, tmp_path / "kept")
    yield graded / "out"
    shutil.rmtree(graded)
    shutil.copytree(tmp_path / "kept", graded)


@pytest.fixture
def serve():
    """Serves a session on a free port, and gives its address."""
    with ExitStack() as stack:

        def start(session):
            listener, server = stack.enter_context(listen(0)), server_of(session)
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return f"http://127.0.0.1:{listener.getsockname()[1]}"

        yield start

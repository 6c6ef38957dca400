import shutil
from types import SimpleNamespace

import pytest

from tests.support import dicom, grey, rows_by, save, two_knees


@pytest.fixture
def study(grader, whole_film, no_knee, tmp_path):
    """``study/`` has two frontal films in one series, a film of no knee and a CT; ``expected`` is what predict says."""
    one = dicom(grey(whole_film), ImageLaterality="L", PixelSpacing=[0.3, 0.3])
    same = {"StudyInstanceUID": one.StudyInstanceUID, "SeriesInstanceUID": one.SeriesInstanceUID}
    films = {
        "one": one,
        "two": dicom(255 - two_knees(whole_film), "MONOCHROME1", **same),
        "shaft": dicom(grey(no_knee), StudyInstanceUID=one.StudyInstanceUID),
        "ct": dicom(grey(whole_film), Modality="CT", StudyInstanceUID=one.StudyInstanceUID),
    }
    paths = {name: save(film, tmp_path / "study" / f"{name}.dcm") for name, film in films.items()}
    shutil.copy(paths["one"], tmp_path / "knee.dcm")
    return SimpleNamespace(
        films=films, paths=paths, expected={name: rows_by(grader, path) for name, path in paths.items()}
    )

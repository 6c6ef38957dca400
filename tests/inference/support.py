import numpy as np

from monai_siamgap.anatomy.findings import FilmResult, Finding
from monai_siamgap.anatomy.margins import CENTRES, Margins
from monai_siamgap.anatomy.outliner import Outline
from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.measurements.joint_space import JointSpace
from monai_siamgap.radiographs import read_radiograph
from tests.support import save


def with_a_missing_knee(grader, monkeypatch):
    """Have a grader give each film a refused right knee without a box, before its other findings."""
    read = grader.read

    def read_more(*arguments, **options):
        for it in read(*arguments, **options):
            missing = Finding(
                it.findings[0].file, Refusal(ReasonCode.SECOND_KNEE, "it was not found"), "R", "DICOM tag"
            )
            yield FilmResult(it.path, it.film, [missing, *it.findings])

    monkeypatch.setattr(grader, "read", read_more)
    return grader


def snapshot(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def planted_margins(gaps=(16, 8)):
    """A level joint space, with one gap at image left and another at image right, and its floor in row 176."""
    return Margins(176 - np.where(CENTRES < 150, *gaps), np.full(len(CENTRES), 176.0), 40, 260)


def with_planted_outlines(grader, monkeypatch, gaps=(16, 8), doubt=0):
    """Have a grader find :func:`planted_margins` in every knee, whatever its weights."""
    monkeypatch.setattr(grader, "_outliner", lambda crops: [Outline(planted_margins(gaps), doubt, doubt)] * len(crops))
    return grader


def planted_reading(dataset, folder, box=None, fibula="right"):
    """The reading of a DICOM film with one graded knee, which has :func:`planted_margins`. No network runs."""
    film = read_radiograph(path := save(dataset, folder / "planted.dcm"))
    measured = JointSpace.measure(planted_margins(), film, box := box or film.frame, fibula)
    finding = Finding(str(path), probabilities=dict.fromkeys(range(5), 0.2), box=box, measured=measured)
    return FilmResult(path, film, [finding])

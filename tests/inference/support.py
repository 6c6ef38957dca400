from dataclasses import replace

import numpy as np

from monai_siamgap import Bundle
from monai_siamgap.anatomy import FilmResult, Finding
from monai_siamgap.anatomy.margins import CENTRES, Margins
from monai_siamgap.anatomy.outliner import Outline, Outliner
from monai_siamgap.anatomy.rims import Plateau, RimTracer
from monai_siamgap.bundles.configs import read_config, write_config
from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.measurements import JointSpaceWidth
from monai_siamgap.measurements.base import Measurements
from monai_siamgap.measurements.joint_space import widths_of
from monai_siamgap.radiographs import read_radiograph
from monai_siamgap.records.knees import SideSource
from monai_siamgap.release import INSTALLED
from tests.support import save


def with_a_missing_knee(grader, monkeypatch):
    """Have a grader give each film a refused right knee without a box, before its other findings."""
    read = grader.read
    missing = Finding(side="R", side_source=SideSource.TAG).refused(Refusal(ReasonCode.SECOND_KNEE, "it was not found"))

    def read_more(*arguments, **options):
        for it in read(*arguments, **options):
            yield replace(it, findings=[missing, *it.findings])

    monkeypatch.setattr(grader, "read", read_more)
    return grader


def snapshot(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def planted_margins(gaps=(16, 8)):
    """A level joint space, with one gap at image left and another at image right, and its floor in row 176."""
    return Margins(176 - np.where(CENTRES < 150, *gaps), np.full(len(CENTRES), 176.0), 40, 260)


def planted_plateaus(rim=3, trusted=(True, True)):
    return [Plateau((x, 176 - rim), (x, 176), it) for x, it in zip((88, 212), trusted, strict=True)]


def with_planted_outlines(grader, monkeypatch, gaps=(16, 8), doubt=0):
    """Have a grader find :func:`planted_margins` in every knee, whatever its weights."""
    outline = Outline(planted_margins(gaps), doubt, doubt)
    monkeypatch.setattr(Outliner, "__call__", lambda _, crops: [outline] * len(crops))
    monkeypatch.setattr(RimTracer, "__call__", lambda *_: planted_plateaus())
    return grader


class PlantedWidth(JointSpaceWidth):
    margins, plateaus = planted_margins(), planted_plateaus()

    def __call__(self, knee, film):
        return widths_of(self.margins, self.plateaus, knee, film)


def planted_reading(dataset, folder, box=None, fibula="right", others=()):
    """The result of a DICOM film with one graded knee, which has :func:`planted_margins`. No network runs."""
    film = read_radiograph(path := save(dataset, folder / "planted.dcm"))
    box, measure = box or film.frame, Measurements([PlantedWidth(bundle=str(INSTALLED)), *others])
    knee = Finding(box=box.within(film.frame).rounded(), whole_box=box, crop_box=box, fibula=fibula)
    return FilmResult(path, str(path), film, [measure(knee.graded(range(5), [0.2] * 5), film)], measure.infos)


def edited_bundle(folder, edit=lambda config: None):
    """A copy of the installed bundle, with an ``inference.yaml`` that a function has changed in place."""
    Bundle().copy_to(folder)
    config = read_config(path := folder / "configs/inference.yaml")
    edit(config)
    write_config(path, config, "edited")
    return folder


def without_measurements(config):
    config["measurements"] = []

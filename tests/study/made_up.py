"""Results folders whose grades are made up, so that no network has to run."""

from functools import cache

import numpy as np

from monai_siamgap import Bundle
from monai_siamgap.errors import ReasonCode
from monai_siamgap.labels.readings import ReaderGrade, add_reading
from monai_siamgap.measurements import JointSpaceWidth
from monai_siamgap.radiographs.film_tags import FilmTags, pseudonym
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.records.knees import KneeRecord, SideSource
from monai_siamgap.results import Request, ResultsFolder
from monai_siamgap.results.identity import content_of, key_of
from monai_siamgap.study.knee_table import KneeTable
from monai_siamgap.study.knee_visits import knee_visits
from monai_siamgap.study.loading import open_study
from tests.support import dicom, save

_installed = cache(Bundle)


def knee(side, grade, source="DICOM tag", left=0, size=99, **measurements):
    """A graded knee. The grade is a number, or its five probabilities."""
    p = np.eye(5)[grade] * 0.9 + 0.02 if np.isscalar(grade) else grade
    box, source = Box(left, 0, left + size, size), SideSource(side and source)
    return KneeRecord(side=side, side_source=source, box=box, measurements=measurements).graded(range(5), p)


def refused(code, side=""):
    box, source = Box(0, 0, 99, 99) if code in ("replaced", "cut_off") else None, SideSource(side and "DICOM tag")
    return KneeRecord(side=side, side_source=source, box=box, reason_code=ReasonCode(code), reason=code)


class MadeUp:
    def __init__(self, folder, bundle=None, measurements=(JointSpaceWidth.info,)):
        self.root, self.films, self.results = folder, folder / "films", folder / "results"
        self.inputs, model = (key_of(self.films),), (Bundle(bundle) if bundle else _installed()).model
        request = Request(inputs=self.inputs, model=model, measurements=tuple(measurements))
        with ResultsFolder.writing(self.results, request) as self._folder:
            self._folder.mark_finished([], [])

    def add(self, name, *knees, pixels=None, **tags):
        """A DICOM film if it has tags; otherwise any file of that name, which is made if need be.

        Each film has an image of its own, unless several are given the same ``pixels``.
        """
        (path := self.films / name).parent.mkdir(parents=True, exist_ok=True)
        if tags:
            save(dicom(np.zeros((2, 2), np.uint8), **tags), path)
        elif not path.exists():
            path.write_text(name)
        told = FilmTags.read(path)
        origin = {"patient": pseudonym(told.patient, self.inputs), "marks": told.marks(self.inputs), "date": told.date}
        origin |= {"body_part": told.body_part, "pixels": key_of(path) if pixels is None else pixels}
        self._folder.add(
            FilmRecord(file=str(path), knees=knees, key=key_of(path), **content_of(path)._asdict(), **origin)
        )

    def read(self, name, verdict, knee="0", reader="Ann", sampled=True, **more):
        digest = content_of(self.films / name).digest
        add_reading(self.results, ReaderGrade(reader, digest, knee, str(verdict), sampled=str(int(sampled)), **more))

    def labels(self, text):
        (self.root / "labels.csv").write_text(text)
        return self.root / "labels.csv"

    def study(self, labels=None, columns=()):
        return open_study(ResultsFolder(self.results), labels and self.labels(labels), columns=columns)

    def visits(self, labels=None, columns=()):
        return knee_visits(self.study(labels, columns))

    def cells(self, *columns, labels=None, roles=()):
        """Some columns of the table of knees, with None for empty numbers. ``roles`` are those of ``--column``."""
        table = KneeTable(self.study(labels, roles), self._folder.request.measurements)
        return [tuple(row[table.columns.index(name)] for name in columns) for row in table.rows()]


def site(count, shift, seed=0, noise=0.0):
    """A model's probabilities, and the grades of readers whose thresholds lie higher by some log-odds."""
    random, cuts = np.random.default_rng(seed), np.array([-1.5, 0, 3, 6])
    severity = random.normal(0.5, 3.5, (count, 1))
    above = 1 / (1 + np.exp(cuts - severity - random.normal(0, noise, (count, 1))))
    grades = (severity + random.logistic(size=(count, 1)) > cuts + shift).sum(1)
    return -np.diff(np.c_[np.ones(count), above, np.zeros(count)]), grades
